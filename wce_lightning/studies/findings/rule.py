"""What turns a frame's probabilities into a score and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from wce_lightning.classes import Classes
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.predictor import Predictor
from wce_lightning.operating_point import OperatingCurve

THRESHOLD = 0.5
GAP = 3  # distinct frames, for a model with several labels a frame
_EDGE = 1e-6  # single precision rounds a probability nearer to 0 or 1 than this


@dataclass(frozen=True)
class Rule:
    """A frame is a hit when its score is at least `threshold`."""

    classes: Classes
    threshold: float
    label_thresholds: tuple[float, ...]  # of the leading classes, which do not exclude each other; else empty
    gap: int | None  # None keeps a finding whole, as one event, and bridges nothing
    capture_rate: float | None
    sensitivity: float | None  # that was asked for
    operating: OperatingCurve | None  # None if it says nothing about this rule

    @classmethod
    def create(
        cls,
        predictor: Predictor,
        normal: Sequence[str] | None = None,
        threshold: float | None = None,
        sensitivity: float | None = None,
        gap: int | None = None,
        capture_rate: float | None = None,
    ) -> Self:
        _check_numbers(gap, capture_rate)
        own = predictor.classes
        classes = _with_normal(own, normal) if normal else own
        if not classes.tells_lesions:
            raise InputError(f"Name the classes that are not findings with --normal: some of {first_few(own, 20)}.")
        calibration = predictor.calibration.for_roles(own, classes).at(sensitivity, threshold)
        operating = calibration.curve
        if sensitivity is not None:
            threshold = calibration.threshold
        labels = tuple(
            threshold
            if threshold is not None and role == "lesion"
            else calibration.label_thresholds.get(name, THRESHOLD)
            for name, role in list(classes.as_dict().items())[: classes.independent]
        )
        if labels and threshold is None:
            operating = None
        gap = GAP if gap is None and labels else gap
        threshold = THRESHOLD if threshold is None else threshold
        return cls(classes, threshold, labels, gap, capture_rate, sensitivity, operating)

    def settings(self) -> dict[str, Any]:
        """As `findings.json` has them. A scan with the same ones needs no new decision."""
        return {
            "normal": self.classes.named("normal"),
            "roles": self.classes.as_dict(),
            "multilabel": bool(self.label_thresholds),
            "threshold": self.threshold,
            "label_thresholds": dict(zip(self.classes.names, self.label_thresholds, strict=False)),
            "sensitivity": self.sensitivity,
            "validation_sensitivity": self.operating and self.operating.sensitivity_at(self.threshold),
            "gap": self.gap,
            "capture_rate": self.capture_rate,
        }

    def in_words(self) -> str:
        if self.operating:
            said = (
                f"Threshold {self.threshold:.3g} had a lesion sensitivity of "
                f"{self.operating.sensitivity_at(self.threshold):.3f} on the {self.operating.source}."
            )
            advice = self.operating.caution(self.sensitivity) if self.sensitivity else "--sensitivity sets another."
            return f"{said} {advice or ''}".strip()
        if set(self.label_thresholds) - {self.threshold}:
            return "Each label has the threshold that validation chose for it, unless --threshold sets the lesions'."
        return f"The lesion sensitivity of threshold {self.threshold:.3g} is not known for this model."

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """`[N, C]` to `[N]`: the probability of any lesion, or the strength of the strongest lesion label."""
        lesions = self.classes.having("lesion")
        if self.label_thresholds:
            return np.asarray(self._shifted(probabilities)[:, lesions].max(1))
        # In double precision, so that frames which the model is all but sure of still have an order.
        return np.asarray((1 - probabilities[:, ~lesions].sum(1, dtype=float)).clip(0))

    def labels(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which classes each frame shows, and how strongly: both `[N, C]`. Sections are decided elsewhere."""
        if self.label_thresholds:
            strengths = self._shifted(probabilities)
            return (strengths >= self.threshold) & ~self.classes.having("section"), strengths
        lesions, scores = self.classes.having("lesion"), self.scores(probabilities)[:, None]
        columns = np.arange(len(lesions))
        leading = columns == np.where(lesions, probabilities, -1).argmax(1, keepdims=True)
        likeliest = (columns == probabilities.argmax(1, keepdims=True)) & self.classes.having("landmark", "poor_view")
        return (leading & (scores >= self.threshold)) | likeliest, np.where(lesions, scores, probabilities)

    def _shifted(self, probabilities: np.ndarray) -> np.ndarray:
        """Each label's odds, scaled so that its own threshold lands on the common one."""
        strengths = probabilities.astype(float)
        for column, own in enumerate(self.label_thresholds):
            if own != self.threshold:
                own, present = np.clip(own, _EDGE, 1 - _EDGE), strengths[:, column]
                odds = present * (1 - own) * self.threshold
                strengths[:, column] = odds / (odds + (1 - present) * own * (1 - self.threshold))
        return strengths


def _check_numbers(gap: int | None, rate: float | None) -> None:
    if gap is not None and gap < 0:
        raise InputError(f"--gap is {gap}. Use 0 or more frames.")
    if rate is not None and not 0 < rate < np.inf:
        raise InputError(f"--capture_rate is {rate}. Use the frames that the capsule took in a second, such as 2.")


def _with_normal(classes: Classes, normal: Sequence[str]) -> Classes:
    """The named classes are no findings. Landmarks, sections and poor views stay what they are."""
    names = {classes.match(name) for name in normal}
    if None in names:
        raise InputError(
            f"Name the classes that are not findings with --normal: some of {first_few(classes.names, 20)}."
        )
    roles = {name: "normal" if name in names else "lesion" for name in classes.named("normal", "lesion")}
    return classes.with_roles(roles)
