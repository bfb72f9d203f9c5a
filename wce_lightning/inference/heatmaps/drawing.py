"""From a model's evidence to heatmaps, and from those to pictures. It needs no torch."""

import cv2
import numpy as np

from wce_lightning.data.frames.images import Pixels

PICTURE_SIZE = 320
_DARK = 0.06 * 255  # mean brightness up to which a cell lies outside the field of view
_COLOUR = np.array([0, 255, 255], np.float32)  # cyan, which mucosa never is
_OPACITY = 0.45  # at the peak
_OUTLINE = 0.5  # of the peak


def from_evidence(evidence: np.ndarray, frames: Pixels) -> np.ndarray:
    """Each member's evidence `[B, members, H, W]` to `[B, H, W]`, with a peak of 1, or all 0 if it is flat.

    A cell's weight is the square of how far it lies above the mean of the field of view.
    """
    cells = np.stack([cv2.resize(frame, evidence.shape[2:], interpolation=cv2.INTER_AREA) for frame in frames])
    lit = (cells.mean(3) > _DARK)[:, None]
    mean = (evidence * lit).sum((2, 3), keepdims=True) / lit.sum((2, 3), keepdims=True).clip(1)
    above = (evidence - mean).clip(0) * lit
    rounding = 1e-4 * np.abs(evidence).max((2, 3), keepdims=True)
    return _peak_of_one(_peak_of_one(np.where(above > rounding, above, 0) ** 2).mean(1)).astype(np.float32)


def overlay(picture: Pixels, heatmap: np.ndarray) -> Pixels:
    """A preprocessed frame of any size, tinted by its heatmap, with a line at half of the peak."""
    heat = cv2.resize(heatmap.astype(np.float32), picture.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    share = _OPACITY * heat[..., None]
    return outlined((picture * (1 - share) + _COLOUR * share).round().astype(np.uint8), heat >= _OUTLINE, (0, 255, 255))


def outlined(picture: Pixels, region: np.ndarray, colour: tuple[int, int, int]) -> Pixels:
    lines = cv2.findContours(region.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return np.asarray(cv2.drawContours(picture.copy(), lines, -1, colour, 1, cv2.LINE_AA), np.uint8)


def _peak_of_one(maps: np.ndarray) -> np.ndarray:
    peaks = maps.max((-2, -1), keepdims=True)
    return np.asarray(maps / np.where(peaks > 0, peaks, 1))
