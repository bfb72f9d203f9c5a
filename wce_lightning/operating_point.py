"""The lesion score from which a frame is flagged, chosen for a wanted sensitivity. It needs only NumPy.

Scores are those that a user of the model sees: the probability of any lesion, with no temperature.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from wce_lightning.errors import InputError

TARGET = 0.95
CONFIDENCE = 0.8  # that new lesions reach the target
FEW_GROUPS = 5
_LARGEST_MARGIN = 0.75  # of the share that may be missed
_TAIL = 0.1  # the lowest scores, among which thresholds lie
_STEPS = 200  # of the stored curve

Operating = Mapping[str, Any]


def fit_operating(
    lesion_scores: np.ndarray, is_lesion: np.ndarray, groups: np.ndarray, source: str
) -> dict[str, Any] | None:
    """What is needed to answer any target later, or None without a lesion. All arrays are `[N]`.

    `source` names the frames in messages, such as "validation frames".
    """
    scores = np.asarray(lesion_scores, np.float64)
    lesion = np.asarray(is_lesion, bool) & np.isfinite(scores)
    if not lesion.any():
        return None
    found, codes = scores[lesion], np.unique(np.asarray(groups)[lesion].astype(str), return_inverse=True)[1]
    ordered = np.sort(found)
    ranks = np.linspace(0, 1, _STEPS) ** 2 * (len(found) - 1)  # densest where few lesions are missed
    thresholds = np.unique(ordered if len(found) <= _STEPS else ordered[ranks.round().astype(int)])
    missed = np.searchsorted(ordered, thresholds)
    return {
        "source": source,
        "lesions": len(found),
        "groups": int(codes.max()) + 1,
        "effective_lesions": _effective_count(found <= np.quantile(found, _TAIL), codes),
        "confidence": CONFIDENCE,
        "thresholds": thresholds.tolist(),
        "missed": missed.tolist(),
    }


def threshold_for(operating: Operating, sensitivity: float = TARGET) -> float:
    """The highest threshold that should reach `sensitivity` on new lesions. A frame is flagged from it upwards.

    The share of the known lesions that it may miss is the wanted one less a margin for chance, which makes it a
    one-sided tolerance bound. The margin is capped: a threshold below the very oddest lesion flags every frame.
    """
    check_sensitivity(sensitivity)
    wanted = 1 - sensitivity
    margin = NormalDist().inv_cdf(operating["confidence"]) * math.sqrt(
        wanted * sensitivity / operating["effective_lesions"]
    )
    share = wanted - min(margin, _LARGEST_MARGIN * wanted)
    allowed = max(0, share * (operating["lesions"] + 1) - 1)  # a share k / (n + 1) lies below the k-th lowest of n
    return float(operating["thresholds"][np.searchsorted(operating["missed"], allowed, side="right") - 1])


def sensitivity_at(operating: Operating, threshold: float) -> float:
    """The share of the lesions behind `operating` that score at least `threshold`. It is never overstated."""
    missed = [*operating["missed"], operating["lesions"]][np.searchsorted(operating["thresholds"], threshold)]
    return float(1 - missed / operating["lesions"])


def caution(operating: Operating | None, sensitivity: float = TARGET) -> str | None:
    """One sentence if the threshold for `sensitivity` is missing, or rests on too little."""
    if operating is None:
        return "This model has no operating point: it was not checked on validation frames with lesions."
    lesions, groups = operating["lesions"], operating["groups"]
    basis = f"{lesions:,} lesion frame{'s' * (lesions != 1)} in {groups:,} group{'s' * (groups != 1)}"
    if (
        sensitivity ** operating["effective_lesions"] > 1 - operating["confidence"]
    ):  # even missing none proves too little
        return (
            f"Too few lesions to set a threshold for sensitivity {sensitivity:g}: the {operating['source']} have "
            f"{basis}, worth about {operating['effective_lesions']:.0f} independent. "
            "A cautious one is used, which may flag many normal frames and still fall short on new patients."
        )
    if groups < FEW_GROUPS:
        return f"The threshold rests on {basis} of the {operating['source']}, so new patients may fall short."
    return None


def check_sensitivity(sensitivity: float) -> None:
    if not 0 < sensitivity <= 1:
        raise InputError(f"--sensitivity is {sensitivity:g}. Use a share above 0 and up to 1, such as 0.95.")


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
