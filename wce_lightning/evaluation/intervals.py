"""Uncertainty that respects groups: frames of one patient rise and fall together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import csr_array

RESAMPLES = 2000
Interval = list[float] | None


def score_intervals(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, classes: Sequence[str], seed: int = 0
) -> dict:
    """95% intervals of the headline scores, and of `recall` by class. One group gives None."""
    codes = pd.factorize(groups, sort=True)[0]
    drawn = _resampled_scores(labels, predicted, codes, len(classes), seed)
    recall = drawn.pop("recall")
    by_class = {name: _interval(recall[:, index], codes[labels == index]) for index, name in enumerate(classes)}
    return {**{name: _interval(values, codes) for name, values in drawn.items()}, "recall": by_class}


def paired_difference(
    labels: np.ndarray, first: np.ndarray, second: np.ndarray, groups: np.ndarray, seed: int = 0
) -> dict[str, dict]:
    """`second` minus `first` in accuracy and balanced accuracy, with a 95% interval and a p-value.

    The p-value is that of a two-sided permutation test which swaps the two runs group by group.
    """
    codes = pd.factorize(groups, sort=True)[0]
    count = int(max(labels.max(), first.max(), second.max())) + 1
    before, after = (_resampled_scores(labels, predicted, codes, count, seed) for predicted in (first, second))
    gain = (second == labels).astype(float) - (first == labels)
    sizes = np.bincount(labels)
    weights = {"accuracy": 1 / len(labels), "balanced_accuracy": 1 / (sizes[labels] * np.count_nonzero(sizes))}
    result = {}
    for name, weight in weights.items():
        by_group = np.bincount(codes, gain * weight)
        rng = np.random.default_rng(seed)
        swapped = np.array([rng.choice((-1, 1), len(by_group)) @ by_group for _ in range(5 * RESAMPLES)])
        as_large = (np.abs(swapped) >= abs(by_group.sum()) - 1e-12).sum()
        result[name] = {
            "difference": float(by_group.sum()),
            "interval": _interval(after[name] - before[name], codes),
            "p": float((as_large + 1) / (len(swapped) + 1)),
        }
    return result


def _resampled_scores(
    labels: np.ndarray, predicted: np.ndarray, codes: np.ndarray, classes: int, seed: int
) -> dict[str, np.ndarray]:
    """Scores of the data with its groups drawn with replacement. All follow from three counts for each class."""
    rng, groups = np.random.default_rng(seed), codes.max() + 1
    kinds = ((labels == predicted, labels), (np.ones(len(labels)), labels), (np.ones(len(labels)), predicted))
    tables = [csr_array((values.astype(float), (column, codes)), shape=(classes, groups)) for values, column in kinds]
    draws = (np.bincount(rng.integers(groups, size=groups), minlength=groups) for _ in range(RESAMPLES))
    hits, true, called = np.array([[table @ draw for table in tables] for draw in draws]).transpose(1, 0, 2)
    total = true.sum(1)
    chance = (true * called).sum(1)
    excess = hits.sum(1) * total - chance
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt((total**2 - (true**2).sum(1)) * (total**2 - (called**2).sum(1)))
        return {
            "accuracy": hits.sum(1) / total,
            "balanced_accuracy": np.nanmean(hits / true, 1),
            "macro_f1": np.nanmean(2 * hits / (true + called), 1),
            "kappa": excess / (total**2 - chance),
            "mcc": np.where(spread > 0, excess / spread, 0),
            "recall": hits / true,
        }


def _interval(values: np.ndarray, codes: np.ndarray) -> Interval:
    """Plain percentiles are too narrow with few groups, so they are widened by Student's t.

    Groups of unequal size count as fewer, by Kish's effective number.
    """
    sizes, values = np.bincount(codes), values[np.isfinite(values)]
    if np.count_nonzero(sizes) < 2 or not len(values):
        return None
    groups = max(2, sizes.sum() ** 2 / (sizes**2).sum())
    tail = stats.norm.cdf(np.sqrt(groups / (groups - 1)) * stats.t.ppf(0.025, groups - 1))
    return [float(end) for end in np.quantile(values, [tail, 1 - tail])]
