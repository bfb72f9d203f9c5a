"""Untagged frames, frames in two class folders, and labels that a second manifest corrects."""

import shutil

import pytest

from tests.helpers import picture, save
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.sources import read_frames, read_table


def pictures(root, **seeds_by_folder):
    for folder, seeds in seeds_by_folder.items():
        for seed in seeds:
            save(root / folder / f"{seed}.png", picture(seed, size=16))
    return root


@pytest.mark.parametrize("name", ["no_label", "unlabeled", "Unlabelled", "untagged frames", "NoLabel", "to_label"])
def test_untagged_frames_are_left_out_and_counted(tmp_path, name):
    pictures(tmp_path, normal=[1], ulcer=[2], **{name: [3, 4]})
    table = read_frames(tmp_path, {"normal": "normal", "*": "lesion"})
    assert table.frames["label"].value_counts().to_dict() == {"normal": 1, "lesion": 1}
    assert f"left out: 2 frames of {name}." in " ".join(table.notes)
    assert list(LabelledFrames.of(read_table(tmp_path), several_labels=True).classes()) == ["ulcer"]


def test_untagged_frames_stay_if_a_setting_says_what_they_are(tmp_path):
    pictures(tmp_path, ulcer=[2], no_label=[3, 4])
    assert read_frames(tmp_path, {"no_label": "normal"}).frames["label"].tolist() == ["normal", "normal", "ulcer"]
    assert LabelledFrames.of(read_table(tmp_path), roles={"no_label": "normal"}).classes().roles == ("normal", "lesion")


def test_an_untagged_folder_may_lie_beside_split_folders(tmp_path):
    pictures(pictures(tmp_path, unlabeled=[1]) / "train", normal=[2], ulcer=[3])
    assert read_frames(tmp_path).classes == ["normal", "ulcer"]


def test_a_frame_in_two_class_folders_has_both_labels(tmp_path):
    pictures(tmp_path / "train", blood=[1, 2, 3], ulcer=[1])
    shutil.copy(tmp_path / "train/blood/2.png", save(tmp_path / "test/polyp/renamed.png"))
    save(tmp_path / "train/ulcer/3.png", picture(30, size=16))  # only the name is the same
    frames = read_frames(tmp_path).frames
    assert [(row.path, set(row.labels), row.fold) for row in frames.itertuples()] == [
        ("test/polyp/renamed.png", {"blood", "polyp"}, "test"),
        ("train/blood/3.png", {"blood"}, "train"),
        ("train/ulcer/1.png", {"blood", "ulcer"}, "train"),
        ("train/ulcer/3.png", {"ulcer"}, "train"),
    ]


@pytest.mark.parametrize("path", ["../frames/normal/2.png", "{root}/frames/normal/2.png", "copy.png"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_corrected_label_replaces_the_frames_label(tmp_path, path, order):
    frames = pictures(tmp_path / "frames", normal=[1, 2], ulcer=[3])
    shutil.copy(frames / "normal/2.png", save(tmp_path / "review/copy.png"))
    (tmp_path / "review/m.csv").write_text(f"path,label,patient\n{path.format(root=tmp_path)},ulcer,p9\n")
    table = read_frames([frames, tmp_path / "review/m.csv"][::order])
    assert table.frames[["path", "label", "labels", "patient"]].to_numpy().tolist() == [
        ["frames/normal/1.png", "normal", ("normal",), ""],
        ["frames/normal/2.png", "ulcer", ("ulcer",), "p9"],
        ["frames/ulcer/3.png", "ulcer", ("ulcer",), ""],
    ]
    assert "corrects the label of 1 frame" in " ".join(table.notes)


def test_of_two_manifests_the_later_has_the_last_word(tmp_path):
    pictures(tmp_path, frames=[1])
    for name in ("normal", "ulcer", "polyp"):
        (tmp_path / f"{name}.csv").write_text(f"path,label\nframes/1.png,{name}\n")
    assert read_frames([tmp_path / f"{name}.csv" for name in ("normal", "ulcer", "polyp")]).classes == ["polyp"]
