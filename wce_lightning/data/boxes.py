"""Boxes that people drew around what a frame shows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

Point = Sequence[float]  # x and y, from the top left corner
Size = tuple[float, float]  # width and height


class LabelledBox(NamedTuple):
    """A box and its class.

    The sides are measured on a frame of `size`, which need not be the file's: (1, 1) makes them shares of the frame.
    Without a size they are in the file's own pixels.
    """

    label: str
    left: float
    top: float
    right: float
    bottom: float
    size: Size | None = None

    @classmethod
    def around(cls, label: str, points: Iterable[Point], size: Size | None = None) -> Self:
        """Return the upright box that holds some points, such as two opposite corners or those of a polygon."""
        xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
        if not np.isfinite([*xs, *ys]).all():
            raise ValueError("a corner is not a finite number")
        return cls(label, min(xs), min(ys), max(xs), max(ys), size)


def stated_size(width: str | float | None, height: str | float | None) -> Size | None:
    """Return the size of frame that an export states, or None where it leaves that empty or 0."""
    size = float(width or 0), float(height or 0)
    return size if all(side > 0 for side in size) else None


def corners(left: float, top: float, width: float, height: float) -> list[Point]:
    """Return the four corners of a rectangle."""
    return [(x, y) for x in (left, left + width) for y in (top, top + height)]


def turned(points: Sequence[Point], degrees: float, pivot: Point) -> list[Point]:
    """Return points turned clockwise on the screen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    offsets = np.subtract(points, pivot)
    return list((offsets @ np.array([[cos, sin], [-sin, cos]]) + pivot).tolist())


def box_mask(boxes: Iterable[LabelledBox], height: int, width: int) -> np.ndarray:
    """Return a mask `[height, width]` of the pixels that lie in any of the boxes. A box has at least one pixel."""
    mask = np.zeros((height, width), bool)
    for box in boxes:
        across, down = np.divide((width, height), box.size or (width, height))
        mask[_span(box.top * down, box.bottom * down), _span(box.left * across, box.right * across)] = True
    return mask


def unlearnt_places(frames: pd.DataFrame) -> list[str]:
    """Return the line that tells a run's user that the boxes or masks of a frame table are not learnt from, if any."""
    kinds = [name for name, column in (("boxes", "boxes"), ("masks", "mask")) if frames[column].map(bool).any()]
    if not kinds:
        return []
    return [f"The data's {' and '.join(kinds)} are not learnt from. `wce saliency` scores heatmaps against them."]


def _span(start: float, end: float) -> slice:
    first = round(start)
    return slice(max(0, first), max(0, round(end), first + 1))
