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
    outline = _lit_outline(frame)
    left, top, right, bottom = _box(outline, *frame.shape[:2])
    width, height = right - left, bottom - top
    # The inscribed ellipse always stays, so that dim tissue is never blanked. The outline adds
    # the lit corners of an octagon or of a circle with flat sides.
    keep = np.zeros((height, width), np.uint8)
    cv2.ellipse(keep, (((width - 1) / 2, (height - 1) / 2), (width, height), 0), 1, cv2.FILLED)
    if outline is not None:
        cv2.fillConvexPoly(keep, outline - np.array([left, top], np.int32), 1)
    view = frame[top:bottom, left:right]
    return np.asarray(cv2.bitwise_and(view, view, mask=keep), np.uint8)


def crop_like(mask: Pixels, frame: Pixels) -> Pixels:
    """The part of a frame's mask that `crop_to_field_of_view` keeps of the frame."""
    left, top, right, bottom = _box(_lit_outline(frame), *frame.shape[:2])
    return mask[top:bottom, left:right]


def _lit_outline(frame: Pixels) -> np.ndarray | None:
    """The convex hull of the large lit areas, or None for a dark frame."""
    if (grey := _grey_border(frame)) is not None:
        outline = _outline_without(frame, 0 if grey <= 4 * _BLACK else grey - _NOISE, grey + _NOISE)
        # Without a picture that spans the frame, the grey was no border.
        if outline is not None and max(cv2.boundingRect(outline)[2:]) >= _FULL_VIEW * min(frame.shape[:2]):
            return outline
    return _outline_without(frame, 0, _BLACK)


def _grey_border(frame: Pixels) -> int | None:
    """The level of a border that is lighter than black: most of the corners, lettering aside, are one flat grey."""
    side = max(1, min(frame.shape[:2]) // 25)
    ends = (slice(side), slice(-side, None))
    corners = np.concatenate([frame[rows, columns] for rows in ends for columns in ends]).reshape(-1, 3)
    if np.count_nonzero(corners > _BLACK) < 0.1 * corners.size:
        return None
    level = int(np.median(corners))
    flat = corners[(np.abs(corners.astype(int) - level) <= _NOISE // 2).all(1)]
    return level if len(flat) >= 0.6 * len(corners) and (flat > _BLACK).mean() >= 0.1 else None


def _outline_without(frame: Pixels, darkest: int, lightest: int) -> np.ndarray | None:
    lit = cv2.bitwise_not(cv2.inRange(frame, np.full(3, float(darkest)), np.full(3, float(lightest))))
    side = int(_TEXT_HEIGHT * min(lit.shape)) | 1
    opened = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large = [contour for contour in contours if cv2.contourArea(contour) > 0.05 * lit.size]
    return cv2.convexHull(np.concatenate(large)) if large else None


def _box(outline: np.ndarray | None, height: int, width: int) -> tuple[int, int, int, int]:
    side = min(height, width)
    reach = 0.0
    if outline is not None:
        x, y, w, h = cv2.boundingRect(outline)
        if min(w, h) >= _FULL_VIEW * side and abs(w - h) <= 0.02 * side:
            return x, y, x + w, y + h
        reach = max(width / 2 - x, x + w - width / 2, height / 2 - y, y + h - height / 2)
    # Part of the view is dark, so its edge is unknown there: take it to be centred.
    if reach < _FULL_VIEW * side / 2:
        reach = side / 2
    left, top = (max(0, min(round(length / 2 - reach), (length - 1) // 2)) for length in (width, height))
    return left, top, width - left, height - top
