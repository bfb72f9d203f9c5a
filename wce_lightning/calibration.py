"""What held-out frames chose for a model, and the one place where probabilities become decisions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from wce_lightning.classes import Classes
from wce_lightning.errors import InputError
from wce_lightning.operating_point import OperatingCurve
from wce_lightning.text import counted

DEFAULT_SENSITIVITY = 0.95
DEFAULT_THRESHOLD = 0.5  # of a lesion score or a label for which no held-out frames chose one
_HIGHEST_THRESHOLD = 1 - 1e-6  # single precision cannot tell a probability above this from 1


@dataclass(frozen=True)
class Decision:
    """What a model says of some frames."""

    labels: np.ndarray  # [N, C], true for each independent label that reaches its threshold and the likeliest other
    lesion_score: np.ndarray  # [N]
    flagged: np.ndarray  # [N], true where the lesion score reaches the threshold


@dataclass(frozen=True)
class LocalThreshold:
    """The lesion threshold that `wce adapt` set on a hospital's own studies, each left out in turn."""

    threshold: float
    specificity: float  # that was asked for
    studies: int


@dataclass(frozen=True)
class Calibration:
    """A model's temperature and thresholds. `wce_lightning.evaluation.calibrating` fits them."""

    temperature: float = 1.0  # divides the logits where a report shows confidence; decisions do not use it
    curve: OperatingCurve | None = None  # None if no held-out frame was a lesion
    label_thresholds: Mapping[str, float] = field(default_factory=dict)  # of independent labels
    reject_distance: float | None = None  # from all examples, beyond which a frame is "none of these"
    sensitivity: float = DEFAULT_SENSITIVITY  # that the lesion threshold is chosen for
    fixed_threshold: float | None = None  # a lesion threshold that takes the place of that one
    local: LocalThreshold | None = None  # which does so too, unless one is fixed

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read what `record` wrote."""
        curve = record["curve"] and OperatingCurve(**record["curve"])
        local = LocalThreshold(**record["local"]) if record.get("local") else None
        return cls(**{**record, "curve": curve, "local": local})

    def record(self) -> dict[str, Any]:
        """Return this calibration as plain values, for a checkpoint, an export or a JSON file."""
        return asdict(self)

    def at(self, sensitivity: float | None = None, threshold: float | None = None) -> Self:
        """Return the calibration that a user's `--sensitivity` or `--threshold` asks for, or else this one."""
        if threshold is not None and sensitivity is not None:
            raise InputError("--sensitivity sets the threshold. Give it or --threshold, not both.")
        if threshold is not None:
            if not 0 < threshold < 1:
                raise InputError(f"--threshold is {threshold}. Use a probability between 0 and 1.")
            return replace(self, fixed_threshold=threshold, local=None)
        if sensitivity is None:
            return self
        if not 0 < sensitivity <= 1:
            raise InputError(f"--sensitivity is {sensitivity:g}. Use a share above 0 and up to 1, such as 0.95.")
        if self.curve is None and self.local:
            raise InputError(
                "This model's sensitivity at the hospital that it was adapted to is not known. Run `wce adapt` again, "
                "with a lower --specificity, or with --labels from studies that were read in full."
            )
        if self.curve is None:
            raise InputError(
                "--sensitivity needs the model's scores on validation lesions, and this model stores none that hold "
                "for its classes. Use --threshold. `wce fit` stores them when its validation frames hold lesions."
            )
        return replace(self, sensitivity=sensitivity, fixed_threshold=None, local=None)

    def for_roles(self, fitted: Classes, used: Classes) -> Self:
        """Return what still holds when classes change roles: the curve says nothing about other lesion classes."""
        return self if fitted.named("lesion") == used.named("lesion") else replace(self, curve=None, local=None)

    @property
    def threshold(self) -> float:
        """The lesion score from which a frame is flagged."""
        if self.fixed_threshold is not None:
            return self.fixed_threshold
        if self.local:
            return self.local.threshold
        if self.curve is None:
            return DEFAULT_THRESHOLD
        return min(self.curve.threshold_for(self.sensitivity), _HIGHEST_THRESHOLD)

    @property
    def caution(self) -> str | None:
        """A warning if the threshold was not chosen on lesions, or on too few."""
        if self.fixed_threshold is not None or self.local:
            return None
        if self.curve is None:
            return f"No held-out lesions chose this model's threshold, so it is {DEFAULT_THRESHOLD}."
        return self.curve.caution(self.sensitivity)

    def in_words(self) -> str:
        """Say what the threshold is, and what is known of its sensitivity."""
        if self.local:
            return self._local_in_words(self.local)
        if self.curve is None:
            return f"The lesion sensitivity of threshold {_shown(self.threshold)} is not known for this model."
        found = self.curve.sensitivity_at(self.threshold)
        said = f"Threshold {_shown(self.threshold)} had a lesion sensitivity of {found:.3f} on the {self.curve.source}."
        return f"{said} {self.caution}" if self.caution else said

    def _local_in_words(self, local: LocalThreshold) -> str:
        studies = counted(local.studies, "study", "studies")
        said = f"Threshold {_shown(local.threshold)} was set for a specificity of {local.specificity:g} on {studies}."
        if self.curve is None:
            return f"{said} Its sensitivity at that hospital is not known."
        found = self.curve.sensitivity_at(local.threshold)
        return f"{said} It had a lesion sensitivity of {found:.3f} on the {self.curve.source}."

    def decide(self, classes: Classes, probabilities: np.ndarray) -> Decision:
        """Decide which labels each frame has, and whether it is flagged, from probabilities `[N, C]`."""
        count = classes.independent
        labels = np.zeros(probabilities.shape, bool)
        thresholds = [self.label_thresholds.get(name, DEFAULT_THRESHOLD) for name in classes[:count]]
        labels[:, :count] = probabilities[:, :count] >= np.array(thresholds)
        if count < len(classes):
            labels[np.arange(len(labels)), count + probabilities[:, count:].argmax(1)] = True
        score = classes.lesion_score(probabilities)
        return Decision(labels, score, score >= self.threshold)


def _shown(threshold: float) -> str:
    """Three digits would round a high threshold to 1."""
    return f"{threshold:.3g}" if threshold < 0.999 else f"{threshold:.6g}"
