"""Which frames each device sees, and in what order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

Draw = tuple[int, int, int]  # the frame's row, the epoch, and the place in that epoch


@dataclass
class TrainingBatches:
    """A batch sampler whose order depends only on the seed and the epoch.

    Every rank works out the same global batches and takes its slice of each, so all ranks have
    equally many batches, and two devices see together what one would with twice the batch.
    """

    rows: np.ndarray
    labels: np.ndarray  # of those rows
    batch_size: int
    epoch: Callable[[], int]  # asked at each pass, since a resumed run does not start from 0
    seed: int = 0
    balance: float = 0.0
    frames_per_class: int | None = None
    most_frames: int | None = None
    rank: int = 0
    world_size: int = 1
    weights: np.ndarray | None = None  # each row's share of the draws, which takes the place of `balance`

    @property
    def _per_rank(self) -> int:
        if self.frames_per_class:
            return self.batch_size
        return max(1, min(self.batch_size, len(self.rows) // self.world_size))

    def __len__(self) -> int:
        frames = min(len(self.rows), self.most_frames or len(self.rows))
        return max(1, frames // (self._per_rank * self.world_size))

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch = self.epoch()
        width = self._per_rank * self.world_size
        order = self.rows[self._order(np.random.default_rng((self.seed, epoch)), len(self), width)]
        for start in range(self.rank * self._per_rank, len(order), width):
            yield [(int(order[place]), epoch, place) for place in range(start, start + self._per_rank)]

    def _order(self, rng: np.random.Generator, batches: int, width: int) -> np.ndarray:
        if self.weights is not None and not self.frames_per_class:
            return _drawn_evenly(rng, self.weights, batches * width)
        if not self.balance and not self.frames_per_class:
            return np.resize(rng.permutation(len(self.rows)), batches * width)
        members = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        if self.frames_per_class:
            slots = ceil(width / self.frames_per_class)
            chosen = [np.resize(rng.permutation(len(members)), slots) for _ in range(batches)]
            classes = np.repeat(chosen, self.frames_per_class, axis=1)[:, :width].ravel()
        else:
            weights = np.array([len(rows) for rows in members], float) ** (1 - self.balance)
            classes = rng.choice(len(members), batches * width, p=weights / weights.sum())
        order = np.empty(len(classes), int)
        for label, rows in enumerate(members):
            # Cycling through a class repeats no frame before all its others have been drawn.
            order[classes == label] = np.resize(rng.permutation(rows), (classes == label).sum())
        return order


def _drawn_evenly(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """Draw `count` rows by systematic sampling, which gives each its expected number of draws, rounded up or down."""
    shuffled = rng.permutation(len(weights))
    ends = np.cumsum(weights[shuffled])
    points = (rng.random() + np.arange(count)) / count * ends[-1]
    return rng.permutation(shuffled[np.searchsorted(ends, points)])
