"""The part of a method that is kept for inference."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from wce_lightning.models.backbones import Backbone
from wce_lightning.models.saliency import SaliencySampler


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a `Network`, in values that a checkpoint can hold safely."""

    backbone: str
    image_size: int
    classes: int = 0  # outputs of the linear classifier; 0 for none
    embedding_size: int = 0  # outputs of the linear embedding; 0 embeds with the backbone's features
    normalize: bool = True
    sampler: str | None = None  # backbone of a saliency sampler in front


def to_images(frames: Tensor) -> Tensor:
    """8-bit `[B, H, W, 3]` to `[B, 3, H, W]` in [0, 1]. The memory stays channels-last."""
    return frames.permute(0, 3, 1, 2).float().div_(255)


class Network(nn.Module):
    """8-bit frames `[B, H, W, 3]` to embeddings `[B, D]` and logits `[B, classes]`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        size = architecture.image_size
        self.sampler = SaliencySampler(architecture.sampler, size) if architecture.sampler else None
        self.encoder = Backbone(architecture.backbone, size)
        width = self.encoder.width
        self.classifier = nn.Linear(width, architecture.classes) if architecture.classes else None
        self.embedding = nn.Linear(width, architecture.embedding_size) if architecture.embedding_size else None

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        images = to_images(frames)
        features = self.encoder(self.sampler(images) if self.sampler else images)
        embeddings = (self.embedding(features) if self.embedding else features).to(torch.float32)
        if self.architecture.normalize:
            embeddings = nn.functional.normalize(embeddings)
        return embeddings, self.classifier(features) if self.classifier else features[:, :0]
