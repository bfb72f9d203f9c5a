"""The lesion score from which a frame is flagged, chosen for a wanted sensitivity. It needs only NumPy.

Scores are those that a user of the model sees: `Classes.lesion_score`, with no temperature.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from wce_lightning.text import counted

# The confidence that new lesions reach the wanted sensitivity. With less, they fall short on average. With more,
# specificity falls steeply.
CONFIDENCE = 0.6
FEW_GROUPS = 5
_LARGEST_MARGIN = 0.75  # of the share that may be missed
_LUCK = 0.2  # lesions are too few if all of them would be found more often than this by chance
_TAIL = 0.1  # the lowest scores, among which thresholds lie
_STEPS = 200  # of the stored curve


@dataclass(frozen=True)
class OperatingCurve:
    """How many held-out lesion frames each threshold would miss. It answers any wanted sensitivity later."""

    source: str  # names those frames in messages, such as "validation frames"
    lesions: int
    groups: int  # that the lesion frames come from
    effective_lesions: float  # how many independent frames they are worth
    confidence: float  # stored, so that a model keeps its threshold
    thresholds: list[float]  # rising
    missed: list[int]  # at each of them

    @classmethod
    def fit(cls, scores: np.ndarray, is_lesion: np.ndarray, groups: np.ndarray, source: str) -> Self | None:
        """Fit the curve to frames' lesion scores, or return None if none is a lesion. All arrays are `[N]`."""
        scores = np.asarray(scores, np.float64)
        lesion = np.asarray(is_lesion, bool) & np.isfinite(scores)
        if not lesion.any():
            return None
        found = scores[lesion]
        group_numbers = np.unique(np.asarray(groups)[lesion].astype(str), return_inverse=True)[1]
        ordered = np.sort(found)
        ranks = np.linspace(0, 1, _STEPS) ** 2 * (len(found) - 1)  # densest where few lesions are missed
        thresholds = np.unique(ordered if len(found) <= _STEPS else ordered[ranks.round().astype(int)])
        return cls(
            source=source,
            lesions=len(found),
            groups=int(group_numbers.max()) + 1,
            effective_lesions=_effective_count(found <= np.quantile(found, _TAIL), group_numbers),
            confidence=CONFIDENCE,
            thresholds=thresholds.tolist(),
            missed=np.searchsorted(ordered, thresholds).tolist(),
        )

    def threshold_for(self, sensitivity: float) -> float:
        """Return the highest threshold that should reach `sensitivity` on new lesions.

        The share of the known lesions that it may miss is the wanted one less a margin for chance, which makes it a
        one-sided tolerance bound. The margin is capped: a threshold below the very oddest lesion flags every frame.
        """
        wanted = 1 - sensitivity
        margin = NormalDist().inv_cdf(self.confidence) * math.sqrt(wanted * sensitivity / self.effective_lesions)
        share = wanted - min(margin, _LARGEST_MARGIN * wanted)
        allowed = max(0, share * (self.lesions + 1) - 1)  # a share k / (n + 1) lies below the k-th lowest of n
        return float(self.thresholds[np.searchsorted(self.missed, allowed, side="right") - 1])

    def sensitivity_at(self, threshold: float) -> float:
        """Return the share of the known lesions that score at least `threshold`. It is never overstated."""
        missed = [*self.missed, self.lesions][np.searchsorted(self.thresholds, threshold)]
        return float(1 - missed / self.lesions)

    def caution(self, sensitivity: float) -> str | None:
        """Return a warning if the threshold for `sensitivity` rests on too few lesions."""
        basis = f"{counted(self.lesions, 'lesion frame')} in {counted(self.groups, 'group')}"
        chance_of_no_miss = sensitivity**self.effective_lesions
        if chance_of_no_miss > _LUCK:
            return (
                f"Too few lesions to set a threshold for sensitivity {sensitivity:g}: the {self.source} have "
                f"{basis}, worth about {self.effective_lesions:.0f} independent. "
                "It may flag many normal frames, or fall short on new patients."
            )
        if self.groups < FEW_GROUPS:
            return f"The threshold rests on {basis} of the {self.source}, so new patients may fall short."
        return None


def _effective_count(low: np.ndarray, codes: np.ndarray) -> float:
    """The `low` scores gather in some groups, so frames count as fewer, by the intraclass correlation."""
    sizes, count = np.bincount(codes), len(low)
    if not 1 < len(sizes) < count or low.all():
        return float(len(sizes))
    means = np.bincount(codes, low) / sizes
    between = (sizes * (means - low.mean()) ** 2).sum() / (len(sizes) - 1)
    within = ((low - means[codes]) ** 2).sum() / (count - len(sizes))
    weighted_size = (sizes**2).sum() / count
    typical_size = (count - weighted_size) / (len(sizes) - 1)
    correlation = max(0, (between - within) / (between + (typical_size - 1) * within))
    return float(count / (1 + (weighted_size - 1) * correlation))
