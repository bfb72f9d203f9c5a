"""Frames that are too dark or too washed out to judge. A model calls them normal, lesion or not."""

import numpy as np

from wce_lightning.data.frames.images import Pixels

DARK, WASHED_OUT = "dark", "washed out"
_SIDE = 24  # samples a side
_DIM = 70  # of 255, for the brightest tenth of the view
_BURNT, _PALE = 230, 185  # for the middle and the lowest channel of half the view


def exposure(frames: Pixels) -> np.ndarray:
    """Return `DARK`, `WASHED_OUT` or "" for each of `[B, S, S, 3]`, from the circle that every capsule lights."""
    y, x = (np.mgrid[:_SIDE, :_SIDE] + 0.5) / _SIDE
    inside = np.hypot(y - 0.5, x - 0.5) < 0.44
    rows, columns = ((share[inside] * side).astype(int) for share, side in zip((y, x), frames.shape[1:3], strict=True))
    red, green, blue = np.moveaxis(frames[:, rows, columns].astype(np.int16), 2, 0)
    highest = np.maximum(np.maximum(red, green), blue)
    lowest = np.minimum(np.minimum(red, green), blue)
    middle = red + green + blue - highest - lowest
    is_dark = (highest >= _DIM).mean(1) < 0.1
    is_washed_out = ((middle >= _BURNT) | (lowest >= _PALE)).mean(1) > 0.5
    return np.select([is_dark, is_washed_out], [DARK, WASHED_OUT], "").astype(object)
