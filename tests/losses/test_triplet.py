from itertools import permutations
from statistics import mean

import pytest
import torch

from wce_lightning.losses.triplet import TripletLoss

DISTANCES = {
    "squared": lambda a, b: float((a - b).square().sum()),
    "euclidean": lambda a, b: float((a - b).norm()),
    "cosine": lambda a, b: float(1 - a @ b / a.norm() / b.norm()),
}


def loop(x, labels, margin, distance, mining, pairs):
    d = [[DISTANCES[distance](a, b) for b in x] for a in x]
    triplets = [(a, p, n) for a, p, n in permutations(range(len(x)), 3) if labels[a] == labels[p] != labels[n]]
    if mining == "semihard":
        triplets = [(a, p, n) for a, p, n in triplets if 0 < d[a][n] - d[a][p] <= margin]
    if mining == "hard":
        by_anchor = ([t for t in triplets if t[0] == anchor] for anchor in range(len(x)))
        triplets = [max(own, key=lambda t: d[t[0]][t[1]] - d[t[0]][t[2]]) for own in by_anchor if own]
    if pairs:
        return mean(d[a][p] for a, p, _ in triplets) + mean(max(0, margin - d[a][n]) for a, _, n in triplets)
    return mean(max(0, d[a][p] - d[a][n] + margin) for a, p, n in triplets)


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("mining", ["all", "semihard", "hard"])
@pytest.mark.parametrize("distance", DISTANCES)
def test_equals_a_plain_loop(distance, mining, pairs):
    for seed in range(4):
        torch.manual_seed(seed)
        x, labels = 0.4 * torch.randn(12, 4).double(), torch.arange(12) % 3
        found = TripletLoss(0.5, distance, mining, pairs)(x, labels).item()
        assert found == pytest.approx(loop(x, labels.tolist(), 0.5, distance, mining, pairs))


def test_defaults_are_the_papers_and_not_the_librarys():
    torch.manual_seed(0)
    x, labels = torch.randn(8, 3), torch.arange(8) % 2
    assert TripletLoss()(x, labels).item() == pytest.approx(loop(x, labels, 0.2, "squared", "all", False), rel=1e-5)


@pytest.mark.parametrize("distance", DISTANCES)
def test_identical_embeddings_have_a_finite_gradient(distance):
    x = torch.ones(4, 3, requires_grad=True)
    TripletLoss(distance=distance)(x, torch.tensor([0, 0, 1, 1])).backward()
    assert x.grad.isfinite().all()
