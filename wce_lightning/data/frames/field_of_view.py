"""Cropping a frame to the camera's picture and blanking what lies outside it.

Each frame is treated alone, so one model serves any capsule and nothing has to be fitted.
"""

import cv2
import numpy as np

from wce_lightning.data.frames.images import Pixels

_BLACK = 16  # brightest value of the border, with room for compression noise
_NOISE = 8  # by which compression moves a grey border
_TEXT_HEIGHT = 0.05  # of the frame's side; thinner bright shapes are lettering
_FULL_VIEW = 0.8  # of the frame's side; a smaller lit area is a dark scene, not a small lens


def crop_to_field_of_view(frame: Pixels) -> Pixels:
    """Return the part of a frame that holds the camera's picture, with its corners and any lettering blacked out."""
    outline = _lit_outline(frame)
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
    return np.asarray(cv2.bitwise_and(view, view, mask=keep), np.uint8)


def crop_like(mask: Pixels, frame: Pixels) -> Pixels:
    """Crop a frame's mask to the box to which `crop_to_field_of_view` crops the frame."""
    left, top, right, bottom = _box(_lit_outline(frame), *frame.shape[:2])
    return mask[top:bottom, left:right]


def _lit_outline(frame: Pixels) -> np.ndarray | None:
    """Return the convex hull of the large lit areas, or None for a dark frame."""
    grey = _grey_border(frame)
    if grey is not None:
        darkest = 0 if grey <= 4 * _BLACK else grey - _NOISE
        outline = _outline_without(frame, darkest, grey + _NOISE)
        # Without a picture that spans the frame, the grey was no border.
        if outline is not None and max(cv2.boundingRect(outline)[2:]) >= _FULL_VIEW * min(frame.shape[:2]):
            return outline
    return _outline_without(frame, 0, _BLACK)


def _grey_border(frame: Pixels) -> int | None:
    """Return the level of a border that is lighter than black, or None if the frame has no such border.

    It has one if most of its corners' pixels are one flat grey. The others may be lettering.
    """
    side = max(1, min(frame.shape[:2]) // 25)
    ends = (slice(side), slice(-side, None))
    corners = np.concatenate([frame[rows, columns] for rows in ends for columns in ends]).reshape(-1, 3)
    if np.count_nonzero(corners > _BLACK) < 0.1 * corners.size:
        return None
    level = int(np.median(corners))
    near_level = (np.abs(corners.astype(int) - level) <= _NOISE // 2).all(1)
    flat = corners[near_level]
    if len(flat) >= 0.6 * len(corners) and (flat > _BLACK).mean() >= 0.1:
        return level
    return None


def _outline_without(frame: Pixels, darkest: int, lightest: int) -> np.ndarray | None:
    """Return the convex hull of the large areas whose colour lies outside the border's range, or None."""
    border = cv2.inRange(frame, np.full(3, float(darkest)), np.full(3, float(lightest)))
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
