"""A model's outputs for a study. They are all that is needed to decide it, under any rule."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np
import pandas as pd


class Extent(TypedDict):
    """The fields of a `Span`."""

    start: int
    end: int
    start_time: float | None
    end_time: float | None


@dataclass(frozen=True)
class FrameScores:
    """A model's outputs for a study. A row is a distinct frame, and stands for its repeats too."""

    frames: pd.DataFrame  # `frame`, `time`, `repeat` and a folder's `path`, of every frame
    probabilities: np.ndarray  # [rows, classes]
    strangeness: np.ndarray  # [rows], NaN if the model cannot tell
    exposure: np.ndarray | None  # [rows], what is wrong with the light; None if that was not looked at
    embeddings: np.ndarray | None = None  # [rows, D] of length 1, in half precision and left on disk

    @cached_property
    def firsts(self) -> np.ndarray:
        """The position in `frames` of each row, and then the number of frames."""
        return np.append(np.flatnonzero(~self.frames["repeat"]), len(self.frames))

    @cached_property
    def numbers(self) -> np.ndarray:
        """The number of each frame. A file that could not be read leaves a gap."""
        return np.asarray(self.frames["frame"])

    @cached_property
    def distinct(self) -> np.ndarray:
        """The frame number of each row."""
        return np.asarray(self.numbers[self.firsts[:-1]])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Turn a value for each row into one for each frame."""
        return np.repeat(values, np.diff(self.firsts), axis=0)

    def time_of(self, row: int) -> float | None:
        """Return the player's time at a row, or None for a folder of images."""
        return self._time(self.firsts[row])

    def file_of(self, row: int) -> str | None:
        """Return the image file of a row, or None for a video."""
        return self.frames["path"].iloc[self.firsts[row]] if "path" in self.frames else None

    def extent(self, start: int, end: int) -> Extent:
        """Return the first and last frame, and their times, of the rows from `start` to before `end`."""
        first, last = self.firsts[start], self.firsts[end] - 1
        return Extent(
            start=int(self.numbers[first]),
            end=int(self.numbers[last]),
            start_time=self._time(first),
            end_time=self._time(last),
        )

    @cached_property
    def _times(self) -> np.ndarray:
        return np.asarray(self.frames["time"], float)

    def _time(self, position: int) -> float | None:
        return None if np.isnan(self._times[position]) else float(self._times[position])
