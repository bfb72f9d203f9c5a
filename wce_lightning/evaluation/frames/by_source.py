"""The scores of each source, where the frames have several."""

from typing import Any

import pandas as pd

from wce_lightning.evaluation.frames.detection import lesion_scores
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.names import natural_key


def source_scores(predictions: Predictions) -> dict[str, dict[str, Any]]:
    """Return each source's counts and scores by its name, or nothing for data of one source.

    Every frame keeps the flag that it has among all frames.
    """
    frames = predictions.frames
    if "source" not in frames:
        return {}
    found = {}
    for name in sorted(frames["source"].unique(), key=natural_key):
        own: pd.Series = frames["source"] == name
        lesions = predictions.lesions[own[predictions.lesions.index]]
        right = predictions.right[own.to_numpy() & predictions.matched]
        unit = predictions.source_units.get(name, predictions.unit)
        scores, intervals = lesion_scores(lesions if predictions.classes.tells_lesions else lesions[:0], unit)
        found[name] = {
            "frames": int(own.sum()),
            "groups": int(frames["group"][own].nunique()),
            "lesions": int(lesions["lesion"].sum()),
            "unit": unit,
            "accuracy": float(right.mean()) if len(right) else None,
            **scores,
            "intervals": intervals,
        }
    return found
