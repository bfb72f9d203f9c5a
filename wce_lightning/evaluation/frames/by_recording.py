"""Lesion scores "by video": each recording's normal frames, and each of its lesion classes, weigh the same.

Scores that are pooled over frames are ruled by a few long lesions. Here the frames fall into parts, one for each
recording's normal frames and one for each of its lesion classes, and a score is a mean over those parts. Intervals
have recordings as the unit. All arrays are `[N]`, and `group` names each frame's patient or video.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from wce_lightning.evaluation.intervals import Interval, paired_placements, placement_interval, share_interval

Values = dict[str, Any]


def scores_by_recording(
    score: np.ndarray, flagged: np.ndarray, is_lesion: np.ndarray, label: np.ndarray, group: np.ndarray
) -> tuple[Values, Values]:
    """Return `lesion_auroc`, `sensitivity` and `specificity`, and their 95% intervals. What is undefined is None."""
    parts = _Parts.of(is_lesion, label, group)
    right = parts.means(np.asarray(flagged, bool) == np.asarray(is_lesion, bool))
    scores: Values = {}
    intervals: Values = {}
    scores["lesion_auroc"], intervals["lesion_auroc"] = auroc_by_recording(score, is_lesion, label, group)
    for name, side in (("sensitivity", parts.is_lesion), ("specificity", ~parts.is_lesion)):
        scores[name] = float(right[side].mean()) if side.any() else None
        intervals[name] = share_interval(right[side], parts.recording[side])
    return scores, intervals


def auroc_by_recording(
    score: np.ndarray, is_lesion: np.ndarray, label: np.ndarray, group: np.ndarray
) -> tuple[float | None, Interval]:
    """Return the AUROC of `score` and its 95% interval. It is None without both lesions and other frames."""
    parts = _Parts.of(is_lesion, label, group)
    if parts.is_lesion.all() or not parts.is_lesion.any():
        return None, None
    return placement_interval(parts.placements(score), parts.is_lesion, parts.recording)


def paired_auroc_by_recording(
    first: np.ndarray, second: np.ndarray, is_lesion: np.ndarray, label: np.ndarray, group: np.ndarray
) -> Values:
    """Return what `paired_auroc` does, for the AUROC by recording. `first` and `second` hold scores `[seeds, N]`."""
    parts = _Parts.of(is_lesion, label, group)
    before, after = (np.array([parts.placements(score) for score in seeds]) for seeds in (first, second))
    return paired_placements(parts.is_lesion, before, after, parts.recording)


def recording_weights(is_lesion: np.ndarray, label: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Return each frame's weight: one over the number of frames in its part."""
    return _Parts.of(is_lesion, label, group).weights


@dataclass(frozen=True)
class _Parts:
    of_frame: np.ndarray  # [N], the number of each frame's part
    is_lesion: np.ndarray  # [parts]
    recording: np.ndarray  # [parts], as a number

    @classmethod
    def of(cls, is_lesion: np.ndarray, label: np.ndarray, group: np.ndarray) -> Self:
        is_lesion = np.asarray(is_lesion, bool)
        recording = pd.factorize(np.asarray(group))[0]
        kind = np.where(is_lesion, pd.factorize(np.asarray(label))[0] + 1, 0)
        keys = recording * (kind.max(initial=0) + 1) + kind
        _, first, of_frame = np.unique(keys, return_index=True, return_inverse=True)
        return cls(of_frame, is_lesion[first], recording[first])

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(1 / np.bincount(self.of_frame)[self.of_frame])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of the frames' `values` in each part."""
        return np.asarray(np.bincount(self.of_frame, values) / np.bincount(self.of_frame))

    def placements(self, score: np.ndarray) -> np.ndarray:
        """Return for each part the share of the other side's weight that its scores put in the right order."""
        rank = np.unique(np.asarray(score), return_inverse=True)[1]
        is_lesion, weights = self.is_lesion[self.of_frame], self.weights

        def share_below(side: np.ndarray) -> np.ndarray:
            at_rank = np.bincount(rank, weights * side)
            below = at_rank.cumsum()
            return np.asarray(((below - at_rank / 2) / below[-1])[rank])  # a tie counts as half

        return self.means(np.where(is_lesion, share_below(~is_lesion), 1 - share_below(is_lesion)))
