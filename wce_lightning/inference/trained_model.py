"""A trained model, and the record of it that a checkpoint holds: tensors and plain values only."""

import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import torch

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.adaptation.local_head import Adaptation
from wce_lightning.inference.origin import Origin
from wce_lightning.inference.rebuilding import BuiltBy, describe
from wce_lightning.models.network import Network
from wce_lightning.storage.files import write_bytes
from wce_lightning.storage.migrations import FORMAT
from wce_lightning.storage.private import without_paths

PREFIX = "network."  # of the network's weights in a checkpoint's `state_dict`


@dataclass(frozen=True)
class TrainedModel:
    """All that is needed to use a network.

    A checkpoint holds each field under its name. A new field of plain values needs only a default, which older
    checkpoints then take.
    """

    network: Network
    classes: Classes
    preprocessing: Preprocessing
    origin: Origin
    method: str  # the name of the task's class
    calibration: Calibration = field(default_factory=Calibration)
    gallery: Gallery | None = None  # a classifier gets its gallery with its last epoch
    familiarity: dict[str, Any] | None = None  # what the training frames look like
    checked_half: str | None = None  # the half precision in which its decisions were found to hold
    built_by: BuiltBy | None = None  # the task, for a network that its architecture does not describe
    members: tuple["TrainedModel", ...] = ()  # of an ensemble, whose network averages them
    adaptation: Adaptation | None = None  # what `wce adapt` and `wce enroll` added
    example_names: Mapping[str, str] = field(default_factory=dict)  # by the gallery's ids; never stored

    @classmethod
    def from_record(cls, record: Mapping[str, Any], network: Network) -> "TrainedModel":
        """Read what `record` wrote of a single model, around a network that is already built."""
        values = {name: record[name] for name in _STORED_FIELDS if name in record}
        values |= {
            "classes": Classes.from_record(record["classes"]),
            "preprocessing": Preprocessing(**record["preprocessing"]),
            "origin": Origin(**record["origin"]),
            "calibration": Calibration.from_record(record["calibration"]),
            "gallery": record["gallery"] and Gallery(**record["gallery"]).cpu(),
            "adaptation": read_adaptation(record),
            "example_names": record.get("example_names", {}),
        }
        return cls(network, **values)

    def record(self) -> dict[str, Any]:
        """Return what a checkpoint holds under the key `wce`, beside Lightning's own keys."""
        adaptation = self.adaptation and self.adaptation.record()
        common = {"format": FORMAT, "calibration": self.calibration.record(), "adaptation": adaptation}
        if self.members:
            return common | {"members": [member.record() for member in self.members]}
        return {
            **{name: getattr(self, name) for name in _STORED_FIELDS},
            **common,
            **describe(self.network),
            "classes": self.classes.record(),
            "preprocessing": asdict(self.preprocessing),
            "origin": self.origin.record(),
            "built_by": without_paths(self.built_by),
            "gallery": self.gallery and self.gallery.state(),
        }

    def save(self, path: Path) -> None:
        """Write a checkpoint that serves every command, but holds no training state."""
        write_checkpoint(path, {"wce": self.record(), "state_dict": self.network.state_dict(prefix=PREFIX)})

    @property
    def trained_classes(self) -> list[str]:
        """The classes that had training frames, as opposed to enrolled ones."""
        if self.gallery is None:
            return list(self.classes)
        return [self.classes[number] for number in self.gallery.labels[~self.gallery.enrolled].unique().tolist()]

    def as_trained(self) -> "TrainedModel":
        """Return the model as it was before any adapting or enrolling. It shares this one's network."""
        model = replace(self, adaptation=None, calibration=self.adaptation.home) if self.adaptation else self
        if self.gallery is None or not self.gallery.has_enrolled:
            return model
        gallery, head = self.gallery.without_enrolled(), self.network.architecture.classes
        names = self.classes[: max(head, int(gallery.labels.max()) + 1)]  # enrolled classes come last
        return replace(model, gallery=gallery, classes=self.classes.only(names))


def read_adaptation(record: Mapping[str, Any]) -> Adaptation | None:
    """Return the adaptation that the record of a model or an ensemble holds, if any."""
    return Adaptation.from_record(record["adaptation"]) if record.get("adaptation") else None


_STORED_FIELDS = [one.name for one in fields(TrainedModel) if one.name not in ("network", "members", "example_names")]


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Write a checkpoint whole or not at all."""
    buffer = io.BytesIO()  # torch's own writer hides a full disk behind an unrelated error
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())
