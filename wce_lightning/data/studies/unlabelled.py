"""Frames without labels for a student to learn from, less those that would give its held-out frames away."""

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


def read_unlabelled(sources: Sequence[str], per_study: int) -> pd.DataFrame:
    """`path`, `file`, `video`, `digest` and `key` of about `per_study` frames of each video and each subfolder."""
    rows: list[tuple[str, str, str]] = []
    for source in map(Path, sources):
        if not source.exists():
            raise InputError(f"{source} does not exist. Give data.unlabelled folders of frames, or videos.")
        videos, before = [source], len(rows)
        if source.is_dir():
            videos = sorted(
                one for one in source.rglob("*") if one.suffix.lower() in _VIDEOS and not is_hidden(one.name)
            )
            images = pd.Series(unlabelled_images(source), dtype=str)
            for _, study in images.groupby(images.map(lambda path: path.rpartition("/")[0])):
                spread = study.iloc[:: -(-len(study) // per_study)]
                rows += [(f"{source.name}/{path}", str(source / path), "") for path in spread]
        for video in videos:
            name = video.relative_to(source.parent).as_posix()
            rows += [(f"{name}/{still.name}", str(still), name) for still in _stills(video, per_study)]
        if len(rows) == before:
            raise InputError(f"{source} holds no frames and no videos. Correct data.unlabelled.")
    return with_identity(pd.DataFrame(rows, columns=["path", "file", "video"]).assign(label=""))


def apart_from(frames: pd.DataFrame, labelled: pd.DataFrame, cache_gb: float) -> tuple[pd.DataFrame, list[str]]:
    """The unlabelled `frames` that are safe to train on, and notes on the others. `labelled` has each `role`."""
    held = labelled[labelled["role"].isin(("val", "test"))]
    if len(frames) + len(held) > MAX_FRAMES:
        raise InputError(
            f"{len(frames):,} unlabelled frames are too many to compare with the held-out ones: the limit is "
            f"{MAX_FRAMES:,} in all. Lower data.per_study."
        )
    ids = {name.rpartition("/")[2] for name in (*held["patient"], *held["video"])} - {""}
    thumbs = thumbnails([*held["file"], *frames["file"]], cache_gb)
    pairs = find_lookalikes(thumbs, np.arange(len(thumbs)) < len(held))
    alike = pairs["second"].to_numpy() - len(held)
    copied_videos = set(frames["video"].to_numpy()[alike[pairs["similarity"] >= COPY]]) - {""}
    causes = {
        "their path names a held-out patient or video": _naming(frames["path"], ids),
        "their video holds a copy of a held-out frame": frames["video"].isin(copied_videos).to_numpy(),
        "they look like held-out frames": np.isin(np.arange(len(frames)), alike),
        "they are among the labelled frames": frames["digest"].isin(labelled["digest"]).to_numpy(),
    }
    kept, notes = np.ones(len(frames), bool), []
    for cause, marked in causes.items():
        if (marked := marked & kept).any():
            notes.append(
                f"{marked.sum():,} unlabelled frames stay out, as {cause}: {first_few(frames['path'][marked], 3)}."
            )
            kept &= ~marked
    doubt = " A held-out patient who is there under another name is found only by their looks." * bool(len(held))
    return frames[kept], [*notes, f"{kept.sum():,} unlabelled frames join the training frames.{doubt}"]


def _naming(paths: pd.Series, ids: set[str]) -> np.ndarray:
    """An id that is only digits could be a frame's number, so it counts in the names of folders and videos alone."""
    named = np.zeros(len(paths), bool)
    for digits, texts in ((False, paths), (True, paths.map(lambda path: path.rpartition("/")[0]))):
        if words := [f"0*{int(one)}" if digits else re.escape(one) for one in ids if one.isdecimal() == digits]:
            edge = r"\d" if digits else r"[^\W_]"
            pattern = re.compile(f"(?<!{edge})(?:{'|'.join(words)})(?!{edge})", re.IGNORECASE)
            stems = texts.map(lambda text: re.sub(r"\.\w+$", "", text))  # patient 4 is not in ".mp4"
            named |= np.array([bool(pattern.search(stem)) for stem in stems], bool)
    return named


def _stills(video: Path, count: int) -> list[Path]:
    """Distinct frames, evenly spread over the video. They are decoded once, into the cache folder."""
    folder = cache_folder() / "unlabelled" / f"{digest(video)}-{count}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".done").exists():
            study, repeats = open_study(video), Repeats()
            step = max(1, -(-study.expected // count))
            for pending in progress(study.pending(), f"Reading {video.name}", study.expected):
                if pending[0] % step == 0 and (frame := study.load(pending)) and not repeats.is_repeat(frame.pixels):
                    Image.fromarray(frame.pixels).save(folder / f"{frame.number:07}.jpg", quality=95)
            if study.problems:
                raise InputError(f"{video} is damaged: {first_few(study.problems, 3)}. Replace it, or leave it out.")
            (folder / ".done").touch()
    return sorted(folder.glob("*.jpg"))
