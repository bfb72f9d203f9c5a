"""The few pixels that a report needs, stored with the results so that it never reads the data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.files import atomic

SAMPLES = "thumbnails.npz"
MISTAKES = 12
_MAPPED = 1000  # frames for the t-SNE of raw pixels


def confident_mistakes(predictions: pd.DataFrame) -> pd.DataFrame:
    wrong = predictions[predictions["label"] != predictions["predicted"]]
    confidence = wrong.filter(regex="^p_").max(axis=1)
    return wrong.assign(confidence=confidence).nlargest(MISTAKES, "confidence")


def sample(predictions: pd.DataFrame, count: int) -> pd.DataFrame:
    """A subset chosen by path alone, so that runs on the same frames choose the same."""
    order = pd.util.hash_pandas_object(predictions["path"], index=False)
    return predictions.loc[order.nsmallest(count).index.sort_values()]


def write_samples(folder: Path, predictions: pd.DataFrame, files: Sequence[str], preprocessing: Preprocessing) -> None:
    arrays = {}
    for name, rows, size in (
        ("small", sample(predictions, _MAPPED), 16),
        ("wrong", confident_mistakes(predictions), 160),
    ):
        shrink = replace(preprocessing, size=size)
        arrays[name] = np.array([shrink.load(files[row]) for row in rows.index], np.uint8)
        arrays[f"{name}_paths"] = np.array(rows["path"].tolist(), str)
    with atomic(folder / SAMPLES) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_samples(folders: Sequence[Path], name: str) -> dict[str, np.ndarray]:
    """Pixels by path, of the `small` or the `wrong` frames. The file may be deleted before sharing a run."""
    found: dict[str, np.ndarray] = {}
    for folder in folders:
        if (folder / SAMPLES).exists():
            with np.load(folder / SAMPLES) as arrays:
                found |= zip(arrays[f"{name}_paths"].tolist(), arrays[name], strict=True)
    return found
