"""How a hospital's usual frames vary, and the linear detectors that stand out against that.

With the usual frames' mean `m` and covariance `S`, the detector of a direction `d` has the weights `w = S^-1 d`, and
scores an embedding `f` as `w'(f - m) / sqrt(w' S w)`. This is the matched filter: it ignores what varies among usual
frames anyway, such as light, folds and debris. Adapting, enrolling and searching differ only in their directions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import scipy.linalg

SHRINKAGE = 2.0  # times each variance is added to it, since a few studies cannot show how all features go together
COUNTER_WEIGHT = 0.2  # of counter-examples in the covariance, beside the usual frames' 1
_MOST_FOLDS = 10
_MOST_STORED = 4000  # frames


@dataclass(frozen=True)
class Detectors:
    """`K` linear scores of an embedding."""

    weights: np.ndarray  # [K, D]
    offsets: np.ndarray  # [K]

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """Turn embeddings `[N, D]` of length 1 into scores `[N, K]`."""
        return np.asarray(embeddings @ self.weights.T + self.offsets)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.weights[rows], self.offsets[rows])

    def scaled(self, factor: float, shift: float) -> Self:
        """Return the detectors whose scores are `factor` times these, plus `shift`."""
        return type(self)(np.float32(factor) * self.weights, np.float32(factor) * self.offsets + np.float32(shift))


@dataclass(frozen=True)
class Background:
    """A sample of usual frames, in which each study weighs the same."""

    embeddings: np.ndarray  # [N, D], of length 1
    studies: np.ndarray  # [N], numbers that name nobody

    @classmethod
    def of(cls, embeddings: np.ndarray, studies: np.ndarray) -> Self:
        """Take frames with the names of their studies."""
        return cls(embeddings, pd.factorize(studies)[0])

    def __len__(self) -> int:
        return len(self.studies)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.embeddings[rows], self.studies[rows])

    def stored(self) -> Self:
        """Return a sample that is small enough for a checkpoint."""
        each = max(1, _MOST_STORED // len(np.unique(self.studies)))
        by_study = pd.Series(self.studies).groupby(self.studies)
        steps = np.ceil(by_study.transform("size").to_numpy() / each)
        sample = self[by_study.cumcount().to_numpy() % steps == 0]
        return type(self)(sample.embeddings.astype(np.float16), sample.studies)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each frame's weight. They sum to 1."""
        return study_shares(self.studies)

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean embedding."""
        return np.asarray(self.shares @ self.embeddings)

    def detectors(self, directions: np.ndarray, counter_examples: np.ndarray | None = None) -> Detectors:
        """Return a detector for each of `directions` `[K, D]`, whose scores count the usual frames' deviations.

        `counter_examples` `[M, D]` are taken for further ways in which usual frames vary, so they score low.
        """
        covariance = self._covariance
        variances = covariance.diagonal()
        to_invert = covariance + np.diag(SHRINKAGE * (variances + 0.01 * variances.mean()) + 1e-12)
        if counter_examples is not None and len(counter_examples):
            away = counter_examples - self.mean
            to_invert += COUNTER_WEIGHT * away.T @ away / len(away)
        weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(to_invert), directions.T).T
        spreads = np.sqrt(((weights @ covariance) * weights).sum(1).clip(0))
        weights /= np.where(spreads > 0, spreads, 1)[:, None]
        return Detectors(weights.astype(np.float32), -(weights @ self.mean).astype(np.float32))

    @cached_property
    def _covariance(self) -> np.ndarray:
        centred = (self.embeddings - self.mean) * np.sqrt(self.shares)[:, None]
        return np.asarray(centred.T @ centred)


def study_shares(studies: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1, and to the same for each study."""
    _, codes, sizes = np.unique(studies, return_inverse=True, return_counts=True)
    return np.asarray(1 / (sizes[codes] * len(sizes)))


def folds_of(studies: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the studies to leave out in turn: one at a time, or a tenth of them if there are many."""
    names = pd.unique(studies)
    count = min(len(names), _MOST_FOLDS)
    return (names[fold::count] for fold in range(count))


def passed_by(share: float, scores: np.ndarray, weights: np.ndarray) -> float:
    """Return the lowest threshold that at most `share` of the frames reach. It lies halfway between two scores."""
    order = np.argsort(-scores)
    falling = scores[order].astype(np.float64)
    allowed = int(np.searchsorted(np.cumsum(weights[order]), share * weights.sum() * (1 + 1e-9), side="right"))
    highest_cleared = falling[min(allowed, len(falling) - 1)]
    flagged = falling[falling > highest_cleared]
    return float((flagged[-1] + highest_cleared) / 2 if len(flagged) else np.nextafter(highest_cleared, np.inf))
