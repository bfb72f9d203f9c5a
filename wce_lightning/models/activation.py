"""Where a classifier sees a lesion, read from its own features: saliency without a second network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wce_lightning.models.saliency import above_average, lit_cells
from wce_lightning.models.zoom import GRID


@torch.no_grad()
def activation_map(images: Tensor, cells: Tensor, classifier: nn.Linear, normal: Sequence[int]) -> Tensor:
    """Return maps `[B, 31, 31]` of where a classifier sees a lesion, each summing to 1.

    `cells` are the features `[B, D, H, W]` whose mean the `classifier` reads, and `normal` holds the numbers of the
    normal classes. A cell scores by its log odds of a lesion. A model that lacks a lesion class or a normal one has
    no such odds, so there a cell scores by how far it favours any class.
    """
    with torch.autocast(images.device.type, enabled=False):
        logits = classifier(cells.to(classifier.weight.dtype).movedim(1, -1)).movedim(-1, 1).float()
        logits = F.interpolate(logits, (GRID, GRID), mode="bilinear").flatten(2)
        lesion = [number for number in range(classifier.out_features) if number not in normal]
        if normal and lesion:
            scores = logits[:, lesion].logsumexp(1) - logits[:, list(normal)].logsumexp(1)
        else:
            scores = logits.logsumexp(1) - logits.mean(1)
        return above_average(scores, lit_cells(images))
