"""Labels that a model which never learned from them finds hard to believe."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.predictions import Predictions


def calibrated(predictions: Predictions) -> pd.DataFrame:
    """Return probabilities that compare across folds, with a row for each `path` and `label`."""
    index = pd.MultiIndex.from_frame(predictions.frames[["path", "label"]])
    return pd.DataFrame(predictions.with_temperatures(), index, list(predictions.classes))[predictions.matched]


def doubtful_labels(opinions: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return `path`, `label`, `suggested` and `doubt`, most doubtful first, from the mean of `calibrated` tables.

    The doubt is the probability of any class but the label.
    """
    mean = pd.concat(opinions).fillna(0.0).groupby(level=[0, 1], sort=False).mean()
    frames, probabilities = mean.index.to_frame(index=False), mean.to_numpy()
    belief = probabilities[np.arange(len(mean)), mean.columns.get_indexer(frames["label"])]
    frames = frames.assign(suggested=mean.columns[probabilities.argmax(1)], doubt=1 - belief)
    return frames.iloc[np.argsort(belief, kind="stable")].reset_index(drop=True)
