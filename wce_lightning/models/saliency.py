"""The Saliency Augmentor, and the single-map sampler that it grew from."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wce_lightning.errors import InputError
from wce_lightning.models.backbones import Backbone, hub_descriptions
from wce_lightning.models.zoom import GRID, shrink, zoom

Maps = Literal["contrastive", "evidence"]

_DARK = 0.06  # mean brightness up to which a cell lies outside the field of view
_FLOOR = 0.05  # of an evidence map, before it is normalised; about a tenth of the whole


class Views(NamedTuple):
    """What the Saliency Augmentor makes of a batch of frames."""

    images: Tensor  # [B, 5, 3, size, size]: the anchor, then one zoom for each stage
    saliency: Tensor  # [B, 4, 31, 31], each summing to 1
    logits: Tensor  # [B, classes], of the saliency network on the anchor
    stage_logits: list[Tensor]  # [B, classes] from each evidence map, which is trained through them


def lit_cells(images: Tensor) -> Tensor:
    """Return a mask `[B, 961]` of the cells inside the field of view. In a black frame, all cells count."""
    lit = shrink(images.detach(), GRID).mean(1).flatten(1) > _DARK
    return lit | ~lit.any(1, keepdim=True)


def above_average(scores: Tensor, lit: Tensor) -> Tensor:
    """Turn scores `[B, 961]` into maps `[B, 31, 31]` that each sum to 1.

    A `lit` cell that scores above the mean of the lit cells weighs the square of its standard score. Every cell gets
    a small weight besides.
    """
    count = lit.sum(1, keepdim=True)
    mean = (scores * lit).sum(1, keepdim=True) / count
    above = (scores - mean) * lit
    # Standard scores ignore the features' scale, so unlike a softmax they do not collapse as it grows.
    variance = above.square().sum(1, keepdim=True) / count
    weights = above.relu().square() / variance.clamp(min=1e-12) + _FLOOR
    return F.normalize(weights, p=1).unflatten(1, (GRID, GRID))


class SaliencyMap(nn.Module):
    """The paper's saliency map: a 1 x 1 convolution of a stage's features, then a softmax over the cells."""

    def __init__(self, channels: int, temperature: float, align_corners: bool = False) -> None:
        super().__init__()
        if not temperature > 0:
            raise InputError(f"The saliency temperature is {temperature}. Use a value above 0, such as 0.1.")
        self.conv = nn.Conv2d(channels, 1, 1, bias=False)
        self.temperature = temperature
        self.align_corners = align_corners

    def forward(self, features: Tensor) -> Tensor:
        """Turn features `[B, C, H, W]` into maps `[B, 31, 31]` that each sum to 1."""
        # The low temperature would magnify the rounding of half precision.
        with torch.autocast(features.device.type, enabled=False):
            scores = self.conv(features.relu().to(self.conv.weight.dtype))
            scores = F.interpolate(scores, (GRID, GRID), mode="bilinear", align_corners=self.align_corners).flatten(1)
            return (scores / self.temperature).softmax(1).unflatten(1, (GRID, GRID))


class EvidenceMap(nn.Module):
    """A map of where a stage's features show a lesion. Class labels train it, and the zoom does not.

    A frame has a lesion if any of its cells does. No single cell shows that a frame is normal, so the logits of the
    `normal` classes are learnt constants.
    """

    lesion: Tensor

    def __init__(self, channels: int, classes: int, normal: Sequence[int]) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, classes, 1)
        is_lesion = torch.tensor([number not in normal for number in range(classes)])
        self.register_buffer("lesion", is_lesion, persistent=False)

    def forward(self, features: Tensor, lit: Tensor) -> tuple[Tensor, Tensor]:
        """Return maps `[B, 31, 31]` and logits `[B, classes]`, from the cells in the mask `lit`, `[B, 961]`."""
        with torch.autocast(features.device.type, enabled=False):
            cells = self.conv(features.relu().to(self.conv.weight.dtype))
            cells = F.interpolate(cells, (GRID, GRID), mode="bilinear").flatten(2)
            count = lit.sum(1, keepdim=True)
            pooled = cells.masked_fill(~lit[:, None], -torch.inf).logsumexp(2) - count.log()
            scores = cells.detach()[:, self.lesion].logsumexp(1)
            assert self.conv.bias is not None
            return above_average(scores, lit), pooled.where(self.lesion, self.conv.bias)


class SaliencyAugmentor(nn.Module):
    """Turns each large frame into a uniformly shrunk anchor and four zooms (Qiu et al., arXiv 2401.05771).

    Each of the backbone's four stages steers one zoom. `maps` chooses between the paper's maps, to which
    `temperature` applies, and evidence maps, which need the numbers of the `normal` classes. `as_authors` starts
    every BatchNorm scale at 1 and resizes the paper's maps with aligned corners, as the authors' code does.
    """

    def __init__(
        self,
        backbone: str,
        classes: int,
        size: int = 224,
        temperature: float = 0.1,
        maps: Maps = "contrastive",
        normal: Sequence[int] = (),
        as_authors: bool = True,
    ) -> None:
        super().__init__()
        # Checkpoints store these, to rebuild it.
        self.arguments: dict[str, Any] = {
            "backbone": backbone,
            "classes": classes,
            "size": size,
            "temperature": temperature,
            "maps": maps,
            "normal": list(normal),
            "as_authors": as_authors,
        }
        self.size = size
        self.by_evidence = maps == "evidence"
        self.backbone = Backbone(backbone, size, stages=4, zero_last_scale=not as_authors)
        if len(self.backbone.widths) < 4:
            raise InputError(f"{backbone} has no four stages. Set model.saliency_backbone to one such as resnet18.")
        self.arguments["hub"] = hub_descriptions(self)
        self.classifier = nn.Linear(self.backbone.width, classes)
        self.maps = nn.ModuleList(
            EvidenceMap(width, classes, normal) if self.by_evidence else SaliencyMap(width, temperature, as_authors)
            for width in self.backbone.widths
        )

    def forward(self, images: Tensor) -> Views:
        """Return the five views of each frame of `[B, 3, H, W]`, with the maps and logits behind them."""
        anchor = shrink(images, self.size)
        stages = self.backbone(anchor)
        saliency, stage_logits = self._saliency(anchor, stages)
        views = torch.cat([anchor[:, None], zoom(images, saliency, self.size)], 1)
        logits = self.classifier(stages[-1].mean((2, 3)))
        return Views(views, saliency, logits, stage_logits)

    def _saliency(self, anchor: Tensor, stages: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the maps `[B, 4, 31, 31]`, and each stage's logits if they are evidence maps."""
        # Detached: the backbone learns from its own cross-entropy alone.
        pairs = [(to_map, stage.detach()) for to_map, stage in zip(self.maps, stages, strict=True)]
        if not self.by_evidence:
            return torch.stack([to_map(stage) for to_map, stage in pairs], 1), []
        lit = lit_cells(anchor)
        outputs = [to_map(stage, lit) for to_map, stage in pairs]
        maps, stage_logits = zip(*outputs, strict=True)
        return torch.stack(maps, 1), list(stage_logits)


class SaliencySampler(nn.Module):
    """Turns each large frame into one zoom, which the third stage steers (Recasens et al., ECCV 2018)."""

    def __init__(self, backbone: str, size: int = 224) -> None:
        super().__init__()
        self.size = size
        self.backbone = Backbone(backbone, size, stages=3)
        self.map = SaliencyMap(self.backbone.width, temperature=1.0)

    def forward(self, images: Tensor) -> Tensor:
        """Turn frames `[B, 3, H, W]` into zooms `[B, 3, size, size]`."""
        third_stage = self.backbone(shrink(images, self.size))[-1]
        saliency = self.map(third_stage)
        return zoom(images, saliency[:, None], self.size)[:, 0]
