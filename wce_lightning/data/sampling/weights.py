"""How often each training frame is drawn, so that neither a long video nor a camera stands for a class."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wce_lightning.data.labels.label_matrix import UNKNOWN


@dataclass(frozen=True)
class SourceSides:
    """Which source each frame has, and whether it is a lesion. Both are `[N]`."""

    sources: np.ndarray
    sides: np.ndarray  # PRESENT for a lesion, ABSENT for any other frame, and UNKNOWN where nobody judged it

    @property
    def can_differ(self) -> bool:
        """Whether one source can have more lesions than another."""
        known = self.sides != UNKNOWN
        return len(pd.unique(self.sources[known])) > 1 and len(pd.unique(self.sides[known])) > 1

    def evened(self, weights: np.ndarray) -> np.ndarray:
        """Return weights under which all sources have the same share of lesions, so the camera says nothing of them.

        Each source keeps its total, and so do the lesions. A frame that nobody judged keeps its weight.
        """
        known = self.sides != UNKNOWN
        weight = pd.Series(weights[known])
        sources, sides = pd.factorize(self.sources[known])[0], self.sides[known]
        of_source, of_side, of_both = (weight.groupby(by).transform("sum") for by in (sources, sides, [sources, sides]))
        result = weights.copy()
        result[known] = weight * of_source * of_side / (of_both * weight.sum())
        return result


def draw_weights(
    labels: np.ndarray, recordings: np.ndarray, balance: float, video_balance: float, by_source: SourceSides | None
) -> np.ndarray | None:
    """Return each frame's share of the draws, or None if the frames of a class all have the same. Arrays are `[N]`.

    A class of `n` frames is drawn in proportion to `n ** (1 - balance)`. Within it, a patient or video that gives `m`
    of them is drawn in proportion to `m ** (1 - video_balance)`, and a frame whose recording is "" counts as one of its
    own. Then `by_source` evens the sources' shares of lesions.
    """
    frames = pd.DataFrame({"label": labels, "recording": recordings})
    by_recording = video_balance > 0 and (frames["recording"] != "").any()
    if not (by_recording or by_source):
        return None

    in_recording = frames.groupby(["label", "recording"])["label"].transform("size")
    weight = in_recording.where(frames["recording"] != "", 1).astype(float) ** -video_balance
    by_class = weight.groupby(frames["label"])
    weight *= by_class.transform("size") ** (1 - balance) / by_class.transform("sum")
    weights = by_source.evened(weight.to_numpy()) if by_source else weight.to_numpy()
    return np.asarray(weights / weights.sum())
