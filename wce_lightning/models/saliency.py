"""The Saliency Augmentor, and the single-map sampler that it grew from."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wce_lightning.errors import InputError
from wce_lightning.models.backbones import Backbone
from wce_lightning.models.zoom import GRID, zoom


class Views(NamedTuple):
    images: Tensor  # [B, 5, 3, size, size]: the anchor, then one zoom for each stage
    saliency: Tensor  # [B, 4, 31, 31], each summing to 1
    logits: Tensor  # [B, classes], of the saliency network on the anchor


class SaliencyMap(nn.Module):
    """A stage's features to a distribution over the 31 x 31 cells."""

    def __init__(self, channels: int, temperature: float) -> None:
        super().__init__()
        if not temperature > 0:
            raise InputError(f"The saliency temperature is {temperature}. Use a value above 0, such as 0.1.")
        self.conv = nn.Conv2d(channels, 1, 1, bias=False)
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        # The low temperature would magnify the rounding of half precision.
        with torch.autocast(features.device.type, enabled=False):
            scores = self.conv(features.relu().to(self.conv.weight.dtype))
            scores = F.interpolate(scores, (GRID, GRID), mode="bilinear").flatten(1)
            return (scores / self.temperature).softmax(1).unflatten(1, (GRID, GRID))


class SaliencyAugmentor(nn.Module):
    """Large frames to a uniformly shrunk anchor and four zooms (Qiu et al., arXiv 2401.05771)."""

    def __init__(self, backbone: str, classes: int, size: int = 224, temperature: float = 0.1) -> None:
        super().__init__()
        self.size = size
        self.backbone = Backbone(backbone, size, stages=4)
        self.classifier = nn.Linear(self.backbone.width, classes)
        self.maps = nn.ModuleList(SaliencyMap(width, temperature) for width in self.backbone.widths)

    def forward(self, images: Tensor) -> Views:
        anchor = F.interpolate(images, (self.size, self.size), mode="area")
        stages = self.backbone(anchor)
        # Detached: the backbone learns from cross-entropy alone, and the maps from the zooms alone.
        saliency = torch.stack([to_map(stage.detach()) for to_map, stage in zip(self.maps, stages, strict=True)], 1)
        views = torch.cat([anchor[:, None], zoom(images, saliency, self.size)], 1)
        return Views(views, saliency, self.classifier(stages[-1].mean((2, 3))))


class SaliencySampler(nn.Module):
    """Large frames to one zoom, steered by the third stage (Recasens et al., ECCV 2018)."""

    def __init__(self, backbone: str, size: int = 224) -> None:
        super().__init__()
        self.size = size
        self.backbone = Backbone(backbone, size, stages=3)
        self.map = SaliencyMap(self.backbone.width, temperature=1.0)

    def forward(self, images: Tensor) -> Tensor:
        third = self.backbone(F.interpolate(images, (self.size, self.size), mode="area"))[-1]
        return zoom(images, self.map(third)[:, None], self.size)[:, 0]
