"""A trained model, and the record of it that a checkpoint holds: tensors and plain values only."""

import io
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.rebuilding import BuiltBy, describe
from wce_lightning.models.network import Network
from wce_lightning.storage.files import write_bytes

FORMAT = 2
PREFIX = "network."
SINCE_FORMAT_2 = ("roles", "operating", "familiarity", "titles", "label_thresholds", "built_by")


@dataclass(frozen=True)
class Origin:
    """The data that a model was trained on."""

    settings: dict[str, Any]  # the arguments that choose the frames, the split and the preprocessing
    fingerprints: dict[str, str]  # of the `data` and of the `split`
    held_out: dict[str, Tensor]  # keys of the `val` and `test` frames
    groups: dict[str, list[str]]  # of those frames
    seen: Tensor  # digests of the frames that shaped the weights, in this run or its encoder's
    validated: Tensor  # digests of the validation frames
    description: str
    verdict: str
    leaks: bool = False
    enrolled: tuple[int, ...] = ()  # digests of the frames that `wce enroll` added


@dataclass(frozen=True)
class TrainedModel:
    network: Network
    classes: list[str]
    preprocessing: Preprocessing
    gallery: Gallery | None  # a classifier gets its gallery with its last epoch
    temperature: float
    origin: Origin
    method: str
    roles: dict[str, str] = field(default_factory=dict)  # for `Classes.of`
    operating: dict[str, Any] | None = None  # what sets the lesion threshold; None if no held-out frames did
    familiarity: dict[str, Any] | None = None  # what the training frames look like
    titles: dict[str, str] = field(default_factory=dict)  # plain names of classes that are codes
    label_thresholds: dict[str, float] = field(default_factory=dict)  # of the classes that are independent labels
    built_by: BuiltBy | None = None  # the task, for a network that its architecture does not describe
    members: tuple["TrainedModel", ...] = ()  # of an ensemble, whose network averages them

    @property
    def trained_classes(self) -> list[str]:
        """Those with training frames, as opposed to enrolled ones."""
        if self.gallery is None:
            return self.classes
        return [self.classes[number] for number in self.gallery.labels[~self.gallery.enrolled].unique().tolist()]

    def meaning(self) -> dict[str, Any]:
        """How to read the outputs, in plain values: the fields that a `Predictor` and an export take over."""
        stored = {name: getattr(self, name) for name in ("roles", "operating", "titles", "label_thresholds")}
        return stored | {"independent": self.network.architecture.independent}

    def record(self) -> dict[str, Any]:
        """What a checkpoint holds under the key `wce`, beside Lightning's own keys."""
        later = {name: getattr(self, name) for name in SINCE_FORMAT_2}
        if self.members:
            return {"format": FORMAT, "members": [member.record() for member in self.members], **later}
        return {
            "format": FORMAT,
            "method": self.method,
            **describe(self.network, self.built_by),
            "classes": self.classes,
            "preprocessing": asdict(self.preprocessing),
            "gallery": self.gallery and self.gallery.state(),
            "temperature": self.temperature,
            "origin": dict(vars(self.origin)),
            **later,
        }

    def save(self, path: Path) -> None:
        write_checkpoint(path, {"wce": self.record(), "state_dict": self.network.state_dict(prefix=PREFIX)})


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # torch's own writer hides a full disk behind an unrelated error
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())
