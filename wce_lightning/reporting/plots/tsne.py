"""Two-dimensional t-SNE maps of a model's outputs and of raw pixels, as in the DSCL paper's Figure 2."""

import numpy as np
from sklearn.manifold import TSNE

from wce_lightning.evaluation.frames.summary import as_arrays, centred_logits
from wce_lightning.reporting.run.results import Results
from wce_lightning.reporting.run.samples import read_samples, sample

_POINTS = 1000
Map = tuple[np.ndarray, np.ndarray]  # points [N, 2] and their class names


def model_map(results: Results) -> Map:
    rows = sample(results.predictions, _POINTS)
    return _tsne(centred_logits(as_arrays(rows, results.metrics["classes"])[2])), rows["label"].to_numpy()


def pixel_map(results: Results) -> Map | None:
    pixels = read_samples(results.runs, "small")
    rows = sample(results.predictions[results.predictions["path"].isin(pixels)], _POINTS)
    if rows.empty:
        return None
    return _tsne(np.array([pixels[path].ravel() / 255 for path in rows["path"]])), rows["label"].to_numpy()


def _tsne(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) < 4:  # too few for neighbourhoods
        return vectors[:, :2]
    # A random start, since the default one divides by zero for a model that gives all frames one answer.
    tsne = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), init="random", max_iter=500, random_state=0)
    return np.asarray(tsne.fit_transform(vectors))
