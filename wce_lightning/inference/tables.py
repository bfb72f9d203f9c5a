"""The table that `wce predict` writes and `Model.predict` returns."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.prediction_table import prediction_table, probability_columns
from wce_lightning.inference.predictor import Outputs, Predictor

_COLUMNS = ["path", "label", "predicted", "fold", "nearest", "distance"]
_OPTIONAL_COLUMNS = {"strangeness", "disagreement", "lesion_score", "flagged", "heatmap"}


def output_table(frames: pd.DataFrame, outputs: Outputs, predictor: Predictor) -> pd.DataFrame:
    """Return a row for each of `frames`, which have a `path` and a `label`."""
    about = frames[["path", "label"]].assign(
        fold="",
        nearest=np.array([*predictor.examples, ""])[outputs.nearest],
        distance=outputs.distance,
        **{name: values for name, values in outputs.named().items() if name in _OPTIONAL_COLUMNS},
    )
    return prediction_table(about, predictor.classes, outputs.probabilities, predictor.decide(outputs.probabilities))


def is_output_table(file: Path) -> bool:
    """Tell whether `wce predict` wrote this file. `wce test` writes other columns, as does a person who adds notes."""
    with suppress(ValueError):
        header = pd.read_csv(file, nrows=0).columns
        names = list(header.drop(probability_columns(header)))
        return names[: len(_COLUMNS)] == _COLUMNS and set(names[len(_COLUMNS) :]) <= _OPTIONAL_COLUMNS
    return False
