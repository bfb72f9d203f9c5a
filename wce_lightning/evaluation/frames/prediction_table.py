"""The columns in which every command writes a model's answers. It needs no torch."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from wce_lightning.calibration import Decision
from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import names_where

_PROBABILITY = "p_"


def probability_column(name: str) -> str:
    """Return the name of the column with a class's probability."""
    return _PROBABILITY + name


def probability_columns(header: Iterable[str]) -> list[str]:
    """Return those columns of a table that hold probabilities."""
    return [column for column in header if column.startswith(_PROBABILITY)]


def predicted_names(classes: Classes, labels: np.ndarray) -> np.ndarray:
    """Turn decided labels `[N, C]` into each frame's class, or its labels joined by `;`."""
    return np.array([";".join(names) for names in names_where(labels, classes.names)], object)


def prediction_table(
    about: pd.DataFrame, classes: Classes, probabilities: np.ndarray, decision: Decision
) -> pd.DataFrame:
    """Return the columns of `about`, which start with `path` and `label`, with the answers for each frame."""
    table = about.reset_index(drop=True)
    table.insert(2, "predicted", predicted_names(classes, decision.labels))
    if classes.tells_lesions:
        table = table.assign(lesion_score=decision.lesion_score, flagged=decision.flagged)
    return table.join(pd.DataFrame(probabilities.astype(float), columns=[probability_column(name) for name in classes]))
