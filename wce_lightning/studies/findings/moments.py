"""Cutting a study into short moments, each one peak of the score with the frames of its scene, and ranking them.

The threshold has no say in where a moment peaks, or in the order of two moments. A lower one only adds moments, and
frames to their ends.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import logit

from wce_lightning.calibration import Decision

_LONGEST = 30  # rows that a moment may have on each side of its peak
_SAME_SCENE = 0.3  # of the squared distance between two unrelated frames of the study
_SAMPLE = 200  # rows from which that distance is taken
_OTHER_CLASS = 0.5  # by which a lesion class must be likelier than at the peak to be another lesion
_RISE = 1.0  # in log odds, that makes another peak after a valley
_USUAL = 0.05  # the quantile of a study's scores that stands for no lesion
_DEEPEST_FOOT = 3.0  # in log odds below a peak
_WIDEST_HILL = 500  # rows on each side


class Moment(NamedTuple):
    """The rows from `start` to before `end`, of which `peak` has the highest score."""

    peak: int
    start: int
    end: int


class Scenes:
    """Tells whether two frames of a study show the same scene.

    Models differ in how far apart they put frames, so each feature is measured by its spread in this study, and a
    distance against that between the study's unrelated frames.
    """

    def __init__(self, embeddings: np.ndarray) -> None:
        self._embeddings = np.asarray(embeddings)
        rows = np.unique(np.linspace(0, len(embeddings) - 1, _SAMPLE).astype(int))
        sample = self._embeddings[rows].astype(np.float32)
        spread = sample.std(0)
        self._spread = spread + 0.1 * spread.mean() + 1e-6  # a feature that hardly varies holds only rounding
        distances = pdist(sample / self._spread, "sqeuclidean")
        self._unrelated = float(np.median(distances)) if len(distances) else 0.0

    def are_same(self, first: int, second: int) -> bool:
        """Tell whether these two rows show the same scene."""
        step = np.subtract(self._embeddings[first], self._embeddings[second], dtype=np.float32) / self._spread
        return bool(step @ step <= _SAME_SCENE * self._unrelated)


def find_moments(decision: Decision, lesions: np.ndarray, embeddings: np.ndarray) -> list[Moment]:
    """Return the moments in the order in which to read them. Each flagged row lies in exactly one.

    `lesions` `[N, L]` are the probabilities of the lesion classes, and `embeddings` is `[N, D]`.
    """
    log_odds = logit(decision.lesion_score.astype(float).clip(1e-7, 1 - 1e-7))
    heights = log_odds - np.quantile(log_odds, _USUAL, method="lower")
    scenes = Scenes(embeddings)
    is_free = np.ones(len(heights), bool)

    def last_row(peak: int, step: int) -> int:
        """Claim the rows of a peak's scene on one side, and return the farthest of them that is flagged."""
        last, lowest = peak, heights[peak]
        for row in range(peak + step, peak + step * (_LONGEST + 1), step):
            if not (0 <= row < len(heights) and is_free[row] and scenes.are_same(peak, row)):
                break
            is_next_peak = lowest < _foot(heights[peak]) and heights[row] > lowest + _RISE
            if is_next_peak or (lesions[row] - lesions[peak]).max() > _OTHER_CLASS:
                break
            is_free[row] = False
            lowest = min(lowest, heights[row])
            if decision.flagged[row]:
                last = row
        return last

    moments = []
    by_score = np.argsort(-decision.lesion_score, kind="stable")
    for peak in by_score[decision.flagged[by_score]].tolist():
        if is_free[peak]:
            is_free[peak] = False
            moments.append(Moment(peak, last_row(peak, -1), last_row(peak, 1) + 1))
    return _ranked(moments, heights)


def _ranked(moments: list[Moment], heights: np.ndarray) -> list[Moment]:
    """Order moments, which come highest first, so that the many views of one lesion do not fill the top of the list.

    A moment's hill is the stretch around it that stays above its foot. The nth moment of a hill counts for an nth of
    its height.
    """
    is_peak = np.zeros(len(heights), bool)
    worth = {}
    for moment in moments:
        height = heights[moment.peak]
        is_peak[moment.peak] = True
        worth[moment] = height / is_peak[_hill(heights, moment.peak)].sum() if height > 0 else height
    return sorted(moments, key=lambda moment: -worth[moment])


def _foot(height: float) -> float:
    """Return the height below which a peak has ended: half its own, unless some very low scores make all else tall."""
    return max(height / 2, height - _DEEPEST_FOOT)


def _hill(heights: np.ndarray, peak: int) -> slice:
    start, end = max(0, peak - _WIDEST_HILL), peak + _WIDEST_HILL + 1
    valleys = start + np.flatnonzero(heights[start:end] < _foot(heights[peak]))
    after = np.searchsorted(valleys, peak)
    return slice(valleys[after - 1] if after else start, valleys[after] if after < len(valleys) else end)
