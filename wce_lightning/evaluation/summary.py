"""From the table of predictions to the content of `metrics.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.evaluation.calibration import calibration_error, log_probabilities, with_temperature
from wce_lightning.evaluation.intervals import score_intervals
from wce_lightning.evaluation.metrics import HEADLINE, classification_scores

PREDICTIONS, METRICS = "predictions.csv", "metrics.json"


def read_predictions(file: Path) -> pd.DataFrame:
    table = pd.read_csv(file, dtype=str, keep_default_na=False)
    return table.astype({name: float for name in table if name.startswith("p_")})


def as_arrays(predictions: pd.DataFrame, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """True and predicted class numbers, and the probabilities."""
    labels, predicted = (pd.Index(classes).get_indexer(predictions[name]) for name in ("label", "predicted"))
    return labels, predicted, predictions[[f"p_{name}" for name in classes]].to_numpy(float)


def summarise(predictions: pd.DataFrame, classes: Sequence[str], temperatures: Mapping[str, float]) -> dict[str, Any]:
    """`temperatures` has the one that each fold fitted on its validation frames."""
    labels, predicted, probabilities = as_arrays(predictions, classes)
    calibrated = with_temperature(probabilities, predictions["fold"].map(temperatures).to_numpy(float))
    return {
        **classification_scores(labels, probabilities, classes, predicted),
        "groups": int(predictions["group"].nunique()),
        "intervals": score_intervals(labels, predicted, predictions["group"].to_numpy(), classes),
        "calibration": {
            "error": calibration_error(labels, probabilities),
            "error_with_temperature": calibration_error(labels, calibrated),
            "temperatures": dict(temperatures),
        },
        "similarity": class_similarity(centred_logits(probabilities), labels),
    }


def over_folds(folds: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Mean and sample deviation of each headline score, over the folds in which it is defined."""
    result = {}
    for name in HEADLINE:
        values = [fold[name] for fold in folds if fold[name] is not None]
        result[name] = {
            "mean": float(np.mean(values)) if values else None,
            "deviation": float(np.std(values, ddof=1)) if len(values) > 1 else None,
            "values": [fold[name] for fold in folds],
        }
    return result


def centred_logits(probabilities: np.ndarray) -> np.ndarray:
    """The logits, but for the constant that a softmax forgets. Unlike features, they compare across folds."""
    logits = log_probabilities(probabilities)
    return logits - logits.mean(1, keepdims=True)


def class_similarity(vectors: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """Mean cosine over pairs of frames of one class, and over pairs of two: the DSCL paper's Table 3."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    same_class = (pd.DataFrame(unit).groupby(labels).sum().to_numpy() ** 2).sum()
    same_pairs = (np.bincount(labels) ** 2).sum()
    sums = {
        "within": (same_class - (unit**2).sum(), same_pairs - len(unit)),
        "between": ((unit.sum(0) ** 2).sum() - same_class, len(unit) ** 2 - same_pairs),
    }
    return {name: float(total / pairs) if pairs else None for name, (total, pairs) in sums.items()}
