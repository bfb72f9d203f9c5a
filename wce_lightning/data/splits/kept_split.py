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
    """One fold of an earlier run's split, to be applied to today's frames."""

    file: Path  # its split.csv
    number: int  # of the fold
    numbers: list[int]  # of a cross-validation's folds, or this fold's alone

    @classmethod
    def find(cls, keep: str | Path, number: int | None) -> "KeptSplit":
        """Find the split of fold `number` in `keep`: a run folder, its split.csv, or a cross-validation's folder.

        Without a `number`, a cross-validation gives its first fold.
        """
        path = Path(keep).expanduser().absolute()
        folds = _fold_files(path)
        if folds:
            if number is None:
                number = min(folds)
            elif number not in folds:
                raise InputError(
                    f"{path} has no fold {number}. Set --data.fold to one of {first_few(sorted(folds), 20)}."
                )
            return cls(folds[number], number, sorted(folds))
        folder = path.parent if path.is_file() else path  # a checkpoint stands for its run
        file = path if path.suffix == ".csv" else folder / _FILE
        if not file.is_file():
            raise InputError(f"{file} does not exist. Point --data.keep_split at an earlier run's folder.")
        if number is None:
            number = _fold_number(file)
        if number is None:
            number = 1
        return cls(file, number, [number])

    def roles(self, frames: pd.DataFrame, thumbs: Callable[[], Pixels]) -> tuple[np.ndarray, list[str]]:
        """Return each frame's role, or "" if it is left out, and notes on what has changed.

        The held-out frames stay the same, so that the two runs can be compared. A new frame goes to training, unless
        it would give a held-out frame away. `thumbs` gives the frames' thumbnails, and is called only if needed.
        """
        before = self._read()
        rows = _match(before, frames)
        found = rows >= 0
        self._require_held_out_frames(before, found)
        roles = np.full(len(frames), "", object)
        roles[rows[found]] = before["role"].to_numpy()[found]

        new = roles == ""
        held = np.isin(roles, ("val", "test"))
        held_groups = before["group"][before["role"] != "train"]
        barred = new & _shares_recording(frames, held, held_groups)
        notes = []
        if new.any() and len(frames) > MAX_FRAMES:
            notes.append(f"New frames were not compared with held-out ones: that takes at most {MAX_FRAMES:,} frames.")
        elif new.any():
            barred[_lookalikes_of_held(frames, thumbs(), new, held)] = True
        added = new & ~barred
        roles[added] = "train"
        notes += _describe_changes(int(added.sum()), frames["path"][barred], before[~found])
        return roles.astype("<U5"), notes

    def _read(self) -> pd.DataFrame:
        before = read_sheet(self.file, ("path", "label", "group", "role")).map(uncell)
        wrong = ~before["role"].isin(ROLES)
        if wrong.any():
            raise InputError(f"{self.file}, row {wrong.idxmax()} has a role other than {first_few(ROLES)}. Correct it.")
        return before

    def _require_held_out_frames(self, before: pd.DataFrame, found: np.ndarray) -> None:
        """Refuse data that has none of the earlier test frames, or none of the earlier frames at all."""
        tested = (before["role"] == "test").to_numpy()
        needed = found[tested] if tested.any() else found
        if not needed.any():
            example = before["path"].iloc[tested.argmax()]
            raise InputError(
                f"The data lacks the frames that {self.file} holds out, such as {example}. "
                "Include the earlier run's data in --data.root, or drop --data.keep_split."
            )


def _describe_changes(added: int, barred_paths: pd.Series, gone: pd.DataFrame) -> list[str]:
    notes = []
    if added:
        notes.append(f"{added:,} frames that the earlier split lacks go to training.")
    if len(barred_paths):
        notes.append(
            f"{len(barred_paths):,} new frames share a patient, a video or their looks with held-out frames, "
            f"and are left out: {first_few(barred_paths, 3)}."
        )
    if len(gone):
        notes.append(
            f"{len(gone):,} frames of the earlier split are no longer in the data, "
            f"{(gone['role'] == 'test').sum():,} of them test frames: {first_few(gone['path'], 3)}."
        )
    return notes


