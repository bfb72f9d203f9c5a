"""Validation groups, splits that are kept, and splits with nothing held out."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.data.splits.folds import make_fold
from tests.helpers import FIXTURES, picture, read_csv, save
from wce_lightning.data.frames.images import read_image
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits import groups
from wce_lightning.data.splits.plan import SplitPlan
from wce_lightning.data.splits.validation_groups import cover_classes
from wce_lightning.data.table import frame_table
from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import load_origin


@pytest.fixture
def without_files(monkeypatch):
    """Makes tables that can be split, though their frames do not exist."""

    def table(**columns):
        monkeypatch.setattr(
            "wce_lightning.data.splits.fold.with_identity",
            lambda rows, **_: rows.assign(digest=rows.index, key=rows.index),
        )
        monkeypatch.setattr(
            "wce_lightning.data.splits.fold.thumbnails", lambda files, _: np.zeros((len(files), 32, 32, 3), np.uint8)
        )
        rows = pd.DataFrame(columns)
        return frame_table("/", rows.assign(path=rows.index))

    return table


def test_validation_covers_each_class_that_has_two_groups():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        names = np.repeat(np.arange(count := rng.integers(5, 14)), rng.geometric(0.05, count))
        labels = np.append([0, 0, 1, 1], rng.integers(4, size=count))[names]
        held = cover_classes(labels, names, names == np.bincount(names)[:2].argmin(), 0.1)
        coverable = {label for label in labels if len(set(names[labels == label])) > 1}
        assert set(labels[held]) == coverable and set(labels[~held]) == set(labels)
        assert not set(names[held]) & set(names[~held])


def test_an_earlier_runs_held_out_frames_are_taken_over(without_files):
    table = without_files(label=np.repeat(list("aaaaabbbb"), 5), patient=np.repeat(range(9), 5))
    before, fold = make_fold(table, SplitPlan(seed=3)), make_fold(table, SplitPlan())
    held_out, names = ({role: before.column(name, role) for role in ("val", "test")} for name in ("key", "group"))
    assert fold.fingerprints != before.fingerprints == fold.as_before(held_out, names).fingerprints


@pytest.fixture
def rows(frames):
    return read_csv(frames / "manifest.csv").drop(columns="mask").assign(path=lambda rows: f"{frames}/" + rows["path"])


def said(rows, folder, plan=SplitPlan()):  # noqa: B008 (frozen)
    rows.to_csv(folder / "m.csv", index=False)
    return " ".join(make_fold(read_frames(folder / "m.csv"), plan).summary())


def test_a_class_that_cannot_be_validated_is_named(rows, tmp_path):
    rows["label"] = np.where(rows["patient"] == "p01", "polyp", "normal")
    text = said(rows, tmp_path, SplitPlan(test_fraction=0))
    assert "Warning: validation has a single class. This fold cannot validate polyp" in text


def test_a_split_that_is_set_aside_or_partly_checked_says_so(rows, tmp_path):
    rows["split"] = np.where(rows["patient"] == "p01", "test", "train")
    assert "official split (test, train) is set aside" in said(rows, tmp_path, SplitPlan("grouped"))
    rows["patient"] = rows["patient"].mask(rows["patient"].duplicated())
    rows["path"] = [shutil.copy(path, tmp_path / f"{row}.jpg") for row, path in enumerate(rows["path"])]  # no id in it
    text = said(rows, tmp_path)
    assert "names no patient in 140 of 150 rows" in text and "Warning: This split" in text


@pytest.mark.parametrize("kind", ["grouped", "official", "random"])
@pytest.mark.parametrize(("test", "val"), [(0, 0), (0, 0.1), (None, 0)])
def test_nothing_need_be_held_out(kind, test, val, without_files):
    parts = np.repeat(["train"] * 8 + ["val", "test"], 4)
    table = without_files(label=list("ab") * 20, patient=np.repeat(range(10), 4), fold=parts)
    fold = make_fold(table, SplitPlan(kind, test_fraction=test, val_fraction=val))
    held_out = ({"val"} if val else set()) | (set() if test == 0 else {"test"})
    assert set(fold.frames["role"]) - {""} == {"train"} | held_out
    assert set(fold.frames["role"][parts == "test"]) == {"test" if kind == "official" and test is None else ""}
    assert test != 0 or (fold.numbers == [1] and "cannot" not in " ".join(fold.summary()))


def write_split(fold, folder):
    folder.mkdir(parents=True)
    fold.split_table().to_csv(folder / "split.csv", index=False)
    return folder


def test_a_kept_split_holds_out_the_same_frames(frames, tmp_path):
    before = make_fold(read_frames(frames), SplitPlan(), 3)
    run = write_split(before, tmp_path / "cv" / "fold-3")
    tested, trained = (before.frames.iloc[before.rows(role)[0]] for role in ("test", "train"))
    new = {"new": "", "known": trained["patient"], "tested": tested["patient"], "copy": ""}
    for seed, name in enumerate(new):
        save(tmp_path / f"{name}.png", picture(1000 + seed))
    save(tmp_path / "copy.png", read_image(frames / tested["path"]))
    lines = [f"{name}.png,{'vascular' if name == 'new' else 'normal'},{patient}" for name, patient in new.items()]
    (tmp_path / "review.csv").write_text("\n".join(["path,label,patient", *lines]))
    for keep in (run, run / "split.csv", run.parent):
        fold = make_fold(read_frames([frames, tmp_path / "review.csv"]), SplitPlan(seed=5), keep=keep)
        assert fold.frames["role"].tolist() == [*before.frames["role"], "train", "train", "", ""]
        assert fold.number == 3 and "2 new frames share a patient" in " ".join(fold.notes)
    assert make_fold(read_frames(frames), SplitPlan(seed=5), keep=run).fingerprints == before.fingerprints


def test_a_kept_split_says_what_is_gone(frames, rows, tmp_path, without_files):
    before = make_fold(read_frames(frames), SplitPlan())
    run = write_split(before, tmp_path / "run")
    rows.drop(before.rows("test")[:2]).to_csv(tmp_path / "m.csv", index=False)
    fold = make_fold(read_frames(tmp_path / "m.csv"), SplitPlan(), keep=run)
    assert fold.frames["role"].tolist() == before.frames["role"].drop(before.rows("test")[:2]).tolist()
    assert "2 frames of the earlier split are no longer in the data, 2 of them test" in fold.notes[-1]
    with pytest.raises(InputError, match="The data lacks the frames"):
        make_fold(without_files(label=list("abab"), patient=range(4)), SplitPlan(), keep=run)


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_kept_split_knows_its_frames_by_their_content(tmp_path, has_digests):
    run, released = FIXTURES / "format-1" / "run", FIXTURES / "format-1" / "frames"
    split = read_csv(run / "split.csv")
    expected = {(released / row.path).read_bytes(): row.role for row in split.itertuples()}
    if has_digests:
        run = write_split(
            make_fold(read_frames(released), SplitPlan(), keep=run, origin_of=load_origin), tmp_path / "r"
        )
    for number, row in enumerate(split.itertuples()):  # moved, renamed and relabelled, and others take their names
        shutil.copy(released / row.path, save(tmp_path / "old" / ("normal", "ulcer")[number % 2] / f"x{number}.jpg"))
        save(tmp_path / "same" / row.path, picture(3000 + number))
    split[["path", "label"]].to_csv(tmp_path / "same" / "m.csv", index=False)
    table = read_frames([tmp_path / name for name in ("same", "old")])
    frames = make_fold(table, SplitPlan(), keep=run, origin_of=load_origin).frames
    roles = {Path(row.file).read_bytes(): row.role for row in frames.itertuples()}
    assert {content: roles.pop(content) for content in expected} == expected and set(roles.values()) <= {"train", ""}


def test_a_split_without_digests_or_checkpoint_is_refused(tmp_path):
    shutil.copy(FIXTURES / "format-1" / "run" / "split.csv", tmp_path)
    with pytest.raises(InputError, match=r"has no digests.*Restore that file"):
        make_fold(read_frames(FIXTURES / "format-1" / "frames"), SplitPlan(), keep=tmp_path, origin_of=load_origin)


@pytest.mark.parametrize("inner", ["", "seed-3"])
def test_only_a_whole_cross_validation_is_kept_as_one(frames, tmp_path, inner):
    table = read_frames(frames)
    folds = [make_fold(table, SplitPlan(folds=2), number) for number in (1, 2)]
    (tmp_path / "cv.json").write_text(json.dumps({"folds": [1, 2]}))
    write_split(folds[0], tmp_path / inner / "fold-1")
    with pytest.raises(InputError, match="unfinished: fold 2 has not run"):
        make_fold(table, SplitPlan(), keep=tmp_path)
    write_split(folds[1], tmp_path / inner / "fold-2")
    assert make_fold(table, SplitPlan(), keep=tmp_path).numbers == [1, 2]
    assert make_fold(table, SplitPlan(), 2, keep=tmp_path).fingerprints == folds[1].fingerprints


def test_too_many_frames_without_ids_are_refused_before_any_is_read(monkeypatch, without_files):
    monkeypatch.setattr(groups, "MAX_FRAMES", 19)
    table = frame_table("/", pd.DataFrame({"path": range(20), "label": list("ab") * 10}))
    with pytest.raises(InputError, match=r"20 frames name no patient or video.* at most 19"):
        make_fold(table, SplitPlan())
    assert len(make_fold(without_files(label=list("ab") * 10), SplitPlan("random")).rows("test")) == 4
