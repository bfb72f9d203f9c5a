"""The table that `wce predict` writes and `Model.predict` returns."""

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.prediction_table import prediction_table
from wce_lightning.inference.predictor import Outputs, Predictor

_OPTIONAL_COLUMNS = ("strangeness", "disagreement")


def output_table(frames: pd.DataFrame, outputs: Outputs, predictor: Predictor) -> pd.DataFrame:
    """Return a row for each of `frames`, which have a `path` and a `label`."""
    about = frames[["path", "label"]].assign(
        fold="",
        nearest=np.array([*predictor.examples, ""])[outputs.nearest],
        distance=outputs.distance,
        **{name: values for name, values in outputs.named().items() if name in _OPTIONAL_COLUMNS},
    )
    return prediction_table(about, predictor.classes, outputs.probabilities, predictor.decide(outputs.probabilities))
