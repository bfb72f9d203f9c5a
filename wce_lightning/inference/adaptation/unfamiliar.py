"""When a frame's strangeness makes it unfamiliar. `familiarity` measures it; this side needs no torch."""

import numpy as np
from numpy.typing import ArrayLike

MANY = 0.25  # the share of unfamiliar frames that earns a warning


def is_unfamiliar(strangeness: ArrayLike) -> np.ndarray:
    """Tell which frames are unlike the training frames. It is false for NaN, which a model that cannot tell gives."""
    return np.asarray(strangeness, float) > 1
