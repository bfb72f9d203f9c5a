"""The settings under which a study's stored probabilities become findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from wce_lightning.calibration import DEFAULT_THRESHOLD, Calibration, Decision
from wce_lightning.classes import Classes
from wce_lightning.errors import InputError, first_few

GAP = 3  # distinct frames, for a model with several labels a frame


@dataclass(frozen=True)
class Rule:
    """What a scan was asked for, as `findings.json` stores it. Two equal rules give the same findings."""

    classes: Classes
    threshold: float  # the lesion score from which a frame is flagged
    label_thresholds: Mapping[str, float] = field(default_factory=dict)  # of labels that do not exclude each other
    gap: int | None = None  # None makes one event of each flagged stretch, and bridges nothing
    capture_rate: float | None = None
    sensitivity: float | None = None  # that was asked for
    validation_sensitivity: float | None = field(default=None, compare=False)  # that the threshold had
    threshold_from: Literal["model", "adapting", "flag", "earlier default"] = field(default="model", compare=False)

    @classmethod
    def create(
        cls,
        classes: Classes,
        calibration: Calibration,
        sensitivity: float | None = None,
        gap: int | None = None,
        capture_rate: float | None = None,
    ) -> Self:
        """Return the rule of a calibration on which `--sensitivity` or `--threshold` has already been set."""
        if gap is not None and gap < 0:
            raise InputError(f"--gap is {gap}. Use 0 or more frames.")
        if capture_rate is not None and not 0 < capture_rate < np.inf:
            raise InputError(
                f"--capture_rate is {capture_rate}. Use the frames that the capsule took in a second, such as 2."
            )
        is_asked_for = sensitivity is not None or calibration.fixed_threshold is not None
        own, curve = calibration.label_thresholds, calibration.curve
        return cls(
            classes=classes,
            threshold=calibration.threshold,
            label_thresholds={name: own.get(name, DEFAULT_THRESHOLD) for name in classes[: classes.independent]},
            gap=GAP if gap is None and classes.several_labels else gap,
            capture_rate=capture_rate,
            sensitivity=sensitivity,
            validation_sensitivity=None if curve is None else curve.sensitivity_at(calibration.threshold),
            threshold_from="flag" if is_asked_for else "adapting" if calibration.local else "model",
        )

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read what `record` wrote."""
        return cls(Classes.from_record(record), **{name: record[name] for name in _PLAIN_FIELDS})

    def record(self) -> dict[str, Any]:
        """Return this rule as plain values."""
        for_readers = {"normal": self.classes.named("normal"), "multilabel": self.classes.several_labels}
        return self.classes.record() | for_readers | {name: getattr(self, name) for name in _PLAIN_FIELDS}

    def decide(self, probabilities: np.ndarray) -> Decision:
        """Decide frames from their probabilities `[N, C]`, as every other use of the model does."""
        calibration = Calibration(label_thresholds=self.label_thresholds, fixed_threshold=self.threshold)
        return calibration.decide(self.classes, probabilities)

    def keeps(self, stored: "Rule") -> bool:
        """Tell whether a finished scan, which was decided by `stored`, stays as it is.

        The command that made a scan must not change its findings after an upgrade, since a reader may have decided
        them. So an earlier default threshold stays until a flag asks for another rule.
        """
        if self.threshold_from == "model" and stored.threshold_from == "earlier default":
            as_then = replace(self, classes=stored.classes, threshold=stored.threshold)
            return as_then == stored and self.classes.named("lesion") == stored.classes.named("lesion")
        return self == stored


_PLAIN_FIELDS = [name for name in Rule.__annotations__ if name != "classes"]


def scanned_classes(classes: Classes, normal: Sequence[str] | None) -> Classes:
    """Return a model's classes under `--normal`, or refuse them if they cannot tell a lesion from no lesion.

    The named classes are no findings. Landmarks, sections and poor views stay what they are.
    """
    names = {classes.match(name) for name in normal or ()}
    if names:
        roles = {name: "normal" if name in names else "lesion" for name in classes.named("normal", "lesion")}
        classes = classes.with_roles(roles)
    if None in names or not classes.tells_lesions:
        raise InputError(f"Name the classes that are not findings with --normal: some of {first_few(classes, 20)}.")
    return classes
