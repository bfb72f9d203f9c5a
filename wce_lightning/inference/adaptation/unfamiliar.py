"""When a frame's strangeness makes it unfamiliar. `familiarity` measures it; this side needs no torch."""

import numpy as np
from numpy.typing import ArrayLike

FAMILIAR_SHARE = 0.95  # of a new patient's frames
MANY = 0.25  # the share of unfamiliar frames that earns a warning
REMEDY = "`wce adapt MODEL STUDY... --out adapted.ckpt` fits a model to another camera."


def is_unfamiliar(strangeness: ArrayLike) -> np.ndarray:
    """Tell which frames are unlike the training frames. It is false for NaN, which a model that cannot tell gives."""
    return np.asarray(strangeness, float) > 1
