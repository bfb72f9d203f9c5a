"""Labels that a model which never learned from them finds hard to believe."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.reliability import with_temperature
from wce_lightning.evaluation.frames.summary import as_arrays


def calibrated(predictions: pd.DataFrame, classes: Sequence[str], temperatures: Mapping[str, float]) -> pd.DataFrame:
    """Probabilities that compare across folds: a column for each class, and a row for each `path` and `label`."""
    probabilities = as_arrays(predictions, classes)[2]
    scaled = with_temperature(probabilities, predictions["fold"].map(temperatures).to_numpy(float))
    return pd.DataFrame(scaled, pd.MultiIndex.from_frame(predictions[["path", "label"]]), list(classes))


def doubtful_labels(opinions: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """`path`, `label`, `suggested` and `doubt`, the most doubtful first, from the mean of `calibrated` tables.

    The doubt is the probability of any class but the label.
    """
    mean = pd.concat(opinions).fillna(0.0).groupby(level=[0, 1], sort=False).mean()
    frames, probabilities = mean.index.to_frame(index=False), mean.to_numpy()
    belief = probabilities[np.arange(len(mean)), mean.columns.get_indexer(frames["label"])]
    frames = frames.assign(suggested=mean.columns[probabilities.argmax(1)], doubt=1 - belief)
    return frames.iloc[np.argsort(belief, kind="stable")].reset_index(drop=True)
