"""The table of predictions for several labels a frame, and from it the content of `metrics.json`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from wce_lightning.evaluation.frames.multilabel import called, label_scores
from wce_lightning.evaluation.intervals import Interval, resampled_groups, share_interval, wilson_ends

Thresholds = Mapping[str, Mapping[str, float]]  # by fold, then by label
_MOST_STEPS = 500  # of a resampled precision-recall curve, which is exact up to this many positive frames


def label_arrays(
    predictions: pd.DataFrame, classes: Sequence[str], thresholds: Thresholds
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Marks, probabilities, and what each frame's own fold calls present. Each is `[N, C]`."""
    marks = predictions[[f"true_{name}" for name in classes]].astype(np.int8).to_numpy()
    probabilities = predictions[[f"p_{name}" for name in classes]].to_numpy(float)
    calls = np.zeros(marks.shape, bool)
    for fold, by_label in thresholds.items():
        rows = (predictions["fold"] == fold).to_numpy()
        calls[rows] = called(probabilities[rows], np.array([by_label[name] for name in classes[: len(by_label)]]))
    return marks, probabilities, calls


def worst_errors(predictions: pd.DataFrame) -> np.ndarray | None:
    """For each frame, how far the probability of its worst miscalled label is off, or 0. None for single labels."""
    if not (names := [column.removeprefix("true_") for column in predictions if column.startswith("true_")]):
        return None
    marks, probabilities, _ = label_arrays(predictions, names, {})
    kinds, lists = pd.factorize(predictions["predicted"])
    calls = np.array([[f";{name};" in f";{said};" for name in names] for said in lists])[kinds]
    return np.asarray(np.where((marks >= 0) & (marks != calls), np.abs(probabilities - marks), 0).max(1))


def summarise_labels(predictions: pd.DataFrame, classes: Sequence[str], thresholds: Thresholds) -> dict[str, Any]:
    """`thresholds` has those that each fold fitted on its validation frames."""
    marks, probabilities, calls = label_arrays(predictions, classes, thresholds)
    independent = len(next(iter(thresholds.values())))
    codes = pd.factorize(predictions["group"], sort=True)[0]
    scores = label_scores(marks, probabilities, calls, classes, independent)
    drawn = resampled_scores(marks, probabilities, calls, codes, independent, resampled_groups(codes.max() + 1, 0).T)

    def interval(score: float | None, values: np.ndarray, columns: slice) -> Interval:
        """It rests on the groups that have these labels."""
        rows, labels = np.nonzero(marks[:, columns] == 1)
        if score is None or len(np.unique(codes[rows])) < 2:
            return None
        return wilson_ends(score, float(np.nanvar(values)), calls[:, columns][rows, labels], codes[rows])

    rows, sections = np.nonzero(marks[:, independent:] == 1)
    by_label = zip(classes, drawn.pop("average_precision").T, strict=True)
    return {
        **scores,
        "groups": int(codes.max()) + 1,
        "thresholds": {fold: dict(chosen) for fold, chosen in thresholds.items()},
        "intervals": {
            **{name: interval(scores[name], values, slice(independent)) for name, values in drawn.items()},
            "section_accuracy": share_interval(calls[rows, independent + sections], codes[rows]),
            "average_precision": {
                name: interval(scores["average_precision"][name], values, slice(index, index + 1))
                for index, (name, values) in enumerate(by_label)
            },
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
    """Scores `[R]`, or `[R, C]` by label, of the data with each group as often as `draws` `[groups, R]` says."""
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
