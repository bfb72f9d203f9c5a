"""Every row, column and file of a generated data set is either used or named."""

import csv
import random
import unicodedata

import pytest

from wce_lightning.data.sources import read_frames

HEADERS = {
    "path": ["path", "File name", "image_path"],
    "label": ["label", "Class", "Finding"],
    "patient": ["patient", "Patient ID", "subject"],
    "fold": ["fold", "split"],
}


def scatter(root, rng):
    """Frames by path, as label and patient, and a few other files. Few, since a message names the first three."""
    frames = {}
    for number in range(rng.randint(4, 12)):
        label, patient = rng.choice(["normal", "ulcère", "U>10"]), f"p{rng.randrange(4)}"
        frames[f"{label}/{rng.choice(['', patient + '/'])}f{number}.{rng.choice(['png', 'JPG', 'jfif'])}"] = (
            label,
            patient,
        )
    frames |= {"normal/first.png": ("normal", "p0"), "U>10/second.png": ("U>10", "p1")}
    others = rng.sample(["normal/scan.dcm", "video.mp4", "raw/1.nii", "U>10/frame"], rng.randint(0, 3))
    for name in [*frames, *others]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return frames, others


@pytest.mark.parametrize("seed", range(40))
def test_nothing_of_a_manifest_is_lost_in_silence(tmp_path, seed):
    rng = random.Random(seed)
    frames, named = scatter(tmp_path, rng)
    listed = rng.sample(sorted(frames), len(frames) - 1)
    unlabelled = listed[: rng.randint(0, 2)]
    named += sorted(frames.keys() - set(listed)) + unlabelled
    extras = rng.sample(["Age", "Reader 2", "remarks"], rng.randint(0, 3))
    ours = ["path", "label", *rng.sample(["patient", "fold"], rng.randint(0, 2))]
    one_hot = sorted({label for label, _ in frames.values()}) if rng.random() < 0.3 else []
    header = {rng.choice(HEADERS[name]): name for name in ours if name != "label" or not one_hot}
    lines, expected = [], {}
    for path in listed:
        label, patient = frames[path]
        values = {"path": path, "label": "" if path in unlabelled else label, "patient": patient, "fold": patient[1]}
        if path not in unlabelled:
            expected[path] = [values[name] for name in ours]
        respell = rng.choice([str, str.upper, lambda text: unicodedata.normalize("NFD", text).replace("/", "\\")])
        line = {typed: respell(path) if name == "path" else values[name] for typed, name in header.items()}
        lines.append(line | dict.fromkeys(extras, 'a, "b"') | {name: int(name == values["label"]) for name in one_hot})
    with (tmp_path / "labels.csv").open("w", newline="", encoding="utf-8") as out:
        writer = csv.DictWriter(out, rng.sample(list(lines[0]), len(lines[0])), delimiter=rng.choice(",;\t"))
        writer.writeheader()
        writer.writerows(lines)
    table = read_frames(tmp_path)
    assert {row[0]: row for row in table.frames[ours].to_numpy().tolist()} == expected
    said = " ".join(table.notes)
    assert [name for name in named + extras if name not in said] == []
    assert not unlabelled or f"no label in row {'2, 3' if unlabelled[1:] else '2:'}" in said


@pytest.mark.parametrize("seed", range(20))
def test_nothing_of_class_folders_is_lost_in_silence(tmp_path, seed):
    rng = random.Random(seed)
    inner = tmp_path / rng.choice(["", "unpacked"])
    frames, named = scatter(inner, rng)
    for file in rng.sample([tmp_path / "loose.png", inner / "normal/first_mask.png", inner / "masks/none.png"], 2):
        file.parent.mkdir(exist_ok=True)
        file.touch()
        named.append(file.name)
    table = read_frames(tmp_path)
    assert table.frames.set_index("path")["label"].to_dict() == {path: label for path, (label, _) in frames.items()}
    assert [name for name in named if name not in " ".join(table.notes)] == []
