"""Frames that are too dark or too washed out to judge. A model calls them normal, lesion or not."""

import numpy as np

from wce_lightning.data.frames.images import Pixels

DARK, WASHED_OUT = "dark", "washed out"
_SIDE = 24  # samples a side
_DIM = 70  # of 255, for the brightest tenth of the view
_BURNT, _PALE = 230, 185  # for the middle and the lowest channel of half the view


def exposure(frames: Pixels) -> np.ndarray:
    """For each of `[B, S, S, 3]`: `DARK`, `WASHED_OUT` or "". It looks inside the circle that every capsule lights."""
    y, x = (np.mgrid[:_SIDE, :_SIDE] + 0.5) / _SIDE
    inside = np.hypot(y - 0.5, x - 0.5) < 0.44
    rows, columns = ((share[inside] * side).astype(int) for share, side in zip((y, x), frames.shape[1:3], strict=True))
    red, green, blue = np.moveaxis(frames[:, rows, columns].astype(np.int16), 2, 0)
    highest, lowest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    white = (red + green + blue - highest - lowest >= _BURNT) | (lowest >= _PALE)
    return np.select([(highest >= _DIM).mean(1) < 0.1, white.mean(1) > 0.5], [DARK, WASHED_OUT], "").astype(object)
