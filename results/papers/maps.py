"""t-SNE maps of the test frames, as in the DSCL paper's Figure 2."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from wce_lightning.data.frames.lookalikes import thumbnails
from wce_lightning.evaluation.frames.similarity import centred_logits
from wce_lightning.reporting.plots.figures import maps_figure

_POINTS = 1000


def logits_figure(runs: dict[str, pd.DataFrame]) -> Figure:
    """Map the pixels of one test's frames, and then each run's logits for the same frames."""
    frames = next(iter(runs.values()))
    rows = _sample(len(frames))
    labels = frames["label"].to_numpy()[rows]
    vectors = {"Pixels": thumbnails(frames["file"].iloc[rows].tolist()).reshape(len(rows), -1) / 255}
    vectors |= {title: centred_logits(run.filter(regex="^p_").to_numpy()[rows]) for title, run in runs.items()}
    return maps_figure({title: (_tsne(points), labels) for title, points in vectors.items()}, sorted(set(labels)))


def embedding_map(frames: pd.DataFrame, embeddings: np.ndarray) -> pd.DataFrame:
    """Return the file name, the class and the place `x`, `y` of some of the frames."""
    rows = _sample(len(frames))
    places = pd.DataFrame(_tsne(embeddings[rows]).astype(float).round(2), columns=["x", "y"])
    names = [Path(path).name for path in frames["path"].iloc[rows]]
    return pd.DataFrame({"path": names, "label": frames["label"].to_numpy()[rows]}).join(places)


def embeddings_figure(maps: dict[str, pd.DataFrame]) -> Figure:
    """Draw each backbone's maps, of which there is one for each split."""
    panels = {
        f"{backbone}, split {split.replace('-', ' ')}": (rows[["x", "y"]].to_numpy(), rows["label"].to_numpy())
        for backbone, places in maps.items()
        for split, rows in places.groupby("split")
    }
    return maps_figure(panels, sorted({label for _, labels in panels.values() for label in labels}))


def _tsne(vectors: np.ndarray) -> np.ndarray:
    return TSNE(perplexity=min(30, len(vectors) / 4), init="random", random_state=0).fit_transform(vectors)


def _sample(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:_POINTS])
