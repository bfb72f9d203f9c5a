"""Frames without labels for a student to learn from, less those that would give its held-out frames away."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from PIL import Image

from wce_lightning.console import progress
from wce_lightning.data.frames.cache import cache_folder
from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.frames.images import is_hidden
from wce_lightning.data.frames.inputs import unlabelled_images
from wce_lightning.data.frames.lookalikes import COPY, MAX_FRAMES, find_lookalikes, thumbnails
from wce_lightning.data.studies.repeats import Repeats
from wce_lightning.data.studies.study import open_study
from wce_lightning.errors import InputError, first_few
from wce_lightning.storage.files import digest

_VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".mpg", ".mpeg", ".wmv", ".webm")

_Row = tuple[str, str, str]  # a frame's path, file and video


def read_unlabelled(sources: Sequence[str], per_study: int) -> pd.DataFrame:
    """Return about `per_study` frames of each video, and of each folder of images, in `sources`.

    The table has the columns `path`, `file`, `video`, `digest` and `key`, and an empty `label`.
    """
    rows: list[_Row] = []
    for source in map(Path, sources):
        if not source.exists():
            raise InputError(f"{source} does not exist. Give data.unlabelled folders of frames, or videos.")
        found = _image_rows(source, per_study) + _video_rows(source, per_study)
        if not found:
            raise InputError(f"{source} holds no frames and no videos. Correct data.unlabelled.")
        rows += found
    return with_identity(pd.DataFrame(rows, columns=["path", "file", "video"]).assign(label=""))


def apart_from(frames: pd.DataFrame, labelled: pd.DataFrame, cache_gb: float) -> tuple[pd.DataFrame, list[str]]:
    """Return the unlabelled `frames` that give no held-out frame away, and notes on the others.

    `labelled` is the table of labelled frames, with the `role` of each.
    """
    held = labelled[labelled["role"].isin(("val", "test"))]
    if len(frames) + len(held) > MAX_FRAMES:
        raise InputError(
            f"{len(frames):,} unlabelled frames are too many to compare with the held-out ones: the limit is "
            f"{MAX_FRAMES:,} in all. Lower data.per_study."
        )
    kept = np.ones(len(frames), bool)
    notes = []
    for cause, marked in _reasons_to_exclude(frames, labelled, held, cache_gb).items():
        excluded = marked & kept
        if excluded.any():
            examples = first_few(frames["path"][excluded], 3)
            notes.append(f"{excluded.sum():,} unlabelled frames stay out, as {cause}: {examples}.")
            kept &= ~excluded
    summary = f"{kept.sum():,} unlabelled frames join the training frames."
    if len(held):
        summary += " A held-out patient who is there under another name is found only by their looks."
    return frames[kept], [*notes, summary]


def _image_rows(source: Path, per_study: int) -> list[_Row]:
    """Return up to `per_study` evenly spread images of each folder in `source`."""
    if not source.is_dir():
        return []
    images = pd.Series(unlabelled_images(source), dtype=str)
    rows = []
    for _, study in images.groupby(images.map(_folder_of)):
        step = math.ceil(len(study) / per_study)
        rows += [(f"{source.name}/{path}", str(source / path), "") for path in study.iloc[::step]]
    return rows


def _video_rows(source: Path, per_study: int) -> list[_Row]:
    """Return about `per_study` stills of `source`, or of each video in it if it is a folder."""
    videos = [source]
    if source.is_dir():
        videos = sorted(
            file for file in source.rglob("*") if file.suffix.lower() in _VIDEOS and not is_hidden(file.name)
        )
    rows = []
    for video in videos:
        name = video.relative_to(source.parent).as_posix()
        rows += [(f"{name}/{still.name}", str(still), name) for still in _stills(video, per_study)]
    return rows


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def _reasons_to_exclude(
    frames: pd.DataFrame, labelled: pd.DataFrame, held: pd.DataFrame, cache_gb: float
) -> dict[str, np.ndarray]:
    """Return each reason to leave an unlabelled frame out, with the mask of the frames to which it applies."""
    held_ids = {name.rpartition("/")[2] for name in (*held["patient"], *held["video"])} - {""}
    thumbs = thumbnails([*held["file"], *frames["file"]], cache_gb)
    is_held = np.arange(len(thumbs)) < len(held)
    pairs = find_lookalikes(thumbs, is_held)
    alike = pairs["second"].to_numpy() - len(held)  # a pair's second frame is always the unlabelled one
    copies = alike[pairs["similarity"] >= COPY]
    videos_with_copies = set(frames["video"].to_numpy()[copies]) - {""}
    return {
        "their path names a held-out patient or video": _mention_ids(frames["path"], held_ids),
        "their video holds a copy of a held-out frame": frames["video"].isin(videos_with_copies).to_numpy(),
        "they look like held-out frames": np.isin(np.arange(len(frames)), alike),
        "they are among the labelled frames": frames["digest"].isin(labelled["digest"]).to_numpy(),
    }


def _mention_ids(paths: pd.Series, ids: set[str]) -> np.ndarray:
    """Return a mask of the paths that hold one of the `ids` as a whole word.

    An id that is only digits could be a frame's number, so it counts in the names of folders and videos alone.
    """
    words = [re.escape(name) for name in ids if not name.isdecimal()]
    numbers = [f"0*{int(name)}" for name in ids if name.isdecimal()]
    by_word = _contain(paths, words, not_next_to=r"[^\W_]")
    by_number = _contain(paths.map(_folder_of), numbers, not_next_to=r"\d")
    return np.asarray(by_word | by_number)


def _contain(texts: pd.Series, patterns: list[str], not_next_to: str) -> np.ndarray:
    """Return a mask of the texts in which any of the patterns occurs, outside the extension."""
    if not patterns:
        return np.zeros(len(texts), bool)
    any_pattern = re.compile(f"(?<!{not_next_to})(?:{'|'.join(patterns)})(?!{not_next_to})", re.IGNORECASE)
    stems = (re.sub(r"\.\w+$", "", text) for text in texts)  # patient 4 is not in ".mp4"
    return np.array([bool(any_pattern.search(stem)) for stem in stems], bool)


def _stills(video: Path, count: int) -> list[Path]:
    """Return about `count` distinct frames, evenly spread over a video. They are decoded once, into the cache."""
    folder = cache_folder() / "unlabelled" / f"{digest(video)}-{count}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".done").exists():
            _write_stills(video, count, folder)
            (folder / ".done").touch()
    return sorted(folder.glob("*.jpg"))


def _write_stills(video: Path, count: int, folder: Path) -> None:
    study = open_study(video)
    repeats = Repeats()
    step = max(1, math.ceil(study.expected / count))
    for pending in progress(study.pending(), f"Reading {video.name}", study.expected):
        number = pending[0]
        if number % step:
            continue
        frame = study.load(pending)
        if frame and not repeats.is_repeat(frame.pixels):
            Image.fromarray(frame.pixels).save(folder / f"{frame.number:07}.jpg", quality=95)
    if study.problems:
        raise InputError(f"{video} is damaged: {first_few(study.problems, 3)}. Replace it, or leave it out.")
