"""A linear classifier on a frozen encoder."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from torch import nn

from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.models.backbones import is_backbone
from wce_lightning.models.network import Architecture, Network
from wce_lightning.training.batches import Needs
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.tasks import wording
from wce_lightning.training.tasks.classifiers import Classifier


def names_a_run(encoder: str) -> bool:
    """Tell whether `model.encoder` is a run, and not a timm name."""
    return Path(encoder).expanduser().exists() or not is_backbone(encoder)


class LinearProbe(Classifier):
    """The second stage of the DSCL paper.

    Args:
        encoder: A run folder or checkpoint, or a timm name for that backbone's published weights.
    """

    def __init__(self, encoder: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoder = encoder = str(encoder)
        source = load_model(encoder) if names_a_run(encoder) else None
        base = source.network.architecture if source else Architecture(encoder, self.image_size)
        self.backbone, self.pretrained = base.backbone, source is None
        if source and base.image_size != self.image_size:
            raise InputError(
                f"{encoder} was trained at {base.image_size} px, but data.image_size is {self.image_size}. "
                "Leave it out, or give the probe the overlays that the encoder had."
            )
        self.network = Network(replace(base, classes=len(self.classes), embedding_size=0, normalize=True))
        if base.sampler:
            self.needs = Needs(passes=2, large_in_training=True, large_in_testing=True)
        if source:
            self.weights, self.origin, self.starts_from = None, source.origin, encoder
            heads = ("classifier.", "embedding.")
            frozen = {name: w for name, w in source.network.state_dict().items() if not name.startswith(heads)}
            self.network.load_state_dict(frozen, strict=False)
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad = name.startswith("classifier.")
        self.train()

    @classmethod
    def describe(cls, settings: wording.Settings) -> str:
        """Describe the classifier. The run that the encoder comes from describes that."""
        encoder = "the pretrained encoder"
        if is_backbone(settings["encoder"]):
            encoder = f"{wording.backbone(settings['encoder'])} with its published pretrained weights"
        return (
            f"A linear classifier was trained on the features of {encoder}, which stayed frozen. The loss was "
            f"{wording.cross_entropy(settings)}. {wording.optimizer(settings, head_lr='the classifier')}"
        )

    def prepare(self, data: DataInfo, fresh: bool = True) -> None:
        """Refuse an encoder that was trained on this run's test frames."""
        if self.starts_from and (leaked := data.origin.leaked_frames(self.origin, data.test_digests)):
            raise InputError(
                f"The encoder {self.encoder} was trained on {leaked:,} of this run's test frames "
                f"({self.origin.description}). Leave out the data settings to take its split, or pretrain on this one."
            )
        super().prepare(data, fresh)

    def remarks(self) -> list[str]:
        """Also say where the encoder comes from."""
        frozen = f"The frozen {self.backbone} comes from {self.encoder}"
        return [*super().remarks(), f"{frozen}; model.backbone and model.pretrained have no effect."]

    @classmethod
    def arguments_to_load(cls, file: Path, content: dict[str, Any]) -> dict[str, Any]:
        """Name the probe itself as the encoder, so that the run which it came from need not exist any more."""
        return super().arguments_to_load(file, content) | {"encoder": str(file)}

    def parameters_by_rate(self) -> dict[str, Iterable[nn.Parameter]]:
        """Return the classifier's parameters, which alone learn."""
        return {"head_lr": [one for one in super().parameters_by_rate()["head_lr"] if one.requires_grad]}

    def train(self, mode: bool = True) -> Self:
        """Keep the network in evaluation mode, since a frozen encoder would still update its BatchNorm statistics."""
        super().train(mode)
        self.network.eval()
        return self
