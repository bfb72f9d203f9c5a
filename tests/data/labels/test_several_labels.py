"""Reading several labels a frame, and sampling epochs from long studies."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import tree
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.sampling.thinning import ThinnedBatches, Thinning
from wce_lightning.data.sources import read_frames, read_table
from wce_lightning.errors import InputError

LABELS = "Galar_labels_and_metadata/Labels"


def read_labelled(root, columns=None, **options):
    return LabelledFrames.of(read_table(root, columns), several_labels=True, **options)


def marks(root, **options):
    """Each output's marks, frame by frame."""
    data = read_labelled(root, **options)
    classes = data.classes()
    return dict(zip(classes.names, data.labels.marks(classes).T.tolist(), strict=True))


def manifest(folder, text):
    tree(folder, "a.png", "b.png", "c.png")
    (folder / "m.csv").write_text(text)
    return folder / "m.csv"


def galar(root, place="{study}", **studies):
    (root / LABELS).mkdir(parents=True)
    for name, text in studies.items():
        (root / LABELS / f"{name[1:]}.csv").write_text(text)
        numbers = [int(line.split(",")[0]) for line in text.splitlines()[1:]]
        tree(root / place.format(study=int(name[1:])), *(f"frame_{number:06d}.PNG" for number in numbers))
    return root


@pytest.mark.parametrize(
    "place", ["{study}", "{study:03d}", "Galar_Frames_1/{study}", "Galar_Frames_1/Galar_Frames_1/{study}"]
)
def test_galar_reads_the_same_however_it_was_unpacked(tmp_path, place):
    galar(tmp_path, place, s3="frame,ulcer\n100,1\n105,0\n", s61="frame,ulcer\n5,0\n")
    for root in (tmp_path, tmp_path / "Galar_labels_and_metadata"):
        frames = read_frames(root).frames
        expected = [[100, "ulcer", "3", "train"], [105, "normal", "3", "train"], [5, "normal", "61", "test"]]
        assert frames[["frame", "label", "video", "fold"]].to_numpy().tolist() == expected
        assert frames["file"][0] == f"{tmp_path}/{place.format(study=3)}/frame_000100.PNG"


def test_galar_whole_with_view_quality_unknown_where_a_study_never_marks_it(tmp_path):
    header = "frame,index,section,colon,stomach,Ulcer,blood,pylorus,bubbles\n"
    first = header + "1,0,stomach,0,1,1,1,1,1\n2,1,colon,1,0,0,,0,0\n"
    galar(tmp_path, s1=first, s2=header + "1,0,,0,0,1,0,0,0\n")
    assert list(marks(tmp_path).items()) == [
        ("blood", [1, -1, 0]),
        ("bubbles", [1, 0, -1]),
        ("pylorus", [1, 0, 0]),
        ("ulcer", [1, 0, 1]),
        ("stomach", [1, 0, -1]),
        ("colon", [0, 1, -1]),
    ]
    assert read_labelled(tmp_path).classes().roles == ("lesion", "poor_view", "landmark", "lesion", *["section"] * 2)


def test_galar_names_the_studies_that_it_leaves_out(tmp_path):
    galar(tmp_path, s1="frame,ulcer\n1,1\n")
    (tmp_path / LABELS / "2.csv").write_text("frame,ulcer\n1,1\n")
    table = read_frames(tree(tmp_path, "7/frame_000001.PNG"))
    assert len(table.frames) == 1
    assert "Study 2 has labels but no" in table.notes[0] and "Study 7 has frames but no" in table.notes[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,ulcer\n1,0\n2,x\n", "1.csv, row 3: ulcer is x"),
        ("frame,ulcer\n1,0\n1,1\n", "frame 1 two sets of labels"),
    ],
)
def test_a_damaged_galar_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_frames(galar(tmp_path, s1=text))


@pytest.mark.parametrize(
    "text",
    [
        "path,label,section\na.png,ulcer;bubbles,stomach\nb.png,ulcer; bubbles?,small bowel\nc.png,normal,\n",
        "path,label\na.png,ulcer;stomach\na.png,bubbles\nb.png,small bowel;bubbles?;Ulcer\nc.png,normal\n",
        "path,ulcer,bubbles,small bowel,stomach\na.png,1,1,0,1\nb.png,1,,1,0\nc.png,0,0,0,0\n",
        "path;ulcer;bubbles;section\na.png;1;1;stomach\nb.png;1;?;small bowel\nc.png;;0;\n",
    ],
)
def test_lists_repeated_rows_and_one_hot_columns_give_the_same_marks(tmp_path, text):
    expected = [("bubbles", [1, -1, 0]), ("ulcer", [1, 1, 0]), ("stomach", [1, 0, -1]), ("small bowel", [0, 1, -1])]
    assert list(marks(manifest(tmp_path, text)).items()) == expected


