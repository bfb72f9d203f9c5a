"""The few pixels that a report needs, stored with the results so that it never reads the data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.labels.label_matrix import UNKNOWN
from wce_lightning.evaluation.frames.prediction_table import predicted_names
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import atomic
from wce_lightning.storage.run_folder import THUMBNAILS

MISTAKES = 12
_MAPPED = 1000  # frames for the t-SNE of raw pixels


def confident_mistakes(predictions: Predictions) -> pd.DataFrame:
    """Return the frames that the model was most wrong about, with `predicted` and its `confidence`.

    A frame of a class that the model lacks is wrong only on the wrong side of "lesion or not".
    """
    marks, probabilities, labels = predictions.marks, predictions.probabilities, predictions.decision.labels
    if predictions.classes.several_labels:
        wrong = ~predictions.right
        confidence = np.where((marks != UNKNOWN) & (marks != labels), np.abs(probabilities - marks), 0).max(1)
    else:
        wrong_side = predictions.lesions["lesion"] != predictions.lesions["called"]
        wrong = np.where(predictions.matched, ~predictions.right, wrong_side)
        confidence = probabilities.max(1)
    worst = predictions.frames.assign(confidence=confidence)[wrong].nlargest(MISTAKES, "confidence")
    return worst.assign(predicted=predicted_names(predictions.classes, labels[worst.index]))


def sample(frames: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return some rows, chosen by path alone, so that runs on the same frames choose the same."""
    order = pd.util.hash_pandas_object(frames["path"], index=False)
    return frames.loc[order.nsmallest(count).index.sort_values()]


def write_samples(folder: Path, predictions: Predictions, files: Sequence[str], predictor: Predictor) -> None:
    """Store small copies of a sample of the frames, and the worst mistakes with their heatmaps."""
    arrays, wrong = {}, confident_mistakes(predictions)
    for name, rows, size in (("small", sample(predictions.frames, _MAPPED), 16), ("wrong", wrong, 160)):
        shrink = replace(predictor.preprocessing, size=size)
        arrays[name] = np.array([shrink.load(files[row]) for row in rows.index], np.uint8)
        arrays[f"{name}_paths"] = np.array(rows["path"].tolist(), str)
    inputs = [predictor.preprocessing.load(files[row]) for row in wrong.index]
    if inputs and (heatmaps := predictor.heatmaps(np.stack(inputs))) is not None:
        arrays |= {"heat": heatmaps.astype(np.float16), "heat_paths": arrays["wrong_paths"]}
    with atomic(folder / THUMBNAILS) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_samples(folders: Sequence[Path], name: str) -> dict[str, np.ndarray]:
    """Return by path the `small` or `wrong` frames, or the latter's `heat`. The file may have been deleted."""
    found: dict[str, np.ndarray] = {}
    for folder in folders:
        if (folder / THUMBNAILS).exists():
            with np.load(folder / THUMBNAILS) as arrays:
                if name in arrays:
                    found |= zip(arrays[f"{name}_paths"].tolist(), arrays[name], strict=True)
    return found
