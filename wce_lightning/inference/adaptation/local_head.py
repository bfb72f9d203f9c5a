"""What `wce adapt` and `wce enroll` add to a model. It reads embeddings, so a stored scan needs no second pass."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.inference.adaptation.background import Background, Detectors

LEAST = 1e-30  # of a probability whose logarithm is taken
# An enrolled class's log odds are GAIN * asinh(STEEPNESS * margin). They pass from 3% to 97% within a tenth of a
# standard deviation of its threshold, so no other frame's lesion score moves. Beyond that they grow slowly enough to
# keep frames in order in single precision.
GAIN, STEEPNESS = 2.5, 20.0


@dataclass(frozen=True)
class Ranking:
    """A frame's new log odds of a lesion: its best detector's score, plus a multiple of the model's own log odds."""

    detectors: Detectors
    own_weight: float

    def __call__(self, embeddings: np.ndarray, own_log_odds: np.ndarray) -> np.ndarray:
        """Turn unit embeddings `[N, D]` and the model's own log odds `[N]` into `[N]`."""
        return np.asarray(self.detectors(embeddings).max(1) + self.own_weight * own_log_odds)

    def scaled(self, factor: float, shift: float) -> Self:
        """Return the ranking whose log odds are a positive `factor` times these, plus `shift`."""
        return type(self)(self.detectors.scaled(factor, shift), factor * self.own_weight)


@dataclass(frozen=True)
class Enrolled:
    """The `K` classes that were enrolled. One wins a frame if it beats its threshold and every rival."""

    detectors: Detectors
    classes: np.ndarray  # [K], their numbers
    thresholds: np.ndarray  # [K]
    rivals: Detectors  # of the `T` trained lesion classes
    rival_classes: np.ndarray  # [T]
    false_alarms: float  # the share of the usual frames that reaches each threshold


@dataclass(frozen=True)
class Adaptation:
    """All that a model has learnt since its training."""

    home: Calibration  # that the model had before
    background: Background | None = None  # a sample of the hospital's frames, for later enrolments
    ranking: Ranking | None = None
    enrolled: Enrolled | None = None
    familiar_up_to: float = 1.0  # the strangeness of the hospital's usual frames, which is 1 from now on

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read what `record` wrote."""
        parts = {name: _from_plain(kind, record[name]) for name, kind in _PARTS.items()}
        return cls(Calibration.from_record(record["home"]), familiar_up_to=record["familiar_up_to"], **parts)

    def record(self) -> dict[str, Any]:
        """Return this adaptation as tensors and plain values."""
        parts = {name: _plain(getattr(self, name)) for name in _PARTS}
        return {"home": self.home.record(), "familiar_up_to": self.familiar_up_to, **parts}

    @property
    def changes_outputs(self) -> bool:
        """Whether there is more to it than a threshold."""
        return self.ranking is not None or self.enrolled is not None or self.familiar_up_to != 1


class LocalHead(nn.Module):
    """Turns embeddings `[B, D]` and the trained classes' probabilities into those of all `classes`."""

    is_lesion: Tensor
    constants: Tensor
    thresholds: Tensor
    is_same_class: Tensor
    to_class: Tensor
    takes_from: Tensor

    def __init__(self, adaptation: Adaptation, classes: Classes, trained: int) -> None:
        super().__init__()
        ranking, enrolled = adaptation.ranking, adaptation.enrolled
        is_lesion = classes.having("lesion")
        self.register_buffer("is_lesion", torch.tensor(is_lesion).float())
        self.ranking = _linear(ranking.detectors) if ranking else None
        self.own_weight = ranking.own_weight if ranking else 0.0
        self.familiar_up_to = adaptation.familiar_up_to
        self.register_buffer("constants", torch.tensor([self.own_weight, self.familiar_up_to]))  # for the fingerprint
        self.enrolled = _linear(enrolled.detectors) if enrolled else None
        self.rivals = _linear(enrolled.rivals) if enrolled and len(enrolled.rival_classes) else None
        if enrolled:
            # A landmark takes nothing from a lesion, unless the model knows nothing but lesions.
            takes_all = is_lesion[enrolled.classes] | is_lesion[:trained].all()
            buffers = {
                "thresholds": enrolled.thresholds,
                "is_same_class": np.equal.outer(enrolled.classes, enrolled.rival_classes),
                "to_class": np.equal.outer(enrolled.classes, np.arange(len(classes))),
                "takes_from": np.logical_or.outer(takes_all, ~is_lesion),
            }
            for name, values in buffers.items():
                self.register_buffer(name, torch.tensor(values).float())

    def forward(self, embeddings: Tensor, trained: Tensor) -> Tensor:
        """Rank the frames anew, and then give the enrolled classes their share."""
        unit = nn.functional.normalize(embeddings)
        probabilities = nn.functional.pad(trained.clamp(min=LEAST), (0, len(self.is_lesion) - trained.shape[1]))
        if self.ranking is not None:
            probabilities = self._ranked(self.ranking(unit).amax(1, keepdim=True), probabilities)
        if self.enrolled is not None:
            probabilities = self._shared(self.margins(unit), probabilities)
        return probabilities

    def margins(self, unit: Tensor) -> Tensor:
        """Return `[B, K]`: by how many standard deviations each enrolled class beats its threshold and its rivals."""
        assert self.enrolled is not None
        to_beat = self.thresholds
        if self.rivals is not None:
            rivals = self.rivals(unit)[:, None].masked_fill(self.is_same_class > 0.5, -torch.inf)
            to_beat = torch.maximum(to_beat, rivals.amax(2))
        margins: Tensor = self.enrolled(unit) - to_beat
        return margins

    def _ranked(self, best: Tensor, probabilities: Tensor) -> Tensor:
        """The lesion classes keep their proportions, and so do the others."""
        lesions, others = probabilities * self.is_lesion, probabilities * (1 - self.is_lesion)
        of_lesions, of_others = lesions.sum(1, keepdim=True), others.sum(1, keepdim=True)
        log_odds = best + self.own_weight * (of_lesions.log() - of_others.log())
        sides = torch.cat([log_odds, torch.zeros_like(log_odds)], 1).softmax(1)
        return sides[:, :1] * (lesions / of_lesions) + sides[:, 1:] * (others / of_others)

    def _shared(self, margins: Tensor, probabilities: Tensor) -> Tensor:
        shares = nn.functional.pad(GAIN * (STEEPNESS * margins).asinh(), (1, 0)).softmax(1)
        kept = shares[:, :1] + shares[:, 1:] @ (1 - self.takes_from)
        won = shares[:, 1:] * (probabilities @ self.takes_from.T)
        return kept * probabilities + won @ self.to_class


def _linear(detectors: Detectors) -> nn.Linear:
    count, width = detectors.weights.shape
    layer: nn.Linear = nn.utils.skip_init(nn.Linear, width, count)
    layer.load_state_dict({"weight": torch.tensor(detectors.weights), "bias": torch.tensor(detectors.offsets)})
    return layer.requires_grad_(False)


_PARTS = {"background": Background, "ranking": Ranking, "enrolled": Enrolled}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return torch.tensor(value)
    if is_dataclass(value):
        return {one.name: _plain(getattr(value, one.name)) for one in fields(value)}
    return value


def _from_plain(kind: Any, value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.cpu().numpy()
    if isinstance(value, Mapping):
        return kind(**{one.name: _from_plain(one.type, value[one.name]) for one in fields(kind)})
    return value
