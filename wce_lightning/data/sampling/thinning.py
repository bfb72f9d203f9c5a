"""Samples of a large set of studies that keep rare findings and thin near-identical neighbours."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from wce_lightning.data.sampling.batches import TrainingBatches


@dataclass(frozen=True)
class Thinning:
    order: np.ndarray  # [N], the rows as they were recorded
    weights: np.ndarray  # [N], in that order

    @classmethod
    def of(cls, frames: pd.DataFrame, balance: float) -> "Thinning":
        """A run of n neighbours with the same labels weighs as much as sqrt(n) single frames.

        `stratum` numbers each frame's rarest label. With a `balance` of 1, all strata weigh the same.
        """
        video, label = (pd.factorize(frames[name])[0] for name in ("video", "label"))
        position = frames["frame"].to_numpy()
        order = np.lexsort((position, video))
        recorded = ((frames["video"] != "").to_numpy() & (position >= 0))[order]
        starts = (np.diff(video[order], prepend=-1) != 0) | (np.diff(label[order], prepend=-1) != 0) | ~recorded
        run = starts.cumsum()
        weights = np.bincount(run)[run] ** -0.5
        strata = frames["stratum"].to_numpy()[order]
        return cls(order, weights / np.bincount(strata, weights)[strata] ** balance)

    def chances(self, count: int) -> np.ndarray:
        """Each frame's chance to be among `count`, in `order`. None is drawn twice, so rare ones reach 1."""
        if count >= len(self.weights):
            return np.ones(len(self.weights))
        levels, sizes = np.unique(self.weights, return_counts=True)
        scale = brentq(lambda by: (by * levels).clip(max=1) @ sizes - count, 0, 1 / levels[0], xtol=1e-12)
        return np.asarray((scale * self.weights).clip(max=1))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and how many frames each stands for. They are evenly spaced along a run, from a random start."""
        chances = self.chances(count)
        places = np.searchsorted(chances.cumsum(), rng.random() + np.arange(min(count, len(chances))), "right")
        places = places.clip(max=len(chances) - 1)
        return self.order[places], 1 / chances[places]


@dataclass
class ThinnedBatches(TrainingBatches):
    """Where an epoch is shorter than the data, each draws a sample of its own."""

    thinning: Thinning = field(kw_only=True)

    def _order(self, rng: np.random.Generator, batches: int, width: int) -> np.ndarray:
        if self.frames_per_class or not self.most_frames or self.most_frames >= len(self.rows):
            return super()._order(rng, batches, width)
        return np.resize(rng.permutation(self.thinning.draw(batches * width, rng)[0]), batches * width)
