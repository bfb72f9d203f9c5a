"""Whole studies: a video, or a folder of numbered frames."""

import copy
import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from wce_lightning.data.frames.images import Pixels, read_image
from wce_lightning.data.frames.inputs import set_aside, unlabelled_images
from wce_lightning.data.studies.camera import Camera
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import readable
from wce_lightning.storage.files import digest

SAMPLE = 24  # frames from which a study's pictures are found


class StudyFrame(NamedTuple):
    """One decoded frame, and its place in the study."""

    number: int  # from 0
    time: float  # seconds of player time from the first frame; NaN for images
    pixels: Pixels


@dataclass(frozen=True)
class Source:
    """What a scan records of a study's files."""

    name: str
    files: int
    bytes: int
    modified: int
    digest: str | None  # of the content and the images' names alone, so a copy of the study has the same one


Pending = tuple[int, float, Any]  # a frame's number and time, and what `Study.load` turns into its pixels


class Study:
    """The frames of one recording. Iterating gives them in order, and `problems` then says what was lost.

    Reading has two steps, `pending` and `load`, so that several threads can share the slow one.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.camera = Camera()  # whose picture is read
        self.images: list[str] = []  # of a folder, by frame number
        self.expected = 0  # frames, as far as the header knows
        self.damaged_from: int | None = None  # the frame from which numbers or pictures may be wrong
        self._problems: list[tuple[float, str]] = []  # each at its frame, since threads report out of order

    def pending(self) -> Iterator[Pending]:
        """Yield each frame's number, time and raw form. This is the part of reading that must be done in order."""
        raise NotImplementedError

    def load(self, frame: Pending) -> StudyFrame | None:
        """Return a pending frame with its pixels, or None if it is lost. Any thread may call this."""
        raise NotImplementedError

    def tracks(self) -> list[Self]:
        """Return a study for each of the file's video tracks. A folder has one."""
        return [self]

    def through(self, camera: Camera) -> Self:
        """Return the same recording, read afresh as that camera shows it."""
        other = copy.copy(self)
        other.camera = replace(camera, track=0)
        other._problems = []
        return other

    def sample(self) -> list[Pixels]:
        """Return about `SAMPLE` frames that are spread over the study."""
        numbers = {self.expected * place // SAMPLE for place in range(SAMPLE)}
        return [frame.pixels for frame in self.frames_at(numbers)]

    def __iter__(self) -> Iterator[StudyFrame]:
        return filter(None, map(self.load, self.pending()))

    def frames_at(self, numbers: Collection[int]) -> Iterator[StudyFrame]:
        """Yield, in order, the frames with these numbers that can be read. This adds nothing to `problems`."""
        wanted = set(numbers)
        if not wanted:
            return
        reader = copy.copy(self)
        reader._problems = []
        for pending in reader.pending():
            number = pending[0]
            if number not in wanted:
                continue
            frame = reader.load(pending)
            if frame:
                yield frame
            wanted.remove(number)
            if not wanted:
                return

    @property
    def problems(self) -> list[str]:
        """What was lost or damaged in the frames read so far, in the order of the frames."""
        return [readable(problem) for _, problem in sorted(self._problems)]

    def set_aside(self) -> list[str]:
        """Return sentences that name the files of a folder, and the part of each frame, that are not read."""
        sentences = set_aside(self.path, self.images) if self.images else []
        if self.camera.box:
            left, top, width, height = self.camera.box
            sentences.append(
                f"The picture is the {width} x {height} px from left {left} and top {top} of each frame. "
                "--box LEFT TOP WIDTH HEIGHT sets another."
            )
        return sentences

    def source(self) -> Source:
        """Read every file once, and return what tells this study from others."""
        content = hashlib.sha256()
        stats = []
        for name in self.images or [""]:  # a video is its own only file
            with suppress(OSError):  # an unreadable file is reported when the study is read
                stats.append((self.path / name).stat())
                content.update(os.fsencode(name + digest(self.path / name)))
        return Source(
            name=readable(self.path.name),
            files=len(stats),
            bytes=sum(stat.st_size for stat in stats),
            modified=max((int(stat.st_mtime) for stat in stats), default=0),
            digest=content.hexdigest()[:16],
        )


def study_name(path: Path) -> str:
    """Return the name of a study: its folder's name, or its video's name without the extension."""
    return readable(path.name if path.is_dir() else path.stem)


class FrameFolder(Study):
    """A study whose frames are the images of one folder, in natural order."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.images = unlabelled_images(path)
        self.expected = len(self.images)
        folders = sorted({image.rpartition("/")[0] or "." for image in self.images})
        remedy = "Name each video, or each study's own folder of frames."
        if not folders:
            raise InputError(" ".join([f"{path} holds no images.", remedy, *set_aside(path, [])]))
        if len(folders) > 1:
            raise InputError(f"{path} holds images in several folders ({first_few(folders)}). {remedy}")

    def pending(self) -> Iterator[Pending]:
        """Yield each image's number and name. Images have no time."""
        return ((number, float("nan"), image) for number, image in enumerate(self.images))

    def load(self, frame: Pending) -> StudyFrame | None:
        """Decode one image, or add it to `problems` and return None."""
        number, time, image = frame
        try:
            return StudyFrame(number, time, self.camera.picture(read_image(self.path / image)))
        except InputError as error:
            problem = str(error).replace(str(self.path / image), image).rstrip(".")
            self._problems.append((number, problem))
            return None
