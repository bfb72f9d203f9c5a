"""What a frame's neighbours add to its lesion score."""

import numpy as np
from scipy.ndimage import median_filter

_WINDOW = 7  # distinct frames


def with_neighbours(lesion_score: np.ndarray) -> np.ndarray:
    """Raise each distinct frame's score `[N]` to the median of the frames around it, if that is higher.

    This fills the dips in a lasting lesion. A mean would dim a lesion of one frame, and spread it to its neighbours.
    """
    return np.asarray(np.maximum(lesion_score, median_filter(lesion_score, _WINDOW, mode="nearest")))
