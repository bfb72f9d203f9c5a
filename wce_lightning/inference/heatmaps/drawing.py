"""From a model's evidence to heatmaps, and from those to pictures. It needs no torch."""

import cv2
import numpy as np

from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.preprocessing import Preprocessing

PICTURE_SIZE = 320
_DARK = 0.06 * 255  # mean brightness up to which a cell lies outside the field of view
_COLOUR = (0, 255, 255)  # cyan, which mucosa never is
_OPACITY = 0.45  # at the peak
_OUTLINE = 0.5  # of the peak


def from_evidence(evidence: np.ndarray, frames: Pixels) -> np.ndarray:
    """Turn the evidence `[B, members, H, W]` of an ensemble's members into one heatmap a frame, `[B, H, W]`.

    A cell's weight is the square of how far it lies above the mean of the field of view. A heatmap peaks at 1, or is
    all 0 if the evidence is flat.
    """
    height, width = evidence.shape[2:]
    cells = np.stack([cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in frames])
    lit = (cells.mean(3) > _DARK)[:, None]
    mean = (evidence * lit).sum((2, 3), keepdims=True) / lit.sum((2, 3), keepdims=True).clip(1)
    above = (evidence - mean).clip(0) * lit
    rounding = 1e-4 * np.abs(evidence).max((2, 3), keepdims=True)
    weights = np.where(above > rounding, above, 0) ** 2
    by_member = _peak_of_one(weights)
    return _peak_of_one(by_member.mean(1)).astype(np.float32)


def overlay(picture: Pixels, heatmap: np.ndarray) -> Pixels:
    """Return a preprocessed frame of any size tinted by its heatmap, with a line at half of the peak."""
    height, width = picture.shape[:2]
    heat = cv2.resize(heatmap.astype(np.float32), (width, height), interpolation=cv2.INTER_LINEAR)
    share = _OPACITY * heat[..., None]
    tinted = picture * (1 - share) + np.array(_COLOUR, np.float32) * share
    return outlined(tinted.round().astype(np.uint8), heat >= _OUTLINE, _COLOUR)


def place_in(view: Pixels, heatmap: np.ndarray, preprocessing: Preprocessing) -> Box | None:
    """Return the box in a frame's view around the outline that holds its heatmap's peak. A flat heatmap has none."""
    seen = preprocessing.centre(view)
    heat = cv2.resize(heatmap.astype(np.float32), (seen.width, seen.height), interpolation=cv2.INTER_LINEAR)
    if heat.max() < _OUTLINE:
        return None
    regions = cv2.connectedComponents((heat >= _OUTLINE).astype(np.uint8))[1]
    around_peak = regions == regions.flat[heat.argmax()]
    return Box(*cv2.boundingRect(around_peak.astype(np.uint8))).moved(seen.left, seen.top)


def outlined(picture: Pixels, region: np.ndarray, colour: tuple[int, int, int]) -> Pixels:
    """Return a copy of the picture with a line around the mask `region`."""
    lines = cv2.findContours(region.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return np.asarray(cv2.drawContours(picture.copy(), lines, -1, colour, 1, cv2.LINE_AA), np.uint8)


def _peak_of_one(maps: np.ndarray) -> np.ndarray:
    peaks = maps.max((-2, -1), keepdims=True)
    return np.asarray(maps / np.where(peaks > 0, peaks, 1))
