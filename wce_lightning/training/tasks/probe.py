"""A linear classifier on a frozen encoder."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.models.backbones import is_backbone
from wce_lightning.models.network import Architecture, Network
from wce_lightning.training.datamodule import FrameDataModule, Needs
from wce_lightning.training.tasks.classifiers import Classifier


def names_a_run(encoder: str) -> bool:
    return Path(encoder).expanduser().exists() or not is_backbone(encoder)


class LinearProbe(Classifier):
    """The second stage of the DSCL paper.

    Args:
        encoder: A run folder or checkpoint, or a timm name for that backbone's published weights.
    """

    def __init__(self, encoder: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoder = encoder
        source = load_model(encoder) if names_a_run(encoder) else None
        self._source_origin = source and source.origin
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
            self.weights = None
            heads = ("classifier.", "embedding.")
            frozen = {name: w for name, w in source.network.state_dict().items() if not name.startswith(heads)}
            self.network.load_state_dict(frozen, strict=False)
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad = name.startswith("classifier.")
        self.train()

    def prepare(self, data: FrameDataModule, fresh: bool = True) -> None:
        if source := self._source_origin:
            # A copy that is also in this run's training frames is the data's leak, and `audit` reports it.
            foreign = np.setdiff1d(source.seen, data.fold.column("digest", "train"))
            if leaked := int(np.isin(data.fold.column("digest", "test"), foreign).sum()):
                raise InputError(
                    f"The encoder {self.encoder} was trained on {leaked:,} of this run's test frames "
                    f"({source.description}). Leave out the data settings to take its split, or pretrain on this one."
                )
        super().prepare(data, fresh)
        if source:
            self.origin = replace(self.origin, seen=torch.cat([self.origin.seen, source.seen]).unique())

    def parameters_by_rate(self) -> dict[str, Iterable[nn.Parameter]]:
        return {"head_lr": super().parameters_by_rate()["head_lr"]}

    def train(self, mode: bool = True) -> Self:
        """A frozen encoder would still update its BatchNorm statistics."""
        super().train(mode)
        self.network.eval()
        return self
