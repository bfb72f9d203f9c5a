"""Frames without labels for a student to learn from, less those that would give its held-out frames away."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.frames.images import Pixels, find_files, is_image, is_video
from wce_lightning.data.frames.inputs import unlabelled_images
from wce_lightning.data.frames.lookalikes import (
    CLOSE,
    MAX_FRAMES,
    best_similarity,
    find_lookalikes,
    thumbnails,
)
from wce_lightning.data.sources.ids import id_key, patient_named
from wce_lightning.data.studies.stills import spread, spread_stills
from wce_lightning.data.table import note_unused
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import readable
from wce_lightning.vocabulary import words_of


@dataclass(frozen=True)
class UnlabelledStudy:
    """A video or a folder of images, and the frames that are taken from it."""

    name: str  # its path, starting with the name of the source that it lies in
    place: Path
    files: list[Path]  # of the frames that are taken
    all_thumbnails: Callable[[], Pixels]  # also of the frames that are not


def read_unlabelled(sources: Sequence[str], per_study: int, cache_gb: float) -> tuple[list[UnlabelledStudy], list[str]]:
    """Return each video and folder of images in `sources`, with up to `per_study` frames, and notes on other files."""
    studies: list[UnlabelledStudy] = []
    notes: list[str] = []
    for source in map(Path, sources):
        if not source.exists():
            raise InputError(f"{source} does not exist. Give data.unlabelled folders of frames, or videos.")
        if not source.is_dir():
            studies.append(_video_study(source, source.name, per_study))
            continue
        others = [file for file in find_files(source) if not is_image(file)]
        videos = [file for file in others if is_video(file)]
        found = _folder_studies(source, per_study, cache_gb)
        found += [_video_study(source / video, f"{source.name}/{video}", per_study) for video in videos]
        if not found:
            raise InputError(f"{source} holds no frames and no videos. Correct data.unlabelled.")
        studies += found
        note_unused([f"{source.name}/{file}" for file in others if file not in videos], [], notes)
    return studies, notes


def apart_from(
    studies: Sequence[UnlabelledStudy], labelled: pd.DataFrame, cache_gb: float
) -> tuple[pd.DataFrame, list[str]]:
    """Return the frames of `studies` that give no held-out frame away, and notes on the others.

    `labelled` is the table of labelled frames, with the `role` of each. The result has the columns `path`, `file`,
    `video`, `digest` and `key`, and an empty `label`.
    """
    rows = [
        (readable(f"{study.name}/{file.name}"), str(file), readable(study.name))
        for study in studies
        for file in study.files
    ]
    held = labelled[labelled["role"].isin(("val", "test")) | (labelled["fold"] == "test")]
    if len(rows) + len(held) > MAX_FRAMES:
        raise InputError(
            f"{len(rows):,} unlabelled frames are too many to compare with the held-out ones: the limit is "
            f"{MAX_FRAMES:,} in all. Lower data.per_study."
        )
    frames = with_identity(pd.DataFrame(rows, columns=["path", "file", "video"]).assign(label=""))
    reasons = _reasons_to_exclude(studies, frames, held, cache_gb) if len(held) else {}
    reasons["they are among the labelled frames"] = frames["digest"].isin(labelled["digest"]).to_numpy()

    kept = np.ones(len(frames), bool)
    notes = []
    for cause, marked in reasons.items():
        excluded = marked & kept
        if excluded.any():
            examples = first_few(frames["path"][excluded], 3)
            notes.append(f"{excluded.sum():,} unlabelled frames stay out, as {cause}: {examples}.")
            kept &= ~excluded
    summary = f"{kept.sum():,} unlabelled frames join the training frames."
    if len(held):
        summary += " A held-out patient who is there under another name is found only by their looks."
    return frames[kept], [*notes, summary]


def _folder_studies(source: Path, per_study: int, cache_gb: float) -> list[UnlabelledStudy]:
    by_folder: dict[Path, list[Path]] = {}
    for image in unlabelled_images(source):
        by_folder.setdefault((source / image).parent, []).append(source / image)
    return [
        UnlabelledStudy(
            name=folder.relative_to(source.parent).as_posix(),
            place=folder,
            files=[images[index] for index in spread(len(images), per_study)],
            all_thumbnails=partial(thumbnails, [str(image) for image in images], cache_gb),
        )
        for folder, images in by_folder.items()
    ]


def _video_study(video: Path, name: str, per_study: int) -> UnlabelledStudy:
    """Return a video with evenly spread stills of its distinct frames. They are decoded once, into the cache."""
    files, thumbnails_file = spread_stills(video, per_study)
    return UnlabelledStudy(name, video, files, partial(np.load, thumbnails_file))


def _reasons_to_exclude(
    studies: Sequence[UnlabelledStudy], frames: pd.DataFrame, held: pd.DataFrame, cache_gb: float
) -> dict[str, np.ndarray]:
    """Return each reason to leave an unlabelled frame out, with the mask of the frames to which it applies."""
    ids = _HeldIds({*held["patient"], *held["video"]} - {""}, Path(os.path.commonpath(held["file"].tolist())))
    held_thumbs = thumbnails(held["file"].tolist(), cache_gb)
    named = []
    with_copy = []
    for study in studies:
        whole_study = ids.in_path(study)
        named += [whole_study or ids.in_file_name(study, file) for file in study.files]
        # Every frame is compared, since those that are taken may miss the few that were labelled.
        has_copy = not whole_study and best_similarity(held_thumbs, study.all_thumbnails()) >= CLOSE
        with_copy += [has_copy] * len(study.files)

    thumbs = np.concatenate([thumbnails(frames["file"].tolist(), cache_gb), held_thumbs])
    pairs = find_lookalikes(thumbs, np.arange(len(thumbs)) < len(frames))
    return {
        "their path names a held-out patient or video": np.array(named),
        "their video or folder holds a copy of a held-out frame": np.array(with_copy),
        "they look like held-out frames": np.isin(np.arange(len(frames)), pairs["first"]),
    }


class _HeldIds:
    """The ids of held-out patients and videos, to be looked for in paths however they are spelt."""

    def __init__(self, ids: set[str], labelled_folder: Path) -> None:
        self._keys = {id_key(name) for name in ids}
        stems = (os.path.splitext(name)[0] if is_video(name) else name for name in ids)
        phrases = {tuple(words_of(stem)) for stem in stems} - {()}
        self._numbers = {words[0] for words in phrases if len(words) == 1 and words[0].isdecimal()}
        self._phrases = phrases - {(number,) for number in self._numbers}
        self._lengths = {len(words) for words in self._phrases}
        # The folders above all labelled frames are no patient's, whatever numbers they hold.
        self._neutral = {*labelled_folder.parents, *labelled_folder.resolve().parents}

    def in_path(self, study: UnlabelledStudy) -> bool:
        """Return whether the study's name, or that of any folder above it, holds an id."""
        place = study.place if study.place.is_dir() else study.place.with_suffix("")
        given = Path(study.name).with_name(place.name).parts
        if any(self._numbers.intersection(words_of(name)) for name in given):
            return True
        real = study.place.resolve()
        above = {*place.parents, *real.parents} - self._neutral
        names = [*given, real.stem, *(folder.name for folder in above)]
        return any(id_key(name) in self._keys or self._in_name(name) for name in names)

    def in_file_name(self, study: UnlabelledStudy, file: Path) -> bool:
        """Return whether an image's own name holds an id. A bare number does not count, since it may be the frame's."""
        return file.parent == study.place and self._in_name(file.stem)

    def _in_name(self, name: str) -> bool:
        words = words_of(name)
        phrases = {tuple(words[start : start + length]) for length in self._lengths for start in range(len(words))}
        return id_key(patient_named(name)) in self._keys or not self._phrases.isdisjoint(phrases)
