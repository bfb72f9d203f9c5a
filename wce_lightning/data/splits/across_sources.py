"""Data of several sources: holding one out, and keeping a camera from standing for lesions or for normal frames.

The frames have the column `source_name`, which is "" throughout if the data has one source.
"""

import json

import numpy as np
import pandas as pd

from wce_lightning.data.labels.label_matrix import ABSENT, PRESENT
from wce_lightning.data.splits.source_names import in_order
from wce_lightning.errors import InputError, first_few
from wce_lightning.text import counted

# A source is one-sided if its rarer side is below both. Weights would only make a model learn so few frames by heart.
_FEWEST_FRAMES = 10
_LEAST_SHARE = 0.01


def source_folds(sources: pd.Series) -> np.ndarray:
    """Return for each frame, as text, the number of the fold that holds its source out."""
    names = in_order(sources)
    if len(names) < 2:
        raise InputError(
            "data.split source needs two sources or more, and this data has one. List several sets in data.root, or "
            "give the manifest a column `source`. Sets of one patient each count as one, unless data.sources names "
            "them. Otherwise use --data.split grouped."
        )
    return sources.map({name: str(number) for number, name in enumerate(names, 1)}).to_numpy(object)


def hold_source_out(
    frames: pd.DataFrame, folds: np.ndarray, fold: int, groups: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return `folds` with "" for each frame of another source that would give this fold's away, and notes."""
    tested = folds == str(fold)
    names = in_order(frames["source_name"][folds != ""])
    listing = first_few((f"{number} {name}" for number, name in enumerate(names, 1)), 20)
    notes = [f"The source {names[fold - 1]} is held out. The folds are {listing}."]

    shares_group = pd.Series(groups).isin(set(groups[tested])).to_numpy()
    is_copy = frames["digest"].isin(frames["digest"][tested]).to_numpy()
    others = ~tested & (folds != "")
    barred = (shares_group | is_copy) & others
    remedy = "If the same ids stand for other people in each source, give them different ids."
    if not (others & ~barred).any():
        raise InputError(f"All other frames share a patient, a video or their looks with {names[fold - 1]}. {remedy}")
    if barred.any():
        notes.append(
            f"{counted(barred.sum(), 'frame')} of other sources share a patient, a video or their looks with it, and "
            f"are left out: {first_few(frames['path'][barred], 3)}. {remedy}"
        )
    return np.where(barred, "", folds), notes


def on_holding_sources_out(sources: pd.Series) -> list[str]:
    """Return a note on the split by source, if the data has several."""
    names = in_order(sources)
    if len(names) < 2:
        return []
    return [
        f"The data has {len(names)} sources ({first_few(names)}). To see how a model does on a source that it never "
        "saw, run `wce cv` with --data.split source."
    ]


def one_sided(frames: pd.DataFrame, sides: np.ndarray, learning: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return a mask of the `learning` frames whose source gives only lesions or none, and a warning for each source.

    A model would learn to answer by that source's camera, and no weights can prevent it. `sides` is PRESENT for a
    lesion and ABSENT for any other frame that is known to have none. Data that cannot spare those frames is refused.
    """
    sources = frames["source_name"]
    counts = pd.crosstab(sources[learning].to_numpy(), sides[learning]).reindex(columns=[ABSENT, PRESENT], fill_value=0)
    counts = counts[counts.sum(axis=1) > 0]
    rarer = counts.min(axis=1)
    lopsided = counts[(rarer < _FEWEST_FRAMES) & (rarer < _LEAST_SHARE * counts.sum(axis=1))]
    if len(counts) < 2 or not counts.sum().all() or lopsided.empty:
        return np.zeros(len(frames), bool), []

    faults = {
        str(name): f"{name} gives {counted(lesions, 'lesion frame')} and {counted(others, 'other')} to train on"
        for name, others, lesions in lopsided.itertuples()
    }
    barred = learning & sources.isin(faults).to_numpy()
    rest = counts.drop(index=lopsided.index).sum(axis=1)

    def sharing(name: str) -> str:
        return "--data.sources '" + json.dumps({name: rest.idxmax()} if len(rest) else {"*": "ours"}) + "'"

    if not can_spare(frames["stratum"], learning, barred):
        raise InputError(
            f"The source {first_few(faults.values())}, so a model would learn to tell the camera instead of the "
            "lesion. Add the missing kind of frame from that source, or remove it from the data. If sources share a "
            f"camera, give them one name, as in {sharing(next(iter(faults)))}."
        )
    return barred, [
        f"Warning: the source {fault}, so it is left out of training: a model would learn to tell its camera. "
        f"If it shares a camera with another source, give it that name, as in {sharing(name)}."
        for name, fault in faults.items()
    ]


def can_spare(labels: pd.Series, training: np.ndarray, left_out: np.ndarray) -> bool:
    """Return whether training keeps half of its frames, and all of its classes, without those `left_out`."""
    rest = training & ~left_out
    return bool(2 * rest.sum() >= training.sum()) and set(labels[rest]) == set(labels[training])
