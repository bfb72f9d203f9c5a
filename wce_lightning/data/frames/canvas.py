"""Finding the camera's pictures inside a larger canvas, which may be black or hold panels and lettering.

A picture is large, textured and symmetric, and has a sharp edge. That tells it from the lit part of a dark scene,
which must never be cropped to.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from wce_lightning.data.frames.images import Pixels

BLACK = 16  # brightest value of a border, with room for compression noise
_FLAT = 10  # by which compression moves a panel's colour
_MOVING = 6  # by which a pixel of the picture changes through a study, at least
_LETTERING = 0.05  # of the canvas's shorter side; thinner shapes are text and lines
_SMALLEST = 0.2  # of that side
_FEWEST_PIXELS = 28  # a side
_EDGE = 20  # the step in colour across the picture's edge
_EDGE_REACH = 3  # pixels on each side of that edge
_BLOCK = 16  # capsules' frames measure a multiple of this


class Box(NamedTuple):
    """A rectangle of a frame, in pixels from its top left corner."""

    left: int
    top: int
    width: int
    height: int

    def crop(self, frame: np.ndarray) -> np.ndarray:
        """Return this part of a frame or mask."""
        return frame[self.top : self.top + self.height, self.left : self.left + self.width]

    def moved(self, right: int, down: int) -> "Box":
        """Return this box in another place."""
        return self._replace(left=self.left + right, top=self.top + down)

    def holds(self, other: "Box", slack: int = 0) -> bool:
        """Tell whether `other` lies inside this box, or sticks out by at most `slack`."""
        before = min(other.left - self.left, other.top - self.top)
        right = self.left + self.width - other.left - other.width
        below = self.top + self.height - other.top - other.height
        return min(before, right, below) >= -slack

    def overlaps(self, other: "Box") -> bool:
        """Tell whether the two boxes share a pixel."""
        across = self.left < other.left + other.width and other.left < self.left + self.width
        return across and self.top < other.top + other.height and other.top < self.top + self.height


def pictures_in_frame(frame: Pixels) -> list[Box]:
    """Return the pictures in one frame whose canvas is black or of flat colours, from left to right."""
    return _as_bare_frames(_on_flat_canvas(frame), frame)


def pictures_in_study(frames: Sequence[Pixels]) -> list[Box]:
    """Return the pictures in some frames of one size from a study, from left to right.

    The pictures are what changes, so the canvas may hold anything that stands still.
    """
    ordered = np.sort(np.stack(frames), axis=0)
    odd = len(frames) // 8  # frames at each extreme, such as a title card
    dim, usual, bright = ordered[odd], ordered[len(frames) // 2], ordered[-1 - odd]
    is_moving = ((bright - dim).max(2) > _MOVING) & (bright.max(2) > BLACK)
    pictures = _pictures(_without_lettering(is_moving), bright)
    whole = Box(0, 0, frames[0].shape[1], frames[0].shape[0])
    if pictures == [whole]:
        pictures = []
    for still in (bright, usual):  # a camera may lie still, and a canvas may change
        pictures += [box for box in _on_flat_canvas(still) if not any(map(box.overlaps, pictures))]
    return _as_bare_frames(pictures, usual)


def is_panel_colour(colour: Sequence[float] | np.ndarray) -> bool:
    """Tell whether an RGB colour is neither black nor of the warm kind that tissue has."""
    red, green, blue = colour[:3]
    return max(red, green, blue) > BLACK and (red < blue + _FLAT or red < green - 3 * _FLAT)


def _on_flat_canvas(frame: Pixels) -> list[Box]:
    canvas = cv2.inRange(frame, np.zeros(3), np.full(3, float(BLACK)))
    for colour in _panel_colours(frame):
        canvas = cv2.bitwise_or(canvas, cv2.inRange(frame, colour - _FLAT, colour + _FLAT))
    lit = _without_lettering(canvas == 0)
    pictures = _pictures(lit, frame)
    inside = sum(np.count_nonzero(box.crop(lit)) for box in pictures)
    return pictures if inside >= np.count_nonzero(lit) / 2 else []


def _panel_colours(frame: Pixels) -> Iterator[np.ndarray]:
    """Yield the flat colours that each fill a good part of the frame's rim."""
    rim = np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]]).astype(float)
    enough = 0.08 * len(rim)
    while len(rim) >= enough:
        kinds = (rim // 8 @ [1024, 32, 1]).astype(int)
        colour = np.median(rim[kinds == np.bincount(kinds).argmax()], axis=0)
        is_near = np.abs(rim - colour).max(1) <= _FLAT
        if is_near.sum() < enough:
            return
        if is_panel_colour(colour):
            yield colour
        rim = rim[~is_near]


def _without_lettering(marked: np.ndarray) -> np.ndarray:
    side = int(_LETTERING * min(marked.shape)) | 1  # odd, so that the kernel has a centre
    return cv2.morphologyEx(marked.astype(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8))


def _pictures(marked: np.ndarray, frame: Pixels) -> list[Box]:
    """Return the boxes of those marked areas that have the looks of a picture."""
    smallest = max(_FEWEST_PIXELS, _SMALLEST * min(marked.shape))
    pictures = []
    for contour in cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        whole = Box(*cv2.boundingRect(contour))
        if min(whole.width, whole.height) < smallest:
            continue
        area = np.zeros_like(marked)
        cv2.drawContours(area, [contour], 0, 1, cv2.FILLED)
        parts = _halves(whole)
        if all(_is_picture(area, part, frame, whole) for part in parts):
            pictures += parts
    return pictures


def _halves(box: Box) -> list[Box]:
    """Return the two pictures of an area that is twice as long as it is wide, or else the area itself."""
    left, top, width, height = box
    if 1.85 <= width / height <= 2.2:
        return [Box(left, top, width // 2, height), Box(left + width // 2, top, width - width // 2, height)]
    if 1.85 <= height / width <= 2.2:
        return [Box(left, top, width, height // 2), Box(left, top + height // 2, width, height - height // 2)]
    return [box]


def _is_picture(area: np.ndarray, box: Box, frame: Pixels, whole: Box) -> bool:
    """Tell whether the marked `area` inside `box` is a picture. `whole` also holds any picture that touches it."""
    if not 0.7 <= box.width / box.height <= 1.45:
        return False
    hull = np.zeros((box.height, box.width), np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(box.crop(area))), 1)
    is_full = hull.mean() >= 0.72  # a circle fills 0.785 of its box
    is_symmetric = np.count_nonzero(hull & hull[::-1, ::-1]) >= 0.95 * np.count_nonzero(hull)
    core = cv2.erode(hull, np.ones((2 * _EDGE_REACH + 1,) * 2, np.uint8), borderValue=0)
    is_textured = cv2.meanStdDev(box.crop(frame), mask=core)[1].max() > 2
    return bool(is_full and is_symmetric and is_textured and _has_sharp_edge(hull, box, frame, whole))


def _has_sharp_edge(hull: np.ndarray, box: Box, frame: Pixels, whole: Box) -> bool:
    """Tell whether the colour steps across all four sides of a hull, except where the frame or a neighbour starts."""
    edge = cv2.findContours(hull, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0][:, 0]  # [N, 2], as x and y
    outwards = edge - np.array([box.width - 1, box.height - 1]) / 2
    step = _EDGE_REACH * outwards / np.linalg.norm(outwards, axis=1, keepdims=True)
    places = {reach: np.round(edge + reach * step + (box.left, box.top)).astype(int) for reach in (-3, -1, 1)}
    height, width = frame.shape[:2]
    is_open = ~_within(places[1], Box(0, 0, width, height)) | (_within(places[1], whole) & ~_within(places[1], box))
    deep, inner, outer = (
        frame[y.clip(0, height - 1), x.clip(0, width - 1)].astype(int) for x, y in map(np.transpose, places.values())
    )
    across = np.abs(inner - outer).max(1)
    slope = np.abs(deep - inner).max(1)  # light that fades changes as much further inside
    is_sharp = is_open | (across >= np.maximum(_EDGE, 1.25 * slope))
    sides = np.round(np.arctan2(outwards[:, 1], outwards[:, 0]) / (np.pi / 2)) % 4
    return all(is_sharp[sides == side].mean() >= 0.5 for side in range(4))


def _within(points: np.ndarray, box: Box) -> np.ndarray:
    offsets = points - (box.left, box.top)
    return np.asarray(((offsets >= 0) & (offsets < (box.width, box.height))).all(1))


def _as_bare_frames(pictures: Sequence[Box], frame: Pixels) -> list[Box]:
    """Return the largest pictures with their own black margins. A much smaller one is a thumbnail or a logo."""
    largest = max((box.width for box in pictures), default=0)
    is_black = frame.max(2) <= BLACK
    boxes = [_with_margin(box, is_black) for box in pictures if box.width >= 0.7 * largest]
    return sorted(boxes, key=lambda box: (round(box.left / largest * 2), box.top))


def _with_margin(box: Box, is_black: np.ndarray) -> Box:
    """Grow a picture over black to the size that its frame most likely had, so that it is cropped as that one is."""
    left, right = _grown(box.left, box.width, is_black[box.top : box.top + box.height].mean(0))
    top, bottom = _grown(box.top, box.height, is_black[:, box.left : box.left + box.width].mean(1))
    return Box(left, top, right - left, bottom - top)


def _grown(start: int, length: int, black_share: np.ndarray) -> tuple[int, int]:
    """Return the start and the exclusive end of one side, grown evenly over lines that are mostly black."""
    lacking = -length % _BLOCK
    if lacking >= _BLOCK - 2:  # a codec has smeared a whole frame's edge
        lacking = 0
    first, end = start, start + length
    while first > max(0, start - lacking // 2) and black_share[first - 1] > 0.5:
        first -= 1
    while end < min(len(black_share), start + length + lacking - lacking // 2) and black_share[end] > 0.5:
        end += 1
    return first, end
