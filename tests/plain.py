"""The maths written out the slow and obvious way, as the oracle of tests and the baseline of benchmarks."""

import math

import torch
from torch.nn import functional as F


def contrastive_loop(embeddings, labels, temperature, decoupled=True, anchors=None):
    unit = F.normalize(embeddings.double())
    similarity = (unit @ unit.T / temperature).tolist()
    everyone, per_anchor = range(len(labels)), []
    for i in everyone if anchors is None else anchors:
        costs = []
        for p in (p for p in everyone if p != i and labels[p] == labels[i]):
            others = [a for a in everyone if a != i and not (decoupled and a == p)]
            costs.append(math.log(sum(math.exp(similarity[i][a]) for a in others)) - similarity[i][p])
        if costs:
            per_anchor.append(sum(costs) / len(costs))
    return sum(per_anchor) / len(per_anchor) if per_anchor else 0.0


def convolved_grid(saliency, size):
    """The sampling grid by a 61 x 61 convolution."""
    offsets = torch.arange(-30, 31).to(saliency)
    kernel = torch.exp(-4 * math.log(2) * (offsets[:, None] ** 2 + offsets**2) / 13**2)[None, None]
    padded = F.pad(saliency[:, None], (30,) * 4, mode="replicate")
    coordinate = (torch.arange(91).to(saliency) - 30) / 30
    total = F.conv2d(padded, kernel)
    centres = torch.cat([F.conv2d(padded * axis, kernel) / total for axis in (coordinate, coordinate[:, None])], 1)
    grid = F.interpolate((2 * centres - 1).clamp(-1, 1), (size, size), mode="bilinear", align_corners=True)
    return grid.permute(0, 2, 3, 1)
