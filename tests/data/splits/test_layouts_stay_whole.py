"""No patient crosses a default split, whatever the layout, and a user's test frames are never trained on."""

import random
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.data.splits.folds import make_fold
from tests.helpers import save, tree
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits.groups import find_groups
from wce_lightning.data.splits.leakage import find_leakage
from wce_lightning.data.splits.plan import SplitPlan
from wce_lightning.data.table import frame_table
from wce_lightning.errors import InputError

NAMES = ["Abel", "Berg", "Cruz", "Dahl", "Endo", "Frey", "Gill", "Holm", "Ito", "Juhl", "Katz", "Lund"]
IDS = [lambda n: f"P{n:02}", lambda n: f"patient_{n}", lambda n: str(4100 + 7 * n), NAMES.__getitem__]
FOLDERS = [
    "{label}/{id}",
    "{label}/images/{id}",
    "{label}/{id}/images",
    "{label}/{label}/{id}",
    "{label}/KVASIR/{id}",
    "{label}/{town}/{id}",
    "{label}/{id}/visit {visit}",
    "{label}/2021-0{visit}-14/{id}",
    "{label}/{id}_{label}",
    "{part}/{label}/{id}",
    "{id}/{label}",
]


def noise(seed):
    """A picture that looks like no other, so that only the layout can tell whose it is."""
    return np.random.default_rng(seed).integers(40, 220, (16, 16, 3), np.uint8)


def lay_out(root, layout, rng):
    """Write the frames of 12 patients, and return what to read and each file's patient."""
    spell = rng.choice(IDS)
    rows = []
    for number in rng.sample(range(72), 72):
        patient = number // 6
        label = ("normal", "ulcer")[number % 2]
        folder = (layout if "{" in layout else "{label}").format(
            label=label,
            id=spell(patient),
            town=("Oslo", "Bergen")[patient % 2],
            visit=rng.randint(1, 3),
            part=rng.choice(["train", "val"]),
        )
        name = f"case{patient}_{len(rows)}.png" if layout == "file names" else f"{len(rows)}.png"
        rows.append((str(save(root / "frames" / folder / name, noise(number))), label, patient))
    table = pd.DataFrame(rows, columns=["path", "label", "patient"])
    roots = root / "frames"
    if layout == "two manifests":
        roots = [root / "one.csv", root / "two.csv"]
        table[::2].assign(patient=table["patient"].map(IDS[0])).to_csv(roots[0], index=False)
        table[1::2].assign(patient=table["patient"].map(rng.choice([*IDS[:2], str]))).to_csv(roots[1], index=False)
    elif "{" in layout and rng.random() < 0.3:
        roots = root / "no ids.csv"
        table[["path", "label"]].to_csv(roots, index=False)
    return roots, table.set_index("path")["patient"]


@pytest.mark.parametrize("layout", [*FOLDERS, "two manifests", "file names"])
def test_no_patient_crosses_a_default_split(tmp_path, layout):
    for seed in range(3):
        rng = random.Random(f"{layout} {seed}")
        roots, patient_of = lay_out(tmp_path / str(seed), layout, rng)
        frames = make_fold(read_frames(roots), SplitPlan(seed=seed), rng.randint(1, 5)).frames
        roles = frames.groupby(frames["file"].map(patient_of))["role"]
        assert len(roles) == frames["group"].nunique() == 12 and (roles.nunique() == 1).all(), seed
        assert set(frames["role"]) == {"train", "val", "test"} and set(frames["label"]) == {"normal", "ulcer"}


@pytest.mark.parametrize(
    "folders",
    [["images"], ["KVASIR", "SEE-AI", "KID", "AIIMS"], ["{label}"], ["{label}_frames"], ["left", "right"], ["batch 1"]],
)
def test_other_folders_are_no_patients(tmp_path, folders):
    places = [f"{label}/{folder.format(label=label)}" for label in ("normal", "polyp", "ulcer") for folder in folders]
    tree(tmp_path, *(f"{place}/{number}.png" for place in places for number in range(2)))
    assert set(read_frames(tmp_path).frames["patient"]) == {""}


def test_patient_folders_can_be_turned_off(tmp_path):
    tree(tmp_path, "normal/p1/1.png", "ulcer/p2/1.png")
    assert read_frames(tmp_path).frames["patient"].tolist() == ["p1", "p2"]
    assert read_frames(tmp_path, columns={"patient": None}).frames["patient"].tolist() == ["", ""]


def own_split(root, **patients_by_part):
    for part, patients in patients_by_part.items():
        for patient in patients:
            for label in ("normal", "ulcer"):
                save(root / part / label / f"p{patient}" / "1.png", noise(list(f"{part}{patient}{label}".encode())))
    return root


def patients(fold, role):
    return {int(name[1:]) for name in fold.column("patient", role)}


def test_the_datas_own_split_is_the_default(tmp_path):
    fold = make_fold(read_frames(own_split(tmp_path, train=range(6), val=[6], test=[7, 8])), SplitPlan())
    assert [patients(fold, role) for role in ("train", "val", "test")] == [set(range(6)), {6}, {7, 8}]
    assert fold.numbers == [1] and "split official" in fold.description


