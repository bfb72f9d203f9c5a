"""Whole studies: a video, or a folder of numbered frames."""

import copy
import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from wce_lightning.data.frames.images import Pixels, read_image
from wce_lightning.data.frames.inputs import set_aside, unlabelled_images
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import readable
from wce_lightning.storage.files import digest


class StudyFrame(NamedTuple):
    number: int  # from 0
    time: float  # seconds of player time from the first frame; NaN for images
    pixels: Pixels


Pending = tuple[int, float, Any]  # a frame's number and time, and what `Study.load` turns into its pixels


class Study:
    """Frames in order. Once they are read, `problems` says what was lost."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.images: list[str] = []  # of a folder, by frame number
        self.expected = 0  # frames, as far as the header knows
        self.damaged_from: int | None = None  # the frame from which numbers or pictures may be wrong
        self._problems: list[tuple[float, str]] = []  # each at its frame, since threads report out of order

    def pending(self) -> Iterator[Pending]:
        """The part of reading that must be done in order."""
        raise NotImplementedError

    def load(self, frame: Pending) -> StudyFrame | None:
        """The rest, which any thread may do. None for a frame that is lost."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[StudyFrame]:
        return filter(None, map(self.load, self.pending()))

    def frames_at(self, numbers: Collection[int]) -> Iterator[StudyFrame]:
        """Those of these frames that can be read, in order. This adds nothing to `problems`."""
        left, again = set(numbers), copy.copy(self)
        again._problems = []
        for pending in again.pending() if left else ():
            if pending[0] in left and (frame := again.load(pending)):
                yield frame
            left.discard(pending[0])
            if not left:
                return

    @property
    def problems(self) -> list[str]:
        return [readable(problem) for _, problem in sorted(self._problems)]

    def set_aside(self) -> list[str]:
        """Sentences on the files of a folder that are not read as frames."""
        return set_aside(self.path, self.images) if self.images else []

    def source(self) -> dict[str, Any]:
        """What a scan records of its study. `digest` knows it by content, wherever and whenever it was copied."""
        content, stats = hashlib.sha256(), []
        for name in self.images or [""]:
            with suppress(OSError):  # reading the study names it
                stats.append((self.path / name).stat())
                content.update(os.fsencode(name + digest(self.path / name)))
        return {
            "name": readable(self.path.name),
            "files": len(stats),
            "bytes": sum(stat.st_size for stat in stats),
            "modified": max((int(stat.st_mtime) for stat in stats), default=0),
            "digest": content.hexdigest()[:16],
        }


def study_name(path: Path) -> str:
    return readable(path.name if path.is_dir() else path.stem)


def open_study(path: Path) -> Study:
    """`path` is absolute, since `exam10:30.mp4` would be taken for a protocol."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a video or a folder of numbered frames.")
    if path.is_dir():
        return _Folder(path)
    from wce_lightning.data.studies.video import Video

    return Video(path)


def file_numbers(names: Collection[str]) -> list[int] | None:
    """The last number in the names that tells them all apart, as in `frame_000105_v2.png`. None if none does."""
    found = [re.findall("[0-9]{1,15}", Path(name).stem)[::-1] for name in names]
    for column in zip(*found, strict=False):
        if len(set(numbers := [int(digits) for digits in column])) == len(names):
            return numbers
    return None


class _Folder(Study):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.images = unlabelled_images(path)
        self.expected = len(self.images)
        folders = sorted({image.rpartition("/")[0] or "." for image in self.images})
        if len(folders) != 1:
            found = f"images in several folders ({first_few(folders)})" if folders else "no images"
            said = f"{path} holds {found}. Name each video, or each study's own folder of frames."
            raise InputError(" ".join([said, *([] if folders else set_aside(path, []))]))

    def pending(self) -> Iterator[Pending]:
        return ((number, float("nan"), image) for number, image in enumerate(self.images))

    def load(self, frame: Pending) -> StudyFrame | None:
        number, time, image = frame
        try:
            return StudyFrame(number, time, read_image(self.path / image))
        except InputError as error:
            self._problems.append((number, str(error).replace(str(self.path / image), image).rstrip(".")))
            return None
