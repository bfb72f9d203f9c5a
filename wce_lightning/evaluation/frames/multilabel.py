"""Thresholds and scores for several labels a frame. What is undefined is None, never 0.

`marks` and `probabilities` are `[N, C]`: `independent` labels, and then the sections, of which a frame has one.
A mark is 1 or 0, or negative where nobody judged the label. Such a frame does not count for that label.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.metrics import precision_recall_curve
from torchmetrics.functional import classification as tm

from wce_lightning.evaluation.frames.metrics import defined

LABEL_HEADLINE = ("mean_average_precision", "macro_auroc", "macro_f1", "section_accuracy")
BY_LABEL = ("average_precision", "auroc", "f1", "recall", "precision", "specificity")
DEFAULT_THRESHOLD = 0.5


def best_threshold(marks: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    """The threshold of one label with the highest F1, or None without frames of both kinds.

    `weights` says how many frames each stands for. It lies halfway to the next lower score, to leave a margin.
    """
    known = marks >= 0
    if len(np.unique(marks[known])) < 2:
        return None
    precision, recall, cuts = precision_recall_curve(
        marks[known], probabilities[known].astype(float), sample_weight=None if weights is None else weights[known]
    )
    best = int((precision * recall / (precision + recall).clip(1e-12))[:-1].argmax())
    return float(cuts[best] + cuts[max(best - 1, 0)]) / 2


def called(probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """`[N, C]`: the labels at or above their threshold (`[L]`, or `[N, L]`), and the likeliest section."""
    independent = thresholds.shape[-1]
    result = np.zeros(probabilities.shape, bool)
    result[:, :independent] = probabilities[:, :independent] >= thresholds
    if independent < probabilities.shape[1]:
        result[np.arange(len(result)), independent + probabilities[:, independent:].argmax(1)] = True
    return result


def label_scores(
    marks: np.ndarray, probabilities: np.ndarray, calls: np.ndarray, classes: Sequence[str], independent: int
) -> dict[str, Any]:
    """The means are over the independent labels that some frame has. Sections, far easier, stay out of them."""
    each = [_one_label(marks[:, index], probabilities[:, index], calls[:, index]) for index in range(len(classes))]
    table = {name: torch.tensor([scores[name] for scores in each], dtype=torch.float64) for name in BY_LABEL}
    support = (marks == 1).sum(0)
    in_mean = torch.tensor((support > 0) & (np.arange(len(classes)) < independent))
    located = marks[:, independent:] == 1
    return {
        "frames": len(marks),
        "classes": list(classes),
        "independent": independent,
        "mean_average_precision": defined(table["average_precision"][in_mean].nanmean()),
        "macro_auroc": defined(table["auroc"][in_mean].nanmean()),
        "macro_f1": defined(table["f1"][in_mean].nanmean()),
        "section_accuracy": float(calls[:, independent:][located].mean()) if located.any() else None,
        **{name: dict(zip(classes, map(defined, values), strict=True)) for name, values in table.items()},
        "support": dict(zip(classes, support.tolist(), strict=True)),
        "unknown": dict(zip(classes, (marks < 0).sum(0).tolist(), strict=True)),
    }


def _one_label(marks: np.ndarray, probabilities: np.ndarray, calls: np.ndarray) -> dict[str, float]:
    known = marks >= 0
    result = dict.fromkeys(BY_LABEL, math.nan)
    if not known.any():
        return result
    target, guess = (torch.tensor(values[known], dtype=torch.long) for values in (marks, calls))
    scores = torch.tensor(probabilities[known], dtype=torch.float64)
    hits, false_calls, rejections, misses, support = tm.binary_stat_scores(guess, target).double()
    if 0 < support < len(target):
        result["average_precision"] = float(tm.binary_average_precision(scores, target))
        result["auroc"] = float(tm.binary_auroc(scores, target))
    if support + false_calls:
        result["f1"] = float(tm.binary_f1_score(guess, target))
    ratios = {"recall": (hits, misses), "precision": (hits, false_calls), "specificity": (rejections, false_calls)}
    return result | {name: float(right / (right + wrong)) for name, (right, wrong) in ratios.items()}
