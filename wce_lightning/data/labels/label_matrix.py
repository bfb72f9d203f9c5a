"""The labels of frames as a matrix of marks: present, absent, or unknown because nobody judged it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

PRESENT, ABSENT, UNKNOWN = 1, 0, -1


def one_hot_marks(labels: pd.Series | np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Turn the class of each frame into marks `[N, C]`. A frame whose class is not among `names` is all unknown."""
    numbers = pd.Index(names).get_indexer(labels)[:, None]
    return np.where(numbers < 0, UNKNOWN, numbers == np.arange(len(names))).astype(np.int8)


def names_where(chosen: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Turn booleans `[N, C]` into a tuple of names for each row. Equal rows share one, so millions stay small."""
    packed = np.ascontiguousarray(np.packbits(np.column_stack([chosen, np.ones(len(chosen), bool)]), axis=1))
    _, first, kind = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    tuples = (tuple(names[index] for index in np.flatnonzero(chosen[row]).tolist()) for row in first)
    return np.fromiter(tuples, object, len(first))[kind]


def rarest(present: np.ndarray, names: Sequence[str], otherwise: str) -> np.ndarray:
    """Turn booleans `[N, C]` into the name of each row's rarest label."""
    order = np.argsort(present.sum(0), kind="stable")
    first = np.column_stack([present[:, order], np.ones(len(present), bool)]).argmax(1)
    return np.array([*(names[index] for index in order), otherwise], object)[first]
