"""Where one camera's picture lies in a study's frames, and how it is made upright."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.frames.images import Pixels


@dataclass(frozen=True)
class Camera:
    """The steps from a decoded frame to one camera's picture, in the order of the fields."""

    track: int | None = 0  # among a file's video tracks; None for the one that a player would choose
    pixel_aspect: float = 1.0  # a stored pixel's width over its height
    transposed: bool = False  # this and the two flips make any quarter turn or mirror image
    flipped_across: bool = False
    flipped_down: bool = False
    box: Box | None = None  # in the frame as a player shows it; None for all of it

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read a camera whose fields were stored as plain values."""
        return cls(**{**record, "box": record["box"] and Box(*record["box"])})

    def picture(self, frame: Pixels) -> Pixels:
        """Return the camera's picture. A frame that is too small for the box is not cropped."""
        if self.pixel_aspect != 1:
            size = (max(1, round(frame.shape[1] * self.pixel_aspect)), len(frame))
            method = cv2.INTER_AREA if self.pixel_aspect < 1 else cv2.INTER_CUBIC
            frame = np.asarray(cv2.resize(frame, size, interpolation=method), np.uint8)
        if self.transposed:
            frame = frame.swapaxes(0, 1)
        if self.flipped_across:
            frame = frame[:, ::-1]
        if self.flipped_down:
            frame = frame[::-1]
        if self.box and Box(0, 0, frame.shape[1], len(frame)).holds(self.box):
            frame = self.box.crop(frame)
        return np.ascontiguousarray(frame)

    def as_stored(self, box: Box, shown_width: int, shown_height: int) -> Box:
        """Undo `picture` for a box in the picture. The size is that of the whole frame as a player shows it."""
        left, top, width, height = box.moved(self.box.left, self.box.top) if self.box else box
        if self.flipped_down:
            top = shown_height - top - height
        if self.flipped_across:
            left = shown_width - left - width
        if self.transposed:
            left, top, width, height = top, left, height, width
        left, right = (round(edge / self.pixel_aspect) for edge in (left, left + width))
        return Box(left, top, max(1, right - left), height)


class Place(NamedTuple):
    """A frame of a study, as a scan counts it."""

    camera: int  # from 1
    number: int  # from 0

    @property
    def name(self) -> str:
        """The name of its still, without an extension."""
        return camera_name(f"{self.number:07}", self.camera)


def camera_name(study: str, number: int) -> str:
    """Return the name of a study's camera, counted from 1. The first has the study's own."""
    return study if number == 1 else f"{study}-camera{number}"
