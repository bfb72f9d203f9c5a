"""Runs that were trained before untagged frames, copies and test folders were treated as they are now."""

import shutil
from dataclasses import replace

import pytest

from tests.helpers import picture, save
from tests.training.bare import module
from wce_lightning.classes import Classes
from wce_lightning.data.frames.identity import fingerprint, with_identity
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.sources.own_readers import CLEANED, read_as_trained
from wce_lightning.errors import InputError
from wce_lightning.training.datamodule import FrameDataModule


class AsReleased(FrameDataModule):
    """Takes the rows as they were filed, and sets a test folder's meaning aside."""

    def read(self):
        table = super().read()
        return replace(table, frames=table.frames.assign(fold=""), settled=True)


def released(root):
    data = module(root, AsReleased, split="grouped")
    settings = {name: value for name, value in data.origin().settings.items() if name not in (CLEANED, "reader")}
    return replace(data.origin(), settings=settings), data.fold.classes


def class_folders(root, *names):
    for place, name in enumerate(names):
        for number in range(8):
            save(root / name / f"{number}.png", picture(100 * place + number))
    return root


def test_a_run_with_copies_and_a_test_folder_keeps_its_very_frames(tmp_path):
    class_folders(tmp_path, "train/normal", "train/ulcer", "test/ulcer")
    shutil.copy(tmp_path / "train/normal/0.png", tmp_path / "train/ulcer/copy.png")
    origin, _ = released(tmp_path)
    data = module(tmp_path, split="grouped")
    assert len(data.fold.frames) == 24 and len(data.fold.rows("")) == 8
    data.continue_split(origin)
    assert data.fold.fingerprints == origin.fingerprints and data.fold.description == origin.description
    assert len(read_as_trained(data.origin().settings).frames) == 25 and not data.origin().settings[CLEANED]


def test_a_run_that_learnt_untagged_frames_finds_them_again_but_does_not_resume(tmp_path):
    origin, classes = released(class_folders(tmp_path, "normal", "ulcer", "no_label"))
    frames = with_identity(LabelledFrames.of(read_as_trained(origin.settings)).table.frames)
    assert fingerprint(frames["key"]) == origin.fingerprints["data"]
    data = module(tmp_path, split="grouped")
    data.continue_split(origin)
    with pytest.raises(InputError, match="learnt no_label as a class"):
        data.keep_roles(classes)


def test_unclear_names_stop_a_new_run_and_a_resumed_one_keeps_its_roles(tmp_path):
    data = module(class_folders(tmp_path, "0", "healthy-looking x"))
    with pytest.raises(InputError, match=r"--data\.roles"):
        data.setup("fit")
    data.keep_roles(Classes.of(data.classes, {"0": "lesion", "healthy-looking x": "normal"}))
    data.setup("fit")
    assert data.info().classes.roles == ("lesion", "normal")
