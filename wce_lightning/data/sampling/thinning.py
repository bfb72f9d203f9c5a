"""Samples of a large set of studies that keep rare findings and thin near-identical neighbours."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from wce_lightning.data.sampling.batches import TrainingBatches
from wce_lightning.data.sampling.weights import SourceSides


@dataclass(frozen=True)
class Thinning:
    """Weights by which to sample frames, so that long runs of similar neighbours do not crowd out the rest."""

    order: np.ndarray  # [N], the rows as they were recorded
    weights: np.ndarray  # [N], in that order

    @classmethod
    def of(cls, frames: pd.DataFrame, balance: float) -> "Thinning":
        """Weigh the frames so that a run of n neighbours with the same labels counts as sqrt(n) single frames.

        The column `stratum` numbers each frame's rarest label. With a `balance` of 1 all strata weigh the same, and
        with 0 they keep their weights.
        """
        video = pd.factorize(frames["video"])[0]
        label = pd.factorize(frames["label"])[0]
        position = frames["frame"].to_numpy()
        order = np.lexsort((position, video))

        has_place = (frames["video"] != "").to_numpy() & (position >= 0)
        new_video = np.diff(video[order], prepend=-1) != 0
        new_label = np.diff(label[order], prepend=-1) != 0
        run = (new_video | new_label | ~has_place[order]).cumsum()
        weights = np.bincount(run)[run] ** -0.5

        strata = frames["stratum"].to_numpy()[order]
        stratum_weights = np.bincount(strata, weights)
        return cls(order, weights / stratum_weights[strata] ** balance)

    def evened(self, by_source: SourceSides) -> "Thinning":
        """Return weights under which all sources have the same share of lesions."""
        by_row = np.empty(len(self.order))
        by_row[self.order] = self.weights
        return Thinning(self.order, by_source.evened(by_row)[self.order])

    def chances(self, count: int) -> np.ndarray:
        """Return each frame's chance to be in a sample of `count` frames, in `order`.

        The chances follow the weights, but stop at 1, since no frame is drawn twice.
        """
        if count >= len(self.weights):
            return np.ones(len(self.weights))
        levels, sizes = np.unique(self.weights, return_counts=True)

        def surplus(scale: float) -> float:
            return float((scale * levels).clip(max=1) @ sizes - count)

        scale = brentq(surplus, 0, 1 / levels[0], xtol=1e-12)
        return np.asarray((scale * self.weights).clip(max=1))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of a sample of `count` frames, and how many frames each of them stands for.

        Within a run, the rows are evenly spaced from a random start.
        """
        chances = self.chances(count)
        points = rng.random() + np.arange(min(count, len(chances)))
        places = np.searchsorted(chances.cumsum(), points, "right").clip(max=len(chances) - 1)
        return self.order[places], 1 / chances[places]


@dataclass
class ThinnedBatches(TrainingBatches):
    """Training batches that draw a new thinned sample for each epoch, if an epoch is shorter than the data."""

    thinning: Thinning = field(kw_only=True)

    def _order(self, rng: np.random.Generator, batches: int, width: int) -> np.ndarray:
        if self.frames_per_class or not self.most_frames or self.most_frames >= len(self.rows):
            return super()._order(rng, batches, width)
        count = batches * width
        sample, _ = self.thinning.draw(count, rng)
        return np.resize(rng.permutation(sample), count)
