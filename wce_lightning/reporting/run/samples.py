"""The few pixels that a report needs, stored with the results so that it never reads the data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.frames.images import read_image
from wce_lightning.data.labels.label_matrix import UNKNOWN
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.inference.predictor import Predictor
from wce_lightning.reporting.pages import ENLARGED
from wce_lightning.storage.files import atomic
from wce_lightning.storage.run_folder import THUMBNAILS

MISTAKES = 6  # of each kind
_MAPPED = 1000  # frames for the t-SNE of raw pixels


def mistakes(predictions: Predictions) -> dict[str, pd.DataFrame]:
    """Return all `missed` lesions, `false` alarms and `confused` classes, each from the worst.

    The rows are those of the frames, with the lesion `score` and the `confidence` in what was predicted. A confused
    frame is on the right side of "lesion or normal", as an ulcer that is read as an erosion is.
    """
    ranked, flagged = _ranked(predictions), predictions.decision.flagged
    missed, false = ranked["missed"], ranked["false"]
    missed, false = missed[~flagged[missed.index]], false[flagged[false.index]]
    return {"missed": missed, "false": false, "confused": ranked["confused"]}


def _ranked(predictions: Predictions) -> dict[str, pd.DataFrame]:
    """Return the frames that are each kind of mistake at some threshold, from the worst.

    The first of each are stored, and so serve pooled folds and `--sensitivity` too.
    """
    classes, marks, probabilities = predictions.classes, predictions.marks, predictions.probabilities
    labels = predictions.decision.labels
    confidence = probabilities.max(1)
    if classes.several_labels:
        confidence = np.where((marks != UNKNOWN) & (marks != labels), np.abs(probabilities - marks), 0).max(1)
    frames = predictions.frames.assign(score=predictions.decision.lesion_score, confidence=confidence)
    judged = predictions.lesions if classes.tells_lesions else predictions.lesions[:0]
    wrong_side = judged.index[judged["lesion"] != judged["called"]]
    confused = frames[predictions.matched & ~predictions.right & ~frames.index.isin(wrong_side)]
    return {
        "missed": frames.loc[judged.index[judged["lesion"]]].sort_values("score", kind="stable"),
        "false": frames.loc[judged.index[~judged["lesion"]]].sort_values("score", ascending=False, kind="stable"),
        "confused": confused.sort_values("confidence", ascending=False, kind="stable"),
    }


def sample(frames: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return some rows, chosen by path alone, so that runs on the same frames choose the same."""
    order = pd.util.hash_pandas_object(frames["path"], index=False)
    return frames.loc[order.nsmallest(count).index.sort_values()]


def write_samples(folder: Path, predictions: Predictions, files: Sequence[str], predictor: Predictor) -> None:
    """Store small copies of a sample of the frames, and the worst mistakes with their heatmaps."""
    arrays, wrong = {}, pd.concat(rows.head(MISTAKES) for rows in _ranked(predictions).values())
    wrong = wrong[~wrong.index.duplicated()]
    side = min(ENLARGED, max((len(read_image(files[row])) for row in wrong.index), default=ENLARGED))
    for name, rows, size in (("small", sample(predictions.frames, _MAPPED), 16), ("wrong", wrong, side)):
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
