"""Lesion2Vec's triplet loss and its Siamese predecessor, from pytorch-metric-learning's parts."""

from typing import Literal

import torch
from pytorch_metric_learning import distances, losses, miners, reducers
from torch import Tensor, nn

from wce_lightning.errors import InputError

Distance = Literal["squared", "euclidean", "cosine"]
Mining = Literal["all", "semihard", "hard"]


class TripletLoss(nn.Module):
    """The mean of `max(0, d(anchor, positive) - d(anchor, negative) + margin)` over mined triplets.

    Args:
        margin: How much farther than the positive a negative must be to cost nothing.
        distance: The distance `d`: squared Euclidean, Euclidean, or 1 minus the cosine similarity.
        mining: Which triplets count. `semihard` keeps those whose negative is farther than the positive, but
            within the margin. `hard` keeps each anchor's farthest positive and nearest negative.
        pairs: Use the Siamese loss on the pairs of the mined triplets instead. It is the mean of `d` over pairs of
            one class, plus the mean of `max(0, margin - d)` over pairs of two classes.

    Example:
        >>> loss = TripletLoss(mining="hard")(torch.randn(6, 128), torch.tensor([0, 0, 1, 1, 2, 2]))
    """

    def __init__(
        self, margin: float = 0.2, distance: Distance = "squared", mining: Mining = "all", pairs: bool = False
    ) -> None:
        super().__init__()
        if not margin > 0:
            raise InputError(f"The margin is {margin}. Use a value above 0, such as 0.2.")
        if distance == "cosine":
            # On unit vectors, 1 - cosine is half the squared distance.
            measure = distances.LpDistance(normalize_embeddings=True, power=2)
            self._scale = 0.5
        else:
            power = 2 if distance == "squared" else 1
            measure = distances.LpDistance(normalize_embeddings=False, power=power)
            self._scale = 1.0
        margin /= self._scale
        parts = {"distance": measure, "reducer": reducers.MeanReducer()}
        self.loss = losses.ContrastiveLoss(0, margin, **parts) if pairs else losses.TripletMarginLoss(margin, **parts)
        self.miner = {
            "all": None,
            "semihard": miners.TripletMarginMiner(margin, "semihard", distance=measure),
            "hard": miners.BatchHardMiner(distance=measure),
        }[mining]

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of `embeddings` `[N, D]` with `labels` `[N]`."""
        with torch.autocast(embeddings.device.type, enabled=False):
            embeddings = embeddings.to(torch.promote_types(embeddings.dtype, torch.float32))
            mined = None if self.miner is None else self.miner(embeddings, labels)
            loss: Tensor = self.loss(embeddings, labels, mined) * self._scale
            return loss