def test_a_label_that_one_of_two_joined_sets_never_uses_is_unknown_there(tmp_path):
    one = manifest(tmp_path / "one", "path,label\na.png,ulcer\nb.png,normal\n")
    two = manifest(tmp_path / "two", "path,label\na.png,polyp;dirt\nb.png,ulcer\n")
    assert marks([one, two]) == {"dirt": [-1, -1, 1, 0], "polyp": [-1, 0, 1, 0], "ulcer": [1, 0, 0, 1]}


def test_a_column_of_zeros_says_absent_also_under_another_spelling(tmp_path):
    one = manifest(tmp_path / "one", "path,ulcer,blood\na.png,1,0\nb.png,0,1\n")
    two = manifest(tmp_path / "two", "path,ulcer,Blood\na.png,1,0\nb.png,0,0\n")
    classes = read_labelled(one).classes()
    assert read_labelled(two).spelled_as(classes).labels.marks(classes).tolist() == [[0, 1], [0, 0]]
    assert marks([one, two]) == {"blood": [0, 1, 0, 0], "ulcer": [1, 0, 1, 0]}


def test_a_section_has_one_spelling(tmp_path):
    file = manifest(tmp_path, "path,label,section\na.png,ulcer,Colon\nb.png,ulcer;COLON,colon\nc.png,normal,Stomach\n")
    assert marks(file) == {"ulcer": [1, 1, 0], "Stomach": [0, 0, 1], "colon": [1, 1, 0]}


def test_the_label_map_merges_and_drops_labels_but_keeps_frames(tmp_path):
    file = manifest(tmp_path, "path,label\na.png,fresh;old?\nb.png,old?;dirt\nc.png,dirt\n")
    assert marks(file, label_map={"Fresh": "blood", "old": "blood", "*": None}) == {"blood": [1, -1, 0]}
    with pytest.raises(InputError, match=r"data\.roles names mud, but the classes are dirt, fresh, old"):
        marks(file, roles={"mud": "poor_view"})


def test_own_sections_take_the_order_of_the_roles(tmp_path):
    file = manifest(tmp_path, "path,label\na.png,jejunum;ulcer\nb.png,ileum\nc.png,ileum;jejunum\n")
    found = marks(file, roles={"jejunum": "section", "ileum": "section"})
    assert list(found.items()) == [("ulcer", [1, 0, 0]), ("jejunum", [1, 0, -1]), ("ileum", [0, 1, -1])]


@pytest.fixture(scope="module")
def long_studies():
    """Two studies of 10,000 frames in no order, with 2,000 frames of blood in a row and five one-frame ulcers."""
    stratum = np.zeros(20_000, int)
    stratum[3000:5000], stratum[[10, 700, 9000, 12_000, 19_999]] = 1, 2
    frames = pd.DataFrame({"video": np.repeat(["1", "2"], 10_000), "frame": np.arange(20_000) % 10_000 * 5})
    return frames.assign(stratum=stratum, label=stratum.astype(str)).sample(frac=1, random_state=0)


def test_each_epoch_keeps_the_rare_frames_and_draws_other_spaced_ones(long_studies):
    def epoch(number, **place):
        strata, thinning = long_studies["stratum"].to_numpy(), Thinning.of(long_studies, 0.5)
        size = 20 // place.get("world_size", 1)
        batches = ThinnedBatches(
            np.arange(20_000), strata, size, lambda: number, most_frames=400, thinning=thinning, **place
        )
        return long_studies.iloc[[row for batch in batches for row, *_ in batch]]

    first, second = epoch(0), epoch(1)
    for drawn in (first, second):
        assert len(drawn) == drawn.index.nunique() == 400 and (drawn["stratum"] == 2).sum() == 5
        assert np.diff(np.sort(drawn.index[drawn["stratum"] == 1])).min() > 10
    assert len(set(first.index) & set(second.index)) < 200
    assert {*epoch(0, rank=0, world_size=2).index, *epoch(0, rank=1, world_size=2).index} == set(first.index)


def test_the_weights_of_a_sample_give_back_each_labels_share(long_studies):
    rows, weights = Thinning.of(long_studies, 0.5).draw(1000, np.random.default_rng(0))
    assert np.bincount(long_studies["stratum"].iloc[rows], weights) == pytest.approx([17_995, 2000, 5], rel=0.02)
