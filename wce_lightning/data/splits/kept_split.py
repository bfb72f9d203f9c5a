"""Keeping an earlier run's split when the data has grown or was corrected."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.frames.lookalikes import MAX_FRAMES, find_lookalikes
from wce_lightning.data.sources.file_names import copied_from
from wce_lightning.data.sources.manifest.sheets import read_sheet
from wce_lightning.data.splits.leakage import by_chance
from wce_lightning.data.table import ROLES
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded, readable
from wce_lightning.text import uncell

_FILE = "split.csv"


@dataclass(frozen=True)
class KeptSplit:
    file: Path
    number: int
    numbers: list[int]  # of a cross-validation's folds, or this fold's alone

    @classmethod
    def find(cls, keep: str | Path, number: int | None) -> "KeptSplit":
        """`keep` is a run folder, its split.csv, or a cross-validation's folder."""
        path = Path(keep).expanduser().absolute()
        if folds := {n: file for file in path.glob(f"fold-*/{_FILE}") if (n := _fold_number(file)) is not None}:
            if number is not None and number not in folds:
                raise InputError(
                    f"{path} has no fold {number}. Set --data.fold to one of {first_few(sorted(folds), 20)}."
                )
            number = min(folds) if number is None else number
            return cls(folds[number], number, sorted(folds))
        folder = path.parent if path.is_file() else path  # beside a checkpoint
        file = path if path.suffix == ".csv" else folder / _FILE
        if not file.is_file():
            raise InputError(f"{file} does not exist. Point --data.keep_split at an earlier run's folder.")
        number = next(one for one in (number, _fold_number(file), 1) if one is not None)
        return cls(file, number, [number])

    def roles(self, frames: pd.DataFrame, thumbs: Callable[[], Pixels]) -> tuple[np.ndarray, list[str]]:
        """Each frame's role, and notes. The held-out frames stay the same, so that the two runs can be compared."""
        before = read_sheet(self.file, ("path", "label", "group", "role")).map(uncell)
        if (wrong := ~before["role"].isin(ROLES)).any():
            raise InputError(f"{self.file}, row {wrong.idxmax()} has a role other than {first_few(ROLES)}. Correct it.")
        rows = _match(before, frames)
        tested = (before["role"] == "test").to_numpy()
        if (rows < 0).all() or (tested.any() and (rows[tested] < 0).all()):
            example = before["path"].iloc[tested.argmax()]
            raise InputError(
                f"The data lacks the frames that {self.file} holds out, such as {example}. "
                "Include the earlier run's data in --data.root, or drop --data.keep_split."
            )
        roles = np.full(len(frames), "", object)
        roles[rows[rows >= 0]] = before["role"].to_numpy()[rows >= 0]
        new, held = roles == "", np.isin(roles, ("val", "test"))
        barred = new & _shares_recording(frames, held, before["group"][before["role"] != "train"])
        notes = []
        if new.any() and len(frames) > MAX_FRAMES:
            notes.append(f"New frames were not compared with held-out ones: that takes at most {MAX_FRAMES:,} frames.")
        elif new.any():
            barred[_lookalikes_of_held(frames, thumbs(), new, held)] = True
        roles[new & ~barred] = "train"
        if (new & ~barred).any():
            notes.append(f"{(new & ~barred).sum():,} frames that the earlier split lacks go to training.")
        if barred.any():
            notes.append(
                f"{barred.sum():,} new frames share a patient, a video or their looks with held-out frames, "
                f"and are left out: {first_few(frames['path'][barred], 3)}."
            )
        if len(gone := before[rows < 0]):
            notes.append(
                f"{len(gone):,} frames of the earlier split are no longer in the data, "
                f"{(gone['role'] == 'test').sum():,} of them test frames: {first_few(gone['path'], 3)}."
            )
        return roles.astype("<U5"), notes


def _fold_number(file: Path) -> int | None:
    digits = file.parent.name.removeprefix("fold-")
    return int(digits) if digits != file.parent.name and digits.isdecimal() else None


def _match(before: pd.DataFrame, frames: pd.DataFrame) -> np.ndarray:
    """Where each earlier frame is now, or -1.

    Joining sets puts a set's name before its paths, and a manifest in another folder spells them from there.
    """
    now, old = pd.Index(frames["path"]), before["path"]
    sets = frames["source"].str.partition("/")[0].unique()
    spellings = [old, old.str.partition("/")[2], *(f"{name}/" + old for name in sets if name)]
    options = [now.get_indexer(pd.Index(paths)) for paths in spellings]
    if (options[0] < 0).any():
        options.append(_by_ending(old, frames["file"]))
    labels = frames["label"].to_numpy()

    def agreement(rows: np.ndarray) -> tuple[int, int]:
        return len(set(rows) - {-1}), int(((rows >= 0) & (labels[rows] == before["label"].to_numpy())).sum())

    return max(options, key=agreement)


def _by_ending(paths: pd.Series, files: pd.Series) -> np.ndarray:
    depths, rows = set(paths.str.count("/") + 1), dict[str, int]()
    for row, file in enumerate(files):
        parts = readable(os.path.normpath(file)).replace(os.sep, "/").split("/")
        for ending in {"/".join(parts[-depth:]) for depth in depths}:
            rows[ending] = -1 if ending in rows else row
    return np.array([rows.get(path, -1) for path in paths])


def _shares_recording(frames: pd.DataFrame, held: np.ndarray, groups: pd.Series) -> np.ndarray:
    """`groups` were held out before, and may since have lost their frames.

    Ids are compared without the name of a joined set, since corrections come as a set of their own.
    """
    sets = tuple(f"{name}/" for name in frames["source"].str.partition("/")[0].unique() if name)

    def bare(ids: pd.Series) -> pd.Series:
        return ids.map({name: folded(name.partition("/")[2] if name.startswith(sets) else name) for name in set(ids)})

    patient, video = bare(frames["patient"]), bare(frames["video"])
    copy_of = pd.Series(copied_from(frames["path"]), frames.index)
    named = {*bare(groups.str.removeprefix("video ")), *patient[held], *video[held & (patient == "")]} - {""}
    # Two patients can each have a video 1. A review knows only the video, which may be named after the patient.
    by_video = video.isin(set(video[held & (patient == "")]) - {""})
    by_video |= (patient == "") & video.isin((named | set(video[held])) - {""})
    return (patient.isin(named) | by_video | copy_of.isin(set(copy_of[held]) - {""})).to_numpy()


def _lookalikes_of_held(frames: pd.DataFrame, thumbs: Pixels, new: np.ndarray, held: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(new | held)
    pairs = find_lookalikes(thumbs[rows], new[rows])
    alike = rows[pairs[~by_chance(frames.iloc[rows], pairs)][["first", "second"]].to_numpy().ravel()]
    return np.asarray(alike[new[alike]])
