"""Two-dimensional t-SNE maps of a model's outputs and of raw pixels, as in the DSCL paper's Figure 2."""

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE

from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.evaluation.frames.results import Results
from wce_lightning.evaluation.frames.similarity import centred_logits
from wce_lightning.reporting.run.samples import read_samples, sample

_POINTS = 1000
Map = tuple[np.ndarray, np.ndarray]  # points [N, 2] and their class names


def model_map(results: Results) -> Map | None:
    """Return the map of the model's logits, or None where no frame has exactly one of its classes."""
    rows = sample(_with_one_class(results.predictions), _POINTS)
    if rows.empty:
        return None
    return _tsne(centred_logits(results.predictions.probabilities[rows.index])), rows["label"].to_numpy()


def pixel_map(results: Results) -> Map | None:
    """Return the map of the same frames' pixels, or None if their thumbnails were not kept."""
    pixels = read_samples(results.runs, "small")
    frames = _with_one_class(results.predictions)
    rows = sample(frames[frames["path"].isin(pixels)], _POINTS)
    if rows.empty:
        return None
    return _tsne(np.array([pixels[path].ravel() / 255 for path in rows["path"]])), rows["label"].to_numpy()


def _with_one_class(predictions: Predictions) -> pd.DataFrame:
    """A point has the colour of its class, so a model of several labels a frame gets no map."""
    return predictions.frames[predictions.matched & (not predictions.classes.several_labels)]


def _tsne(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) < 4:  # too few for neighbourhoods
        return vectors[:, :2]
    # A random start, since the default one divides by zero for a model that gives all frames one answer.
    tsne = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), init="random", max_iter=500, random_state=0)
    return np.asarray(tsne.fit_transform(vectors))
