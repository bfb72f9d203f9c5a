"""Classification scores through torchmetrics. What is undefined is None, never 0."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torchmetrics.functional import classification as tm

from wce_lightning.classes import Classes

HEADLINE = ("accuracy", "balanced_accuracy", "macro_f1", "kappa", "mcc")
BY_CLASS = ("recall", "specificity", "precision", "f1", "auroc")


def defined(value: Any) -> float | None:
    return None if math.isnan(value) else float(value)


def classification_scores(
    labels: np.ndarray,
    probabilities: np.ndarray,
    classes: Sequence[str],
    predicted: np.ndarray | None = None,
    roles: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Scores of `probabilities` `[N, C]` against `labels` `[N]`, which index `classes`."""
    count = len(classes)
    target, scores = torch.tensor(labels), torch.tensor(probabilities, dtype=torch.float64)
    guess = scores.argmax(1) if predicted is None else torch.tensor(predicted)
    confusion = tm.multiclass_confusion_matrix(guess, target, count)
    hits, false_calls, rejections, misses, support = (
        tm.multiclass_stat_scores(guess, target, count, average=None).double().T
    )
    by_class = {  # 0 / 0 gives NaN here, where torchmetrics' own ratios give 0
        "recall": hits / support,
        "specificity": rejections / (rejections + false_calls),
        "precision": hits / (hits + false_calls),
        "f1": 2 * hits / (2 * hits + false_calls + misses),
        "auroc": torch.tensor([_auroc(scores[:, index], target == index) for index in range(count)]),
    }
    # With one class on either side torchmetrics invents a correlation, and scikit-learn gives 0.
    constant = len(guess.unique()) == 1 or len(target.unique()) == 1
    result: dict[str, Any] = {
        "frames": len(target),
        "classes": list(classes),
        "accuracy": float(hits.sum() / len(target)),
        "balanced_accuracy": defined(by_class["recall"].nanmean()),
        "macro_f1": defined(by_class["f1"].nanmean()),
        "kappa": defined(tm.multiclass_cohen_kappa(guess, target, count)),
        "mcc": 0.0 if constant else defined(tm.multiclass_matthews_corrcoef(guess, target, count)),
        "macro_auroc": defined(by_class["auroc"].nanmean()),
        "lesion_or_normal": _lesion_or_normal(guess, target, Classes.of(classes, roles)),
    }
    for name, values in by_class.items():
        result[name] = dict(zip(classes, map(defined, values), strict=True))
    result["support"] = dict(zip(classes, support.int().tolist(), strict=True))
    result["confusion"] = confusion.tolist()
    return result


def average_precision(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The area under the precision-recall curve, which needs frames from both sides."""
    if positive.all() or not positive.any():
        return None
    return float(tm.binary_average_precision(torch.tensor(scores).clamp(0, 1), torch.tensor(positive).long()))


def _auroc(scores: torch.Tensor, positive: torch.Tensor) -> float:
    if positive.all() or not positive.any():
        return math.nan
    return float(tm.binary_auroc(scores, positive))


def _lesion_or_normal(guess: torch.Tensor, target: torch.Tensor, classes: Classes) -> float | None:
    """How often the most probable class is on the right side. It needs frames from both sides."""
    lesion = torch.tensor(classes.having("lesion"))
    if lesion[target].all() or not lesion[target].any():
        return None
    return float((lesion[guess] == lesion[target]).double().mean())
