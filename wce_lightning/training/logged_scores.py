"""The scores that a task logs for its validation or test frames."""

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.detection import detection_scores
from wce_lightning.evaluation.frames.metrics import computed, metric_key
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.training.assessed_task import AssessedTask


def logged_scores(
    task: AssessedTask, labels: np.ndarray, probabilities: np.ndarray, at_threshold: bool
) -> dict[str, float]:
    """Return the task's metrics and its lesion AUROC, and if asked the two rates at its lesion threshold.

    A metric with a value for each class gives keys such as `recall_ulcer`. What is undefined is left out.
    """
    classes, marks = task.classes, as_marks(labels, len(task.classes))
    frames = pd.DataFrame({"label": "", "fold": "", "group": ""}, index=range(len(marks)))
    predictions = Predictions(classes, frames, probabilities, marks, task.calibration, other_roles={"": "normal"})

    values: dict[str, float | None] = {}
    for name, value in computed(task.metrics(), classes, probabilities, predictions.decision.labels, marks).items():
        if isinstance(value, dict):
            values |= {f"{name}_{metric_key(its_class)}": one for its_class, one in value.items()}
        else:
            values[name] = value
    lesions, _ = detection_scores(predictions)
    values["lesion_auroc"] = lesions["lesion_auroc"]
    if at_threshold and lesions["operating_point"]:
        values |= {f"lesion_{rate}": lesions["operating_point"][rate] for rate in ("sensitivity", "specificity")}
    return {name: value for name, value in values.items() if value is not None}


def as_marks(labels: np.ndarray, classes: int) -> np.ndarray:
    """Turn a batch's labels, which are class numbers `[N]` or already marks, into marks `[N, classes]`."""
    return (labels if labels.ndim > 1 else labels[:, None] == np.arange(classes)).astype(np.int8)
