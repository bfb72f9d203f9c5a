"""95% intervals for the scores of several labels a frame, from bootstrap draws of whole groups."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import PRESENT
from wce_lightning.evaluation.intervals import Interval, resampled_groups, share_interval, wilson_ends

_MOST_STEPS = 500  # of a resampled precision-recall curve, which is exact up to this many positive frames


def label_intervals(
    classes: Classes,
    marks: np.ndarray,
    probabilities: np.ndarray,
    calls: np.ndarray,
    codes: np.ndarray,
    scores: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the intervals around `scores`, under the same keys. `codes` number the frames' groups."""
    independent = classes.independent
    drawn = resampled_scores(marks, probabilities, calls, codes, independent, resampled_groups(codes.max() + 1, 0).T)

    def interval(score: float | None, values: np.ndarray, columns: slice) -> Interval:
        """It rests on the groups that have these labels."""
        rows, labels = np.nonzero(marks[:, columns] == PRESENT)
        if score is None or len(np.unique(codes[rows])) < 2:
            return None
        return wilson_ends(score, float(np.nanvar(values)), calls[:, columns][rows, labels], codes[rows])

    rows, sections = np.nonzero(marks[:, independent:] == PRESENT)
    by_label = zip(classes, drawn.pop("average_precision").T, strict=True)
    return {
        **{name: interval(scores[name], values, slice(independent)) for name, values in drawn.items()},
        "section_accuracy": share_interval(calls[rows, independent + sections], codes[rows]),
        "average_precision": {
            name: interval(scores["average_precision"][name], values, slice(index, index + 1))
            for index, (name, values) in enumerate(by_label)
        },
    }


def resampled_scores(
    marks: np.ndarray,
    probabilities: np.ndarray,
    calls: np.ndarray,
    codes: np.ndarray,
    independent: int,
    draws: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return scores `[R]`, or `[R, C]` by label, with each group as often as `draws` `[groups, R]` says."""
    groups, resamples = draws.shape

    def counts(chosen: np.ndarray, bins: np.ndarray | None = None) -> np.ndarray:
        """`[bins, R]`: the chosen frames in each bin."""
        bins = np.zeros(len(chosen), int) if bins is None else bins
        table = csr_array((np.ones(chosen.sum()), (bins[chosen], codes[chosen])), (bins.max() + 1, groups))
        return np.asarray(table @ draws)

    precisions, f1, hits, support = (np.zeros((marks.shape[1], resamples)) for _ in range(4))
    with np.errstate(invalid="ignore"), warnings.catch_warnings(action="ignore"):  # a draw may lack a label
        for index, (mark, scores, call) in enumerate(zip(marks.T, probabilities.T, calls.T, strict=True)):
            positive, known = mark == 1, mark >= 0
            steps = np.unique(-scores[positive])
            steps = steps[np.unique(np.linspace(0, len(steps) - 1, min(len(steps), _MOST_STEPS)).round().astype(int))]
            bins = np.searchsorted(steps, -scores)
            found, shown = counts(positive, bins), counts(known, bins).cumsum(0)
            hits[index], support[index] = counts(positive & call)[0], found.sum(0)
            both = np.where((support[index] > 0) & (support[index] < shown[-1]), support[index], np.nan)
            precisions[index] = (found * found.cumsum(0) / shown.clip(1)).sum(0) / both
            f1[index] = 2 * hits[index] / (support[index] + counts(known & call)[0])
        return {
            "mean_average_precision": np.nanmean(precisions[:independent], 0),
            "macro_f1": np.nanmean(np.where(support > 0, f1, np.nan)[:independent], 0),
            "average_precision": precisions.T,
        }
