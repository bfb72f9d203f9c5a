"""Stills of a video, decoded once into the cache. They show what a scan sees: each camera's picture, upright."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from wce_lightning.console import progress
from wce_lightning.data.frames.identity import STILLS
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.frames.lookalikes import THUMBNAIL
from wce_lightning.data.studies.camera import Place
from wce_lightning.data.studies.opening import open_cameras
from wce_lightning.data.studies.repeats import Repeats
from wce_lightning.data.studies.study import Study, StudyFrame
from wce_lightning.errors import InputError, first_few
from wce_lightning.storage.files import atomic, digest, locked, write_text
from wce_lightning.storage.private import private_folder

_THUMBNAILS = "thumbnails.npy"  # of all distinct frames; written last, so it marks a video's stills as complete
_CAMERAS = "cameras.txt"  # how many the video has


def stills_at(video: Path, places: Collection[Place]) -> tuple[dict[Place, Path], int]:
    """Return a lossless still of each of these frames, and the number of the video's cameras."""
    folder = private_folder("stills") / f"{STILLS}{digest(video)}"
    files = {place: folder / f"{place.name}.png" for place in places}
    with locked(folder, wait=True):
        missing = {place: file for place, file in files.items() if not file.exists()}
        if missing or not (folder / _CAMERAS).exists():
            cameras = open_cameras(video.absolute())
            write_text(folder / _CAMERAS, str(len(cameras)))
            for place, pixels in _pictures(cameras, missing):
                with atomic(missing[place]) as unfinished:
                    Image.fromarray(pixels).save(unfinished, "PNG", compress_level=1)
        return files, int((folder / _CAMERAS).read_text())


def spread_stills(video: Path, count: int) -> tuple[list[Path], Path]:
    """Return up to `count` evenly spread stills of the distinct frames, and an array file of the thumbnails of all."""
    folder = private_folder("unlabelled") / f"{digest(video)}-{count}-pictures"
    with locked(folder, wait=True):
        if not (folder / _THUMBNAILS).exists():
            _write_spread(video, count, folder)
    return sorted(folder.glob("*.jpg")), folder / _THUMBNAILS


def distinct_frames(study: Study) -> Iterator[StudyFrame]:
    """Yield each frame that is no repeat. A damaged video is refused, once it has been read."""
    repeats = Repeats()
    has_frames = False
    for frame in progress(study, f"Reading {study.path.name}", study.expected):
        if not repeats.is_repeat(frame.pixels):
            has_frames = True
            yield frame
    if study.problems or not has_frames:
        raise _damaged(study)


def spread(total: int, count: int) -> list[int]:
    """Return up to `count` evenly spread positions below `total`."""
    count = min(count, total)
    return [index * total // count for index in range(count)]


def _write_spread(video: Path, count: int, folder: Path) -> None:
    """Read a video twice: to count its distinct frames, which its header cannot tell, and to save some of them.

    Its cameras share the `count`.
    """
    cameras = open_cameras(video.absolute())
    thumbnails = {
        Place(camera, frame.number): THUMBNAIL(frame.pixels)
        for camera, study in enumerate(cameras, 1)
        for frame in distinct_frames(study)
    }
    places = list(thumbnails)
    for place, pixels in _pictures(cameras, [places[index] for index in spread(len(places), count)]):
        Image.fromarray(pixels).save(folder / f"{place.name}.jpg", quality=95)
    with atomic(folder / _THUMBNAILS) as unfinished, unfinished.open("wb") as file:
        np.save(file, np.array(list(thumbnails.values())))


def _pictures(cameras: list[Study], places: Collection[Place]) -> Iterator[tuple[Place, Pixels]]:
    """Yield the pictures at some places. One past the end is refused, as is one whose number damage may have moved."""
    for camera in sorted({place.camera for place in places}):
        if camera > len(cameras):
            raise InputError(f"The labels name camera {camera} of {cameras[0].path}, which has {len(cameras)}.")
        study = cameras[camera - 1]
        wanted = {place.number for place in places if place.camera == camera}
        last = -1
        for pending in progress(study.pending(), f"Reading {study.path.name}", max(wanted) + 1):
            last = pending[0]
            if last not in wanted:
                continue
            frame = study.load(pending)
            if study.problems or frame is None:
                raise _damaged(study)
            yield Place(camera, last), frame.pixels
            wanted.remove(last)
            if not wanted:
                break
        if wanted and study.problems:
            raise _damaged(study)
        if wanted:
            raise InputError(
                f"The labels name frame {max(wanted):,} of {study.path}, whose last is {last:,}. Count from 0."
            )


def _damaged(study: Study) -> InputError:
    faults = first_few(study.problems, 3) or "it has no frames"
    return InputError(f"{study.path} is damaged: {faults}. Replace it, or leave it out.")
