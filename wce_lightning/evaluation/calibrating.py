"""Choosing a model's temperature and thresholds, from predictions for frames that it did not learn from."""

import numpy as np
from sklearn.metrics import precision_recall_curve

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import PRESENT, UNKNOWN
from wce_lightning.evaluation.frames.reliability import fit_temperature
from wce_lightning.operating_point import OperatingCurve

OUT_OF_FOLD = "out-of-fold predictions"
VALIDATION = "validation frames"


def fit_calibration(
    classes: Classes,
    marks: np.ndarray,
    probabilities: np.ndarray,
    groups: np.ndarray,
    source: str,
    weights: np.ndarray | None = None,
) -> Calibration:
    """Fit all of a calibration but its reject distance. A label that these frames cannot judge gets no threshold.

    Args:
        marks: The true labels, `[N, C]`.
        groups: The patient or video of each frame.
        source: Names these frames in messages.
        weights: How many frames each one stands for, if they are a sample.
    """
    curve = fit_curve(classes, marks, probabilities, groups, source)
    if not classes.several_labels:
        return Calibration(fit_temperature(marks.argmax(1), probabilities), curve)
    best = {
        name: best_threshold(marks[:, column], probabilities[:, column], weights)
        for column, name in enumerate(classes[: classes.independent])
    }
    return Calibration(1.0, curve, {name: value for name, value in best.items() if value is not None})


def fit_curve(
    classes: Classes, marks: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, source: str
) -> OperatingCurve | None:
    """Fit the curve that sets the lesion threshold, or return None if no frame is a lesion."""
    if not classes.tells_lesions:
        return None
    is_lesion = (marks[:, classes.having("lesion")] == PRESENT).any(1)
    return OperatingCurve.fit(classes.lesion_score(probabilities), is_lesion, groups, source)


def best_threshold(marks: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    """Return the threshold of one label with the highest F1, or None without frames of both kinds.

    It lies halfway to the next lower probability, to leave a margin.
    """
    known = marks != UNKNOWN
    if len(np.unique(marks[known])) < 2:
        return None
    precision, recall, cuts = precision_recall_curve(
        marks[known], probabilities[known].astype(float), sample_weight=None if weights is None else weights[known]
    )
    best = int((precision * recall / (precision + recall).clip(1e-12))[:-1].argmax())
    return float(cuts[best] + cuts[max(best - 1, 0)]) / 2
