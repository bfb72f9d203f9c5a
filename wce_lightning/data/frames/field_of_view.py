"""Cropping a frame to the camera's picture and blanking what lies outside it.

Each frame is treated alone, so one model serves any capsule and nothing has to be fitted. A frame that is a picture
inside a larger canvas is first cropped to that picture.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from wce_lightning.data.frames.canvas import BLACK, Box, is_panel_colour, pictures_in_frame, pictures_in_study
from wce_lightning.data.frames.images import Pixels

_NOISE = 8  # by which compression moves a border that is not black
_TEXT_HEIGHT = 0.05  # of the frame's side; thinner bright shapes are lettering
_FULL_VIEW = 0.8  # of the frame's side; a smaller lit area is a dark scene, not a small lens


def crop_to_field_of_view(frame: Pixels) -> Pixels:
    """Return the part of a frame that holds the camera's picture, with its corners and any lettering blacked out."""
    return field_of_view(frame)[0]


def field_of_view(frame: Pixels) -> tuple[Pixels, Box]:
    """Return what `crop_to_field_of_view` does, and where that lies in the frame."""
    picture, outline = _bare_picture(frame)
    frame = picture.crop(frame)
    left, top, right, bottom = _box(outline, *frame.shape[:2])
    width, height = right - left, bottom - top
    # The inscribed ellipse always stays, so that dim tissue is never blanked. The outline adds
    # the lit corners of an octagon or of a circle with flat sides.
    keep = np.zeros((height, width), np.uint8)
    centre = ((width - 1) / 2, (height - 1) / 2)
    cv2.ellipse(keep, (centre, (width, height), 0), 1, cv2.FILLED)
    if outline is not None:
        cv2.fillConvexPoly(keep, outline - np.array([left, top], np.int32), 1)
    view = frame[top:bottom, left:right]
    box = Box(picture.left + left, picture.top + top, width, height)
    return np.asarray(cv2.bitwise_and(view, view, mask=keep), np.uint8), box


def crop_like(mask: Pixels, frame: Pixels) -> Pixels:
    """Crop a frame's mask to the box to which `crop_to_field_of_view` crops the frame."""
    picture, outline = _bare_picture(frame)
    left, top, right, bottom = _box(outline, picture.height, picture.width)
    return picture.crop(mask)[top:bottom, left:right]


def find_pictures(frames: Sequence[Pixels]) -> list[Box]:
    """Return the box of each camera's picture, from some frames of one study. Frames that it fills have none."""
    if len({frame.shape for frame in frames}) != 1:
        return []
    pictures = pictures_in_study(frames)
    if len(pictures) == 1:
        filled = [_fills(pictures[0], frame, _lit_outline(frame)) for frame in frames]
        if np.mean(filled) > 0.5:
            return []
    return pictures


def _bare_picture(frame: Pixels) -> tuple[Box, np.ndarray | None]:
    """Return the box of a frame's picture, which is the whole frame unless it has a canvas, and its lit outline."""
    whole = Box(0, 0, frame.shape[1], frame.shape[0])
    outline = _lit_outline(frame)
    if outline is None:
        return whole, None
    lit = Box(*cv2.boundingRect(outline))
    rim = (frame[:1], frame[-1:], frame[:, :1], frame[:, -1:])
    if _fills(lit, frame, outline) and not any(is_panel_colour(cv2.mean(line)) for line in rim):
        return whole, outline  # nearly every frame, so the search below costs little
    pictures = pictures_in_frame(frame)
    if len(pictures) != 1 or _fills(pictures[0], frame, outline):
        return whole, outline
    return pictures[0], _lit_outline(pictures[0].crop(frame))


def _fills(picture: Box, frame: Pixels, outline: np.ndarray | None) -> bool:
    """Tell whether a picture is all that is lit, and spans its frame, or spans its height in the middle of it."""
    height, width = frame.shape[:2]
    if outline is not None and not picture.holds(Box(*cv2.boundingRect(outline)), slack=2):
        return False
    spans_both = picture.width >= _FULL_VIEW * width and picture.height >= _FULL_VIEW * height
    off_centre = max(abs(2 * picture.left + picture.width - width), abs(2 * picture.top + picture.height - height))
    return spans_both or (off_centre <= 4 and min(picture.width, picture.height) >= 0.95 * min(height, width))


def _lit_outline(frame: Pixels) -> np.ndarray | None:
    """Return the convex hull of the large lit areas, or None for a dark frame."""
    colour = _flat_border(frame)
    if colour is not None:
        darkest = np.zeros(3) if colour.max() <= 4 * BLACK else colour - _NOISE
        outline = _outline_without(frame, darkest, colour + _NOISE)
        # Without a picture that spans the frame, that colour was no border.
        if outline is not None and max(cv2.boundingRect(outline)[2:]) >= _FULL_VIEW * min(frame.shape[:2]):
            return outline
    return _outline_without(frame, np.zeros(3), np.full(3, float(BLACK)))


def _flat_border(frame: Pixels) -> np.ndarray | None:
    """Return the colour of a border that is lighter than black, or None if the frame has no such border.

    It has one if most of its corners' pixels are one flat grey, or one flat colour that tissue never has. The others
    may be lettering.
    """
    side = max(1, min(frame.shape[:2]) // 25)
    ends = (slice(side), slice(-side, None))
    corners = np.concatenate([frame[rows, columns] for rows in ends for columns in ends]).reshape(-1, 3)
    if np.count_nonzero(corners > BLACK) < 0.1 * corners.size:
        return None
    grey = np.full(3, np.floor(np.median(corners)))
    own = np.median(corners, axis=0)
    for colour in (grey, own) if is_panel_colour(own) else (grey,):
        flat = corners[(np.abs(corners - colour) <= _NOISE // 2).all(1)]
        if len(flat) >= 0.6 * len(corners) and (flat > BLACK).mean() >= 0.1:
            return colour
    return None


def _outline_without(frame: Pixels, darkest: np.ndarray, lightest: np.ndarray) -> np.ndarray | None:
    """Return the convex hull of the large areas whose colour lies outside the border's range, or None."""
    border = cv2.inRange(frame, darkest, lightest)
    lit = cv2.bitwise_not(border)
    side = int(_TEXT_HEIGHT * min(lit.shape)) | 1  # odd, so that the kernel has a centre
    opened = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large = [contour for contour in contours if cv2.contourArea(contour) > 0.05 * lit.size]
    return cv2.convexHull(np.concatenate(large)) if large else None


def _box(outline: np.ndarray | None, height: int, width: int) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of the field of view in a frame of this size."""
    side = min(height, width)
    reach = 0.0  # from the frame's centre to the farthest lit edge
    if outline is not None:
        x, y, lit_width, lit_height = cv2.boundingRect(outline)
        is_large = min(lit_width, lit_height) >= _FULL_VIEW * side
        is_square = abs(lit_width - lit_height) <= 0.02 * side
        if is_large and is_square:
            return x, y, x + lit_width, y + lit_height
        reach = max(width / 2 - x, x + lit_width - width / 2, height / 2 - y, y + lit_height - height / 2)
    # Part of the view is dark, so its edge is unknown there: take it to be centred.
    if reach < _FULL_VIEW * side / 2:
        reach = side / 2
    left, top = _margin(width, reach), _margin(height, reach)
    return left, top, width - left, height - top


def _margin(length: int, reach: float) -> int:
    """Return how much to cut from each end of a side to keep `reach` around its middle, and at least one pixel."""
    return max(0, min(round(length / 2 - reach), (length - 1) // 2))
