"""The few pixels that a report needs, stored with the results so that it never reads the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.multilabel_summary import worst_errors
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import atomic

SAMPLES = "thumbnails.npz"
MISTAKES = 12
_MAPPED = 1000  # frames for the t-SNE of raw pixels


def confident_mistakes(predictions: pd.DataFrame, roles: Mapping[str, str]) -> pd.DataFrame:
    """A frame of a class that the model lacks is wrong only on the wrong side of "lesion or not"."""
    if (errors := worst_errors(predictions)) is not None:
        return predictions.assign(confidence=errors)[errors > 0].nlargest(MISTAKES, "confidence")
    lesions = [name for name, role in roles.items() if role == "lesion"]
    sides = predictions["label"].isin(lesions) != predictions["predicted"].isin(lesions)
    known = ("p_" + predictions["label"]).isin(predictions.columns)
    wrong = predictions[(predictions["label"] != predictions["predicted"]) & (known | sides)]
    confidence = wrong.filter(regex="^p_").max(axis=1)
    return wrong.assign(confidence=confidence).nlargest(MISTAKES, "confidence")


def sample(predictions: pd.DataFrame, count: int) -> pd.DataFrame:
    """A subset chosen by path alone, so that runs on the same frames choose the same."""
    order = pd.util.hash_pandas_object(predictions["path"], index=False)
    return predictions.loc[order.nsmallest(count).index.sort_values()]


def write_samples(
    folder: Path, predictions: pd.DataFrame, roles: Mapping[str, str], files: Sequence[str], predictor: Predictor
) -> None:
    arrays, wrong = {}, confident_mistakes(predictions, roles)
    for name, rows, size in (("small", sample(predictions, _MAPPED), 16), ("wrong", wrong, 160)):
        shrink = replace(predictor.preprocessing, size=size)
        arrays[name] = np.array([shrink.load(files[row]) for row in rows.index], np.uint8)
        arrays[f"{name}_paths"] = np.array(rows["path"].tolist(), str)
    inputs = [predictor.preprocessing.load(files[row]) for row in wrong.index]
    if inputs and (heatmaps := predictor.heatmaps(np.stack(inputs))) is not None:
        arrays |= {"heat": heatmaps.astype(np.float16), "heat_paths": arrays["wrong_paths"]}
    with atomic(folder / SAMPLES) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_samples(folders: Sequence[Path], name: str) -> dict[str, np.ndarray]:
    """By path, the `small` or `wrong` frames, or the latter's `heat`. The file may be deleted before sharing."""
    found: dict[str, np.ndarray] = {}
    for folder in folders:
        if (folder / SAMPLES).exists():
            with np.load(folder / SAMPLES) as arrays:
                if name in arrays:
                    found |= zip(arrays[f"{name}_paths"].tolist(), arrays[name], strict=True)
    return found
