"""Whether a model decides in a coarser precision as it does in fp32."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.metrics import roc_auc_score

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import PRESENT

_LOST_SHARE = 0.01  # of the flagged lesion frames
_CHANGED_SHARE = 0.02  # of all frames, whose flag or labels may change
_SCORE_SHIFT = 0.05
_AUROC_SHIFT = 0.003
# Adapting, enrolling and searching measure each feature by its spread, and their thresholds must hold too.
_DRIFT = 0.1


class Answers(NamedTuple):
    """What a model gave for some frames, in one precision."""

    probabilities: np.ndarray  # [N, C]
    embeddings: np.ndarray  # [N, D]


@dataclass(frozen=True)
class Agreement:
    """How far a coarser precision moved a model's answers for the same frames."""

    frames: int
    changed_labels: int  # frames whose class or labels changed
    changed_flags: int
    found: int  # lesion frames that fp32 flags
    lost: int  # of those
    score_shift: float  # the largest change of a lesion score
    auroc_shift: float  # of the lesion AUROC; 0 without frames of both kinds
    drift: float  # the embeddings' root mean square change, in standard deviations of each feature

    @classmethod
    def of(
        cls, full: Answers, coarse: Answers, classes: Classes, calibration: Calibration, marks: np.ndarray | None
    ) -> Self:
        """Compare both at the same thresholds. Without the true labels `marks`, each flagged frame counts as found."""
        before, after = (calibration.decide(classes, one.probabilities) for one in (full, coarse))
        is_lesion = np.ones_like(before.flagged)
        if marks is not None:
            is_lesion = (marks[:, classes.having("lesion")] == PRESENT).any(1)
        auroc_shift = 0.0
        if is_lesion.any() and not is_lesion.all():
            auroc_shift = roc_auc_score(is_lesion, after.lesion_score) - roc_auc_score(is_lesion, before.lesion_score)
        found = is_lesion & before.flagged
        variances = full.embeddings.var(0)
        errors = np.square(coarse.embeddings - full.embeddings).mean(0)
        return cls(
            frames=len(found),
            changed_labels=int((before.labels != after.labels).any(1).sum()),
            changed_flags=int((before.flagged != after.flagged).sum()),
            found=int(found.sum()),
            lost=int((found & ~after.flagged).sum()),
            score_shift=float(np.abs(after.lesion_score - before.lesion_score).max()),
            auroc_shift=float(auroc_shift),
            drift=float(np.sqrt((errors / (variances + 0.01 * variances.mean() + 1e-12)).mean())),
        )

    @property
    def holds(self) -> bool:
        """Whether the coarser precision can stand in for fp32. A threshold is one frame's score, so one may cross."""
        return (
            self.lost <= max(1, _LOST_SHARE * self.found)
            and max(self.changed_flags, self.changed_labels) <= max(1, _CHANGED_SHARE * self.frames)
            and self.score_shift <= _SCORE_SHIFT
            and abs(self.auroc_shift) <= _AUROC_SHIFT
            and self.drift <= _DRIFT
        )

    def in_words(self, coarse: str) -> str:
        """Say what changed in the precision that is called `coarse`."""
        return (
            f"Of {self.frames:,} frames, {coarse} changes the flag of {self.changed_flags:,} and the class of "
            f"{self.changed_labels:,}. It loses {self.lost:,} of the {self.found:,} lesion frames that fp32 flags. "
            f"Lesion scores move by up to {self.score_shift:.3f}, their AUROC by {self.auroc_shift:+.4f}, and the "
            f"embeddings by {self.drift:.1%} of their spread."
        )
