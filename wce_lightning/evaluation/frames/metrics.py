"""The scores of classes and labels, through torchmetrics. What is undefined is None, never 0.

A score that is added to `CLASS_SCORES` or `LABEL_SCORES` is logged in training, stored in `metrics.json`, spread over
folds and seeds, and shown in every table.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric, MetricCollection
from torchmetrics.classification import (
    MulticlassAccuracy,
    MulticlassCohenKappa,
    MulticlassF1Score,
    MulticlassMatthewsCorrCoef,
)
from torchmetrics.functional import classification as functional
from torchmetrics.utilities import dim_zero_cat

from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import PRESENT, UNKNOWN
from wce_lightning.text import slug

BY_CLASS = ("recall", "specificity", "precision", "f1", "auroc", "average_precision")


class ByClass(Metric):
    """One of `BY_CLASS` for each class, on the frames for which that class is known.

    Where torchmetrics' own classes give 0 for a class without frames, this gives NaN.
    """

    probabilities: list[Tensor]
    calls: list[Tensor]
    marks: list[Tensor]

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        for name in ("probabilities", "calls", "marks"):
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, preds: Tensor, calls: Tensor, marks: Tensor) -> None:
        """Add frames: their probabilities, the labels that were decided, and the true ones. Each is `[N, C]`."""
        self.probabilities.append(preds)
        self.calls.append(calls)
        self.marks.append(marks)

    def compute(self) -> Tensor:
        """Return the score of each class, `[C]`."""
        return self._each_class()

    def _each_class(self) -> Tensor:
        columns = (dim_zero_cat(state).T for state in (self.probabilities, self.calls, self.marks))
        return torch.tensor([_of_one_class(self.kind, *one) for one in zip(*columns, strict=True)], dtype=torch.float64)


class MacroMean(ByClass):
    """The mean of a score over the classes that some frame has. Sections, which are far easier, stay out of it."""

    def __init__(self, kind: str, classes: Classes) -> None:
        super().__init__(kind)
        self.count = classes.independent or len(classes)

    def compute(self) -> Tensor:
        """Return the mean."""
        present = (dim_zero_cat(self.marks) == PRESENT).any(0)
        return self._each_class()[: self.count][present[: self.count]].nanmean()


class SectionAccuracy(ByClass):
    """The share of the frames with a known section that were given that section."""

    def __init__(self, classes: Classes) -> None:
        super().__init__("recall")
        self.first = classes.independent

    def compute(self) -> Tensor:
        """Return the share."""
        located = dim_zero_cat(self.marks)[:, self.first :] == PRESENT
        return dim_zero_cat(self.calls)[:, self.first :][located].double().mean()


class MatthewsCorrelation(MulticlassMatthewsCorrCoef):
    """With one class on either side torchmetrics invents a correlation. This gives 0, as scikit-learn does."""

    def compute(self) -> Tensor:
        """Return the coefficient."""
        constant = any(self.confmat.sum(side).count_nonzero() == 1 for side in (0, 1))
        return torch.tensor(0.0) if constant else super().compute()


@dataclass(frozen=True)
class Score:
    """A score that sums up all classes: its title in tables, and what builds its metric."""

    title: str
    metric: Callable[[Classes], Metric]


CLASS_SCORES = {
    "accuracy": Score("Accuracy", lambda classes: MulticlassAccuracy(len(classes), average="micro")),
    "balanced_accuracy": Score("Balanced accuracy", partial(MacroMean, "recall")),
    "macro_f1": Score("Macro F1", lambda classes: MulticlassF1Score(len(classes), average="macro")),
    "kappa": Score("Cohen's kappa", lambda classes: MulticlassCohenKappa(len(classes))),
    "mcc": Score("MCC", lambda classes: MatthewsCorrelation(len(classes))),
    "macro_auroc": Score("Macro AUROC", partial(MacroMean, "auroc")),
}
LABEL_SCORES = {
    "mean_average_precision": Score("Mean average precision", partial(MacroMean, "average_precision")),
    "macro_auroc": Score("Macro AUROC", partial(MacroMean, "auroc")),
    "macro_f1": Score("Macro F1", partial(MacroMean, "f1")),
    "section_accuracy": Score("Section accuracy", SectionAccuracy),
}


def summary_scores(classes: Classes) -> dict[str, Score]:
    """Return the scores that sum up a model of these classes, by their keys."""
    return LABEL_SCORES if classes.several_labels else CLASS_SCORES


def metric_collection(classes: Classes, by_class: tuple[str, ...] = ("recall",)) -> MetricCollection:
    """Return the metrics of `summary_scores`, and those named in `by_class`, which give a value for each class."""
    metrics = {name: score.metric(classes) for name, score in summary_scores(classes).items()}
    metrics |= {kind: ByClass(kind) for kind in by_class}
    return MetricCollection(dict(metrics), compute_groups=False)


def computed(
    metrics: MetricCollection, classes: Classes, probabilities: np.ndarray, calls: np.ndarray, marks: np.ndarray
) -> dict[str, Any]:
    """Return each metric's value on these frames: a number, or a number for each class by its name.

    The arrays are `[N, C]`, and hold the frames of all devices. A metric's `update` may take any of `preds` (the
    probabilities), `target` (the number of each frame's class), `calls` and `marks`.
    """
    if not len(marks):
        return {str(name): dict.fromkeys(classes) if name in BY_CLASS else None for name in metrics}
    for metric in metrics.values():
        metric.distributed_available_fn = lambda: False  # or it would wait for the other devices, and gather again
    metrics.reset()
    truth = torch.tensor(marks)
    preds = torch.tensor(probabilities, dtype=torch.float64)
    metrics.update(preds=preds, target=truth.argmax(1), calls=torch.tensor(calls), marks=truth)
    values: dict[str, Any] = {}
    for name, value in metrics.compute().items():
        by_class = value.ndim or name in BY_CLASS  # torchmetrics squeezes the values of a single label
        values[name] = dict(zip(classes, map(defined, value.flatten()), strict=True)) if by_class else defined(value)
    return values


def metric_key(name: str) -> str:
    """Spell a class's name in letters, digits and `_`, which every logger takes as part of a key."""
    return re.sub("[%~-]", "_", slug(name).replace("-", "%2D"))


def defined(value: Any) -> float | None:
    """Return a number as a float, or None for NaN."""
    return None if math.isnan(value) else float(value)


def average_precision(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """Return the area under the precision-recall curve, which needs frames from both sides."""
    truth = torch.tensor(positive)
    return defined(_of_one_class("average_precision", torch.tensor(scores), truth, truth.long()))


def _of_one_class(kind: str, scores: Tensor, calls: Tensor, marks: Tensor) -> float:
    known = marks != UNKNOWN
    target = marks[known].long()
    if kind in ("auroc", "average_precision"):
        area = functional.binary_auroc if kind == "auroc" else functional.binary_average_precision
        has_both_sides = 0 < target.sum() < len(target)
        return float(area(scores[known].clamp(0, 1), target, validate_args=False)) if has_both_sides else math.nan
    if not len(target):
        return math.nan
    counts = functional.binary_stat_scores(calls[known].long(), target, validate_args=False)
    hits, false_calls, rejections, misses, _ = counts.double()
    right, wrong = {
        "recall": (hits, misses),
        "specificity": (rejections, false_calls),
        "precision": (hits, false_calls),
        "f1": (2 * hits, false_calls + misses),
    }[kind]
    return float(right / (right + wrong))