def test_a_small_leak_costs_the_training_frames_that_cause_it(tmp_path):
    fold = make_fold(read_frames(own_split(tmp_path, train=range(8), val=[0], test=[7, 8])), SplitPlan())
    assert patients(fold, "test") == {7, 8} and patients(fold, "") == {7} and not fold.leakage.leaks
    assert patients(fold, "train") ^ patients(fold, "val") == set(range(7))
    assert "leaks (patients on both sides: 1), so the 2 training frames" in " ".join(fold.notes)


@pytest.mark.parametrize("kind", ["auto", "grouped", "random"])
@pytest.mark.parametrize("joined", [False, True])
def test_test_frames_are_left_out_of_every_fresh_fold(tmp_path, kind, joined):
    own_split(tmp_path, train=range(6), Test_set=range(5))
    table = read_frames([tmp_path / "train", tmp_path / "Test_set"] if joined else tmp_path)
    for number in range(1, 6):
        fold = make_fold(table, SplitPlan(kind), number)
        assert ((fold.frames["role"] == "") == fold.frames["file"].str.contains("/Test_set/")).all()
    assert "10 test frames are left out" in " ".join(fold.notes)
    assert make_fold(table, fold.plan, number).fingerprints == fold.fingerprints
    shutil.rmtree(tmp_path / "train")
    with pytest.raises(InputError, match="All of these frames are test frames"):
        make_fold(read_frames(tmp_path), SplitPlan(kind))


@pytest.fixture(scope="module")
def two_sources():
    """600 numbered frames of six recordings, of which a few were filed twice, and 40 frames of another source."""
    rng = np.random.default_rng(0)
    numbers = np.append(np.arange(600), [5, 205, 405])
    labels = np.append(rng.choice(["normal", "ulcer"], 600), ["polyp"] * 3)
    rows = [(f"{label}/image{number:05}.png", label, "one") for label, number in zip(labels, numbers, strict=True)]
    rows += [(f"polyp/image{number:05}.jpg", "polyp", "one") for number in range(600, 610)]
    rows += [(f"normal/{chr(97 + n // 26)}{chr(97 + n % 26)}.png", "normal", "two") for n in range(40)]
    tints = rng.uniform(80, 170, (7, 3))[np.append(numbers // 100, [6] * 50)]
    thumbs = (tints[:, None, None] + rng.normal(0, 20, (len(rows), 32, 32, 1))).astype(np.uint8)
    frames = frame_table("/", pd.DataFrame(rows, columns=["path", "label", "source"])).frames
    return frames, find_groups(frames, thumbs.__getitem__)


def test_neighbours_by_number_stay_together_across_class_folders(two_sources):
    _, groups = two_sources
    assert (groups.names[:599] != groups.names[1:600]).sum() == 14  # 15 runs of 40 numbers
    assert groups.names[600:603].tolist() == groups.names[[5, 205, 405]].tolist()


def test_a_split_by_frame_leaks_by_its_neighbours_and_one_by_recording_does_not(two_sources):
    frames, groups = two_sources
    by_frame = find_leakage(frames, np.where(frames.index % 5, "train", "test"), None, groups)
    assert by_frame.leaks and "neighbours by file number" in by_frame.verdict and "split grouped" in by_frame.verdict
    assert not find_leakage(frames, np.where(frames.index // 100 % 2, "train", "test"), None, groups).leaks


@pytest.mark.parametrize(
    ("firsts", "second", "similarity", "leaks"),
    [
        (range(9), 640, 0.8, False),  # from two sources
        ([0], 640, 0.99, True),
        ([0], 500, 0.8, False),  # one weak pair among hundreds of frames
        ([0], 500, 0.9, True),
        (range(9), 500, 0.8, True),
    ],
)
def test_chance_look_alikes_are_no_leak(two_sources, firsts, second, similarity, leaks):
    frames, groups = two_sources
    pairs = pd.DataFrame({"first": firsts, "second": second, "similarity": similarity})
    assert find_leakage(frames, np.where(frames.index < 200, "test", "train"), pairs, groups).leaks is leaks


@pytest.mark.parametrize(("sharing", "groups"), [([], 8), ([2, 5], 7), (range(8), 8)])
def test_patients_who_share_a_picture_are_one_unless_all_do(sharing, groups):
    rng = np.random.default_rng(0)
    thumbs = rng.normal(120, 20, (8, 3, 32, 32, 1)) + np.zeros(3)
    for patient in sharing:
        thumbs[patient, 0] = thumbs[sharing[0], 0] + rng.normal(0, 1, (32, 32, 3))  # as if saved again
    rows = [(f"{patient}-{frame}.png", "ulcer", f"p{patient}") for patient in range(8) for frame in range(3)]
    frames = frame_table("/", pd.DataFrame(rows, columns=["path", "label", "patient"])).frames
    names = find_groups(frames, thumbs.reshape(-1, 32, 32, 3).astype(np.uint8).__getitem__).names
    assert len(set(names)) == groups and (names[6] == names[15]) == (groups == 7)
