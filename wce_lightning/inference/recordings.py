"""Recognising a patient or a video in other data, by a pseudonym of its id."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from wce_lightning.storage.private import recording_pseudonym


def recordings_of(frames: pd.DataFrame) -> set[str]:
    """Return the pseudonyms of the patients and videos that these frames come from."""
    return {recording_pseudonym(name) for ids in _ids(frames) for name in ids.unique() if name}


def from_recordings(frames: pd.DataFrame, recordings: Collection[str]) -> np.ndarray:
    """Return a mask of the frames whose patient or video is among these pseudonyms."""
    found, wanted = np.zeros(len(frames), bool), set(recordings)
    for ids in _ids(frames):
        found |= ids.isin([name for name in ids.unique() if name and recording_pseudonym(name) in wanted]).to_numpy()
    return found


def _ids(frames: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each patient may have a video 1, so beside a patient a video counts only if its id is more than a number."""
    numbers = [name for name in frames["video"].unique() if name.rpartition("/")[2].isdecimal()]
    return frames["patient"], frames["video"].mask(frames["video"].isin(numbers) & (frames["patient"] != ""), "")
