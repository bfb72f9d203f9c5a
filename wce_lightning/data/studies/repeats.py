"""Telling an export's repeated frames from new ones, through the noise of a lossy codec."""

import cv2
import numpy as np

from wce_lightning.data.frames.images import Pixels

_CELL = 8  # pixels a side
_NOISE = 8  # of 255, in the mean colour of a cell


def cells_of(frame: Pixels) -> np.ndarray:
    """Return the mean colour of each 8 x 8 cell of a frame, `[H / 8, W / 8, 3]`."""
    rows, columns = (max(1, side // _CELL) for side in frame.shape[:2])
    return cv2.resize(frame[: rows * _CELL, : columns * _CELL], (columns, rows), interpolation=cv2.INTER_AREA)


class Repeats:
    """Tells which frames of a study, taken in order, repeat the one before.

    A frame is a repeat only if no cell has changed, so one small new lesion makes it distinct. It is compared with
    the last distinct frame, not with its neighbour, so that a slow drift adds up.
    """

    def __init__(self) -> None:
        self._cells: np.ndarray = np.zeros(0, np.uint8)

    def is_repeat(self, frame: Pixels) -> bool:
        """Return whether `frame` repeats the last distinct frame. If not, it takes that frame's place."""
        return self.has_same(cells_of(frame))

    def has_same(self, cells: np.ndarray) -> bool:
        """Do what `is_repeat` does, for a frame whose `cells_of` another thread has worked out."""
        if cells.shape == self._cells.shape and cv2.absdiff(cells, self._cells).max() <= _NOISE:
            return True
        self._cells = cells
        return False
