"""Keeping an earlier run's split when the data has grown or was corrected. Frames are known by their content."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from torch import Tensor

from wce_lightning.data.frames.identity import BY_NAME, frame_id, frame_key
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.frames.lookalikes import COPY, MAX_FRAMES, find_lookalikes
from wce_lightning.data.sources.file_names import copied_from
from wce_lightning.data.sources.ids import id_key
from wce_lightning.data.sources.manifest.sheets import read_sheet
from wce_lightning.data.splits.groups import recorded_groups
from wce_lightning.data.table import ROLES
from wce_lightning.errors import InputError, first_few
from wce_lightning.storage.files import read_json
from wce_lightning.storage.run_folder import CHECKPOINT, PLAN, SPLIT
from wce_lightning.text import uncell

_FOLD_FOLDERS = ("fold-*", "seed-*/fold-*", "pretrain/fold-*", "seed-*/pretrain/fold-*")  # all with the same split
_MOST_TRIALS = 5_000_000  # hashes, to find the renamed frames of a split.csv without digests


class StoredFrames(Protocol):
    """What a checkpoint knows of its frames."""

    @property
    def fingerprints(self) -> Mapping[str, str]:
        """Short names for its data and its split."""

    @property
    def held_out(self) -> Mapping[str, Tensor]:
        """The keys of its `val` and `test` frames."""

    @property
    def seen(self) -> Tensor:
        """The digests of its training frames."""


OriginOf = Callable[[Path], StoredFrames]


@dataclass(frozen=True)
class KeptSplit:
    """One fold of an earlier run's split, to be applied to today's frames."""

    file: Path  # its split.csv
    number: int  # of the fold
    numbers: list[int]  # of a cross-validation's folds, or this fold's alone

    @classmethod
    def find(cls, keep: str | Path, number: int | None) -> "KeptSplit":
        """Find the split of fold `number` in `keep`: a run folder, its split.csv, or a cross-validation's folder.

        Without a `number`, a cross-validation must have all of its folds, and gives the first.
        """
        path = Path(keep).expanduser().absolute()
        files = _fold_files(path)
        planned = sorted(read_json(path / PLAN)["folds"] if (path / PLAN).is_file() else files)
        if planned:
            if number is not None and number not in planned:
                raise InputError(f"{path} has no fold {number}. Set --data.fold to one of {first_few(planned, 20)}.")
            missing = [fold for fold in planned if fold not in files and number in (None, fold)]
            if missing:
                raise InputError(
                    f"{path} is unfinished: fold {first_few(missing, 20)} has not run, so it has no split to keep. "
                    "Finish it with the same `wce cv` command, or name the folder of one fold."
                )
            number = planned[0] if number is None else number
            return cls(files[number], number, planned)
        folder = path.parent if path.is_file() else path  # a checkpoint stands for its run
        file = path if path.suffix == ".csv" else folder / SPLIT
        if not file.is_file():
            raise InputError(f"{file} does not exist. Point --data.keep_split at an earlier run's folder.")
        if number is None:
            number = _fold_number(file)
        if number is None:
            number = 1
        return cls(file, number, [number])

    def roles(
        self, frames: pd.DataFrame, groups: np.ndarray, thumbs: Callable[[], Pixels], origin_of: OriginOf | None
    ) -> tuple[np.ndarray, list[str]]:
        """Return each frame's role, or "" if it is left out, and notes on what has changed.

        The held-out frames stay the same, so that the two runs can be compared. A new frame goes to training, unless
        it would give a held-out frame away. `thumbs` gives the frames' thumbnails, and is called only if needed.
        """
        before = self._read()
        if "digest" not in before:
            before["digest"] = _recovered_digests(before, frames, self._stored_frames(origin_of))
        rows = _match(before, frames)
        found = rows >= 0
        self._require_held_out_frames(before, found)
        roles = np.full(len(frames), "", object)
        roles[rows[found]] = before["role"].to_numpy()[found]

        is_test_data = (frames["fold"] == "test").to_numpy()
        new = (roles == "") & ~is_test_data
        roles[is_test_data & (roles != "test")] = ""
        held = np.isin(roles, ("val", "test"))
        held_groups = before["group"][before["role"] != "train"]
        in_held_group = pd.Series(groups).isin(set(groups[held])).to_numpy()
        is_held_copy = frames["digest"].isin(frames["digest"][held]).to_numpy()
        barred = new & (in_held_group | is_held_copy | _shares_recording(frames, held, held_groups))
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

    def _stored_frames(self, origin_of: OriginOf | None) -> StoredFrames:
        checkpoint = self.file.with_name(CHECKPOINT)
        if origin_of is None or not checkpoint.is_file():
            raise InputError(
                f"{self.file} has no digests, and without the {CHECKPOINT} beside it its frames cannot be told from "
                "others with the same names. Restore that file, or give the split as the column `fold` of a manifest."
            )
        return origin_of(checkpoint)

    def _require_held_out_frames(self, before: pd.DataFrame, found: np.ndarray) -> None:
        """Refuse data that has none of the earlier test frames, or none of the earlier frames at all."""
        tested = (before["role"] == "test").to_numpy()
        needed = found[tested] if tested.any() else found
        if not needed.any():
            example = before["path"].iloc[tested.argmax()]
            raise InputError(
                f"The data lacks the frames that {self.file} holds out, such as {example}; a file that was saved anew "
                "is another frame. Include the earlier run's data in --data.root, or drop --data.keep_split."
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
    """Return a split.csv of each fold in a cross-validation's folder, by the fold's number."""
    files = [file for pattern in _FOLD_FOLDERS for file in sorted(folder.glob(f"{pattern}/{SPLIT}"))]
    by_number: dict[int, Path] = {}
    for file in sorted(files, key=lambda file: not file.with_name(CHECKPOINT).is_file()):
        number = _fold_number(file)
        if number is not None:
            by_number.setdefault(number, file)
    return by_number


def _fold_number(file: Path) -> int | None:
    """Return K for a file in a folder called `fold-K`, and otherwise None."""
    word, _, digits = file.parent.name.partition("-")
    return int(digits) if word == "fold" and digits.isdecimal() else None


def _match(before: pd.DataFrame, frames: pd.DataFrame) -> np.ndarray:
    """Return the row of `frames` that has each earlier frame's content, or -1 if none is left.

    Of equal files, the one with the same path is taken first, and then a held-out frame chooses before the others.
    """
    free: dict[str, dict[str, int]] = {}  # rows by digest and path
    for row, (digest, path) in enumerate(zip(frames["digest"].tolist(), frames["path"].tolist(), strict=True)):
        free.setdefault(frame_id(digest), {})[path] = row
    digests = before["digest"].tolist()
    rows = np.array([free.get(digest, {}).pop(path, -1) for digest, path in zip(digests, before["path"], strict=True)])
    for role in reversed(ROLES):
        for position in np.flatnonzero((rows < 0) & (before["role"] == role)):
            equal = free.get(digests[position])
            if equal:
                rows[position] = equal.pop(next(iter(equal)))
    return rows


def _recovered_digests(before: pd.DataFrame, frames: pd.DataFrame, stored: StoredFrames) -> list[str]:
    """Return the digest of each row of a split.csv that has none, or "" if no frame of today has its content."""
    by_name: dict[str, list[int]] = {}
    for path, digest in zip(frames["path"].tolist(), frames["digest"].tolist(), strict=True):
        by_name.setdefault(path.rpartition("/")[2], []).append(digest)
    before = before.assign(namesakes=[by_name.get(path.rpartition("/")[2], []) for path in before["path"]])
    present = set(frames["digest"].tolist())
    trained = before["role"] == "train"
    found = _held_out_digests(before[~trained], present, stored)
    found |= _training_digests(before[trained], present & set(stored.seen.tolist()), set(found.values()))
    return [frame_id(found[row]) if row in found else "" for row in before.index]


def _held_out_digests(rows: pd.DataFrame, present: set[int], stored: StoredFrames) -> dict[int, int]:
    """Return the digests of held-out rows, of which a checkpoint has only the keys.

    Each row is tried with today's frames of the same file name, and then with all that are still unaccounted for.
    """
    by_content = BY_NAME not in stored.fingerprints
    keys = {key for held in stored.held_out.values() for key in held.tolist()}

    def fitting(rows: pd.DataFrame, candidates: Iterable[Iterable[int]]) -> dict[int, int]:
        trials = zip(rows.index, rows["path"], rows["label"], candidates, strict=False)
        return {
            row: digest
            for row, path, label, digests in trials
            for digest in digests
            if frame_key(path, label, digest, by_content) in keys
        }

    found = fitting(rows, rows["namesakes"])
    lost = rows.drop(index=list(found))
    unclaimed = present - set(found.values())
    if len(lost) * len(unclaimed) > _MOST_TRIALS:
        unclaimed -= set(stored.seen.tolist())
    if len(lost) * len(unclaimed) > _MOST_TRIALS:
        raise InputError(
            f"{len(lost):,} held-out frames of the earlier run, such as {lost['path'].iloc[0]}, are not in the data "
            "under their file names, and its split.csv has no digests. Restore them, or drop --data.keep_split."
        )
    return found | fitting(lost, repeat(unclaimed))


def _training_digests(rows: pd.DataFrame, seen: set[int], held_out: set[int]) -> dict[int, int]:
    """Return the digests of training rows. Those are interchangeable, so a renamed frame takes any row that is left."""
    found = {}
    unplaced = set(seen)
    for row, namesakes in rows["namesakes"].items():
        known = [digest for digest in namesakes if digest in seen]
        if known:
            found[row] = next((digest for digest in known if digest in unplaced), known[0])
            unplaced.discard(found[row])
    left = [row for row in rows.index if row not in found]
    return found | dict(zip(left, sorted(unplaced - held_out), strict=False))


def _shares_recording(frames: pd.DataFrame, held: np.ndarray, held_groups: pd.Series) -> np.ndarray:
    """Return a mask of the frames that share a patient, a video or a Roboflow original with a held-out frame.

    `held_groups` were held out before, and count even if they have since lost their frames.
    """

    def keys(ids: pd.Series) -> pd.Series:
        # A stored id may start with the name of a joined set.
        return ids.map({name: id_key(name.rpartition("/")[2]) for name in ids.unique()})

    patient = keys(frames["patient"])
    video = keys(frames["video"])
    no_patient = patient == ""
    held_videos = set(video[held]) - {""}
    held_videos_without_patient = set(video[held & no_patient]) - {""}
    named_groups = held_groups[~held_groups.str.startswith("~")]
    earlier_ids = set(keys(named_groups.str.removeprefix("video ")))
    held_ids = (earlier_ids | set(patient[held]) | held_videos_without_patient) - {""}

    # Two patients can each have a video 1. A review knows only the video, which may be named after the patient.
    by_video = video.isin(held_videos_without_patient) | (no_patient & video.isin(held_ids | held_videos))
    original = pd.Series(copied_from(frames["path"]), frames.index)
    by_original = original.isin(set(original[held]) - {""})
    return (patient.isin(held_ids) | by_video | by_original).to_numpy()


def _lookalikes_of_held(frames: pd.DataFrame, thumbs: Pixels, new: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Return the rows of the new frames that look like a held-out frame. Of two known patients, only copies count."""
    rows = np.flatnonzero(new | held)
    pairs = find_lookalikes(thumbs[rows], new[rows])
    links = rows[pairs[["first", "second"]].to_numpy(int)]
    first, second = recorded_groups(frames).to_numpy()[links].T
    two_recordings = (first != "") & (second != "") & (first != second)
    alike = links[~two_recordings | (pairs["similarity"].to_numpy() >= COPY)].ravel()
    return np.asarray(alike[new[alike]])
