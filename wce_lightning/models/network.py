"""The part of a method that is kept for inference."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from wce_lightning.models.backbones import Backbone
from wce_lightning.models.local_evidence import LocalEvidence
from wce_lightning.models.saliency import SaliencySampler
from wce_lightning.models.whitening import Whitening

KNOWN_NETWORKS: dict[str, type["Network"]] = {}  # the subclasses that this process has imported


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a `Network`, in values that a checkpoint can hold safely."""

    backbone: str
    image_size: int
    classes: int = 0  # outputs of the linear classifier; 0 for none
    embedding_size: int = 0  # outputs of the linear embedding; 0 embeds with the backbone's features
    normalize: bool = True
    sampler: str | None = None  # backbone of a saliency sampler in front
    whiten: bool = False
    stages: int = 0  # cut the backbone after this many of its four; 0 keeps it whole
    rotations: int = 1  # quarter turns whose features are averaged outside training
    mirrors: bool = False  # and the mirror image of each turn
    drop_path: float = 0.0  # the rate of stochastic depth
    head_norm: bool = False  # a LayerNorm after pooling
    zero_last_scale: bool = True  # timm's start of a ResNet's blocks, not torchvision's
    local_evidence: bool = False  # the classifier scores each cell, and the evidence is pooled
    peaks: bool = False  # the embedding has each channel's maximum over the cells beside its mean

    @property
    def views(self) -> int:
        """Passes through the encoder for each frame, outside training."""
        return self.rotations * (2 if self.mirrors else 1)


class NetworkOutputs(NamedTuple):
    """What a network makes of a batch."""

    embeddings: Tensor  # [B, D]
    logits: Tensor  # [B, classes]; [B, 0] without a classifier


def to_images(frames: Tensor) -> Tensor:
    """Turn 8-bit `[B, H, W, 3]` into `[B, 3, H, W]` in [0, 1]. The memory stays channels-last."""
    return frames.permute(0, 3, 1, 2).float().div_(255)


def qualified_name(kind: type) -> str:
    """Return the name under which a checkpoint knows a class."""
    return f"{kind.__module__}.{kind.__qualname__}"


class Network(nn.Module):
    """8-bit frames `[B, H, W, 3]` to embeddings and logits, in fp32 whatever the type of the weights.

    A checkpoint rebuilds a subclass from the arguments that it was given, once its module has been imported.
    """

    given: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        KNOWN_NETWORKS[qualified_name(cls)] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Keep the arguments, so that a checkpoint can build a user's own network again."""
        network = super().__new__(cls)
        network.__dict__["given"] = args, kwargs
        return network

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        size = architecture.image_size
        self.sampler = SaliencySampler(architecture.sampler, size) if architecture.sampler else None
        self.whitening = Whitening() if architecture.whiten else None
        self.encoder = Backbone(
            architecture.backbone, size, architecture.stages, architecture.drop_path, architecture.zero_last_scale
        )
        if self.whitening:  # which takes the place of the backbone's own normalisation
            self.encoder.mean.zero_()
            self.encoder.std.fill_(1)
        width = self.encoder.width
        self.head_norm = nn.LayerNorm(width) if architecture.head_norm else None
        self.classifier = nn.Linear(width, architecture.classes) if architecture.classes else None
        self.embedding = nn.Linear(width, architecture.embedding_size) if architecture.embedding_size else None
        self.evidence = LocalEvidence(architecture.classes) if architecture.local_evidence else None

    def forward(self, frames: Tensor) -> NetworkOutputs:
        """Run on a batch. Outside training, the result is the mean over the turns and mirror images."""
        images = to_images(frames)
        images = self.sampler(images) if self.sampler else images
        if self.training:
            return self.read(self.encode(images))
        architecture = self.architecture
        if architecture.views > 1:
            sides = [images, images.flip(3)] if architecture.mirrors else [images]
            images = torch.cat([side.rot90(turn, (2, 3)) for side in sides for turn in range(architecture.rotations)])
        encoded = self.encode(images)
        # The heads cost little, and in half precision their logits would give many frames the same score.
        with torch.autocast(frames.device.type, enabled=False):
            return self.read(encoded.to(next(self.parameters()).dtype), architecture.views)

    def read(self, encoded: Tensor, views: int = 1) -> NetworkOutputs:
        """Turn what `encode` gives into embeddings and logits. With `views`, that is `[views * B, ...]`."""

        def over_views(values: Tensor) -> Tensor:
            return values if views == 1 else values.unflatten(0, (views, -1)).mean(0)

        features = over_views(self.pool(encoded))
        embeddings, logits = self.heads(features)
        if self.architecture.peaks:
            peaks = over_views(self.cells(encoded).amax(1))
            embeddings = nn.functional.normalize(torch.cat([features, peaks], 1).to(torch.float32))
        if self.evidence is not None and self.classifier is not None:
            logits = over_views(self.evidence(self.classifier(self.cells(encoded))))
        return NetworkOutputs(embeddings, logits)

    def cells(self, encoded: Tensor) -> Tensor:
        """Turn a shortened backbone's `[B, D, H, W]` into the features of each cell, `[B, H * W, D]`."""
        cells = encoded.flatten(2).transpose(1, 2)
        return cells if self.head_norm is None else self.head_norm(cells)

    def encode(self, images: Tensor) -> Tensor:
        """Return the cells `[B, D, H, W]` of a shortened backbone, or the features `[B, D]` of a whole one."""
        output = self.encoder(self.whitening(images) if self.whitening else images)
        return output[-1] if self.architecture.stages else output

    def pool(self, encoded: Tensor) -> Tensor:
        """Turn what `encode` gives into the features `[B, D]` that the heads read."""
        features = encoded.mean((2, 3)) if self.architecture.stages else encoded
        return features if self.head_norm is None else self.head_norm(features)

    def heads(self, features: Tensor) -> NetworkOutputs:
        """Turn features `[B, D]` into embeddings and logits."""
        embeddings = (features if self.embedding is None else self.embedding(features)).to(torch.float32)
        if self.architecture.normalize:
            embeddings = nn.functional.normalize(embeddings)
        logits = features[:, :0] if self.classifier is None else self.classifier(features)
        return NetworkOutputs(embeddings, logits.to(torch.float32))