def _fold_files(folder: Path) -> dict[int, Path]:
    """Return the split.csv of each fold in a cross-validation's folder, by the fold's number."""
    files = {}
    for file in folder.glob(f"fold-*/{_FILE}"):
        number = _fold_number(file)
        if number is not None:
            files[number] = file
    return files


def _fold_number(file: Path) -> int | None:
    """Return K for a file in a folder called `fold-K`, and otherwise None."""
    word, _, digits = file.parent.name.partition("-")
    return int(digits) if word == "fold" and digits.isdecimal() else None


def _match(before: pd.DataFrame, frames: pd.DataFrame) -> np.ndarray:
    """Return the row of `frames` that each earlier frame has now, or -1 if it is gone.

    Paths may have changed since: joining sets puts a set's name before them, and a manifest in another folder spells
    them from there. Of these spellings, the one that finds the most frames wins, and then the most equal labels.
    """
    current_paths = pd.Index(frames["path"])
    old_paths = before["path"]
    without_set = old_paths.str.partition("/")[2]
    with_set = [prefix + old_paths for prefix in _set_prefixes(frames)]
    options = [current_paths.get_indexer(pd.Index(paths)) for paths in (old_paths, without_set, *with_set)]
    if (options[0] < 0).any():
        options.append(_by_ending(old_paths, frames["file"]))
    labels = frames["label"].to_numpy()

    def agreement(rows: np.ndarray) -> tuple[int, int]:
        frames_found = len(set(rows) - {-1})
        same_label = (rows >= 0) & (labels[rows] == before["label"].to_numpy())
        return frames_found, int(same_label.sum())

    return max(options, key=agreement)


def _set_prefixes(frames: pd.DataFrame) -> tuple[str, ...]:
    """Return what joining several sets puts before their paths and ids, such as "kvasir/"."""
    names = frames["source"].str.partition("/")[0].unique()
    return tuple(f"{name}/" for name in names if name)


def _by_ending(paths: pd.Series, files: pd.Series) -> np.ndarray:
    """Return for each path the position of the one file that ends in it, or -1 if none or several do."""
    depths = set(paths.str.count("/") + 1)
    rows: dict[str, int] = {}
    for row, file in enumerate(files):
        parts = readable(os.path.normpath(file)).replace(os.sep, "/").split("/")
        for ending in {"/".join(parts[-depth:]) for depth in depths}:
            rows[ending] = -1 if ending in rows else row
    return np.array([rows.get(path, -1) for path in paths])


def _shares_recording(frames: pd.DataFrame, held: np.ndarray, held_groups: pd.Series) -> np.ndarray:
    """Return a mask of the frames that share a patient, a video or a Roboflow original with a held-out frame.

    `held_groups` were held out before, and count even if they have since lost their frames. Ids are compared without
    the name of a joined set, since corrections come as a set of their own.
    """
    prefixes = _set_prefixes(frames)

    def bare(ids: pd.Series) -> pd.Series:
        without_set = {name: name.partition("/")[2] if name.startswith(prefixes) else name for name in set(ids)}
        return ids.map({name: folded(short) for name, short in without_set.items()})

    patient, video = bare(frames["patient"]), bare(frames["video"])
    no_patient = patient == ""
    held_videos = set(video[held]) - {""}
    held_videos_without_patient = set(video[held & no_patient]) - {""}
    earlier_ids = set(bare(held_groups.str.removeprefix("video ")))
    held_ids = (earlier_ids | set(patient[held]) | held_videos_without_patient) - {""}

    # Two patients can each have a video 1. A review knows only the video, which may be named after the patient.
    by_video = video.isin(held_videos_without_patient) | (no_patient & video.isin(held_ids | held_videos))
    original = pd.Series(copied_from(frames["path"]), frames.index)
    by_original = original.isin(set(original[held]) - {""})
    return (patient.isin(held_ids) | by_video | by_original).to_numpy()


def _lookalikes_of_held(frames: pd.DataFrame, thumbs: Pixels, new: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Return the rows of the new frames that look like a held-out frame, other than by chance."""
    rows = np.flatnonzero(new | held)
    pairs = find_lookalikes(thumbs[rows], new[rows])
    pairs = pairs[~by_chance(frames.iloc[rows], pairs)]
    alike = rows[pairs[["first", "second"]].to_numpy().ravel()]
    return np.asarray(alike[new[alike]])
