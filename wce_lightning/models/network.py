"""The part of a method that is kept for inference."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from wce_lightning.models.backbones import Backbone
from wce_lightning.models.saliency import SaliencySampler
from wce_lightning.models.whitening import Whitening


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a `Network`, in values that a checkpoint can hold safely."""

    backbone: str
    image_size: int
    classes: int = 0  # outputs of the linear classifier; 0 for none
    embedding_size: int = 0  # outputs of the linear embedding; 0 embeds with the backbone's features
    normalize: bool = True
    sampler: str | None = None  # backbone of a saliency sampler in front
    # A scan names its model by a hash of this class's repr, so later fields stay out of it.
    whiten: bool = field(default=False, repr=False)
    stages: int = field(default=0, repr=False)  # cut the backbone after this many of its four; 0 keeps it whole
    rotations: int = field(default=1, repr=False)  # quarter turns whose features are averaged outside training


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
        self.whitening = Whitening() if architecture.whiten else None
        self.encoder = Backbone(architecture.backbone, size, architecture.stages)
        if self.whitening:  # which takes the place of the backbone's own normalisation
            self.encoder.mean.zero_()
            self.encoder.std.fill_(1)
        width = self.encoder.width
        self.classifier = nn.Linear(width, architecture.classes) if architecture.classes else None
        self.embedding = nn.Linear(width, architecture.embedding_size) if architecture.embedding_size else None

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        images = to_images(frames)
        images = self.sampler(images) if self.sampler else images
        if (turns := self.architecture.rotations) > 1 and not self.training:
            turned = torch.cat([images.rot90(turn, (2, 3)) for turn in range(turns)])
            features = self.pool(self.encode(turned)).unflatten(0, (turns, -1)).mean(0)
        else:
            features = self.pool(self.encode(images))
        embeddings = (self.embedding(features) if self.embedding else features).to(torch.float32)
        if self.architecture.normalize:
            embeddings = nn.functional.normalize(embeddings)
        return embeddings, self.classifier(features) if self.classifier else features[:, :0]

    def encode(self, images: Tensor) -> Tensor:
        """Images to the cells `[B, D, H, W]` of a shortened backbone, or the features `[B, D]` of a whole one."""
        output = self.encoder(self.whitening(images) if self.whitening else images)
        return output[-1] if self.architecture.stages else output

    def pool(self, encoded: Tensor) -> Tensor:
        return encoded.mean((2, 3)) if self.architecture.stages else encoded
