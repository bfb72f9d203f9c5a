"""Embedded examples, and the class probabilities that follow from them."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn

_SOFTNESS = 0.1  # the squared distance, between unit vectors, that changes the odds by a factor of e
_KNOWN_SHARE = 0.95


def squared_distances(queries: Tensor, examples: Tensor) -> Tensor:
    """Return the squared distance of each of `[B, D]` to each of `[N, D]`, as `[B, N]`."""
    return (queries.square().sum(1, keepdim=True) - 2 * queries @ examples.T + examples.square().sum(1)).clamp(min=0)


class Gallery(nn.Module):
    """Training frames, and any enrolled ones, as embeddings with their class and an id that names no file."""

    embeddings: Tensor
    labels: Tensor
    enrolled: Tensor

    def __init__(
        self,
        embeddings: Tensor,
        labels: Tensor,
        ids: Sequence[str],
        enrolled: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("embeddings", embeddings.float())
        self.register_buffer("labels", labels)
        self.register_buffer("enrolled", torch.zeros_like(labels, dtype=torch.bool) if enrolled is None else enrolled)
        self.ids = list(ids)
        self.has_enrolled = bool(self.enrolled.any())
        self._softness = _SOFTNESS * max(float(self.embeddings.square().sum(1).mean()), 1e-12)
        # One mean for each class's training frames (even keys) and one for its enrolled frames (odd).
        keys, member = (2 * labels + self.enrolled).unique(return_inverse=True)
        sums = torch.zeros(len(keys), embeddings.shape[1], device=labels.device).index_add_(0, member, self.embeddings)
        self.register_buffer("_means", sums / member.bincount()[:, None])
        self.register_buffer("_mean_keys", keys)

    def state(self) -> dict[str, Any]:
        """Return the arguments that build this gallery again."""
        tensors = {name: getattr(self, name).cpu() for name in ("embeddings", "labels", "enrolled")}
        return {**tensors, "ids": self.ids}

    def with_enrolled(self, embeddings: Tensor, labels: Tensor, ids: Sequence[str]) -> "Gallery":
        """Return a gallery that also has these examples."""
        return Gallery(
            torch.cat([self.embeddings.cpu(), embeddings]),
            torch.cat([self.labels.cpu(), labels]),
            [*self.ids, *ids],
            torch.cat([self.enrolled.cpu(), torch.ones(len(labels), dtype=torch.bool)]),
        )

    def without_enrolled(self) -> "Gallery":
        """Return the gallery of the training frames alone."""
        trained = ~self.enrolled.cpu()
        ids = list(compress(self.ids, trained.tolist()))
        return Gallery(self.embeddings.cpu()[trained], self.labels.cpu()[trained], ids)

    def reject_distance(self, validation: Tensor) -> float:
        """Return the distance from all examples within which 95% of the validation frames' embeddings lie."""
        nearest = torch.cat([squared_distances(block, self.embeddings).amin(1) for block in validation.split(1024)])
        return float(nearest.sqrt().quantile(_KNOWN_SHARE))

    def forward(self, embeddings: Tensor, logits: Tensor, classes: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return probabilities `[B, classes]`, then the row of and distance to each frame's nearest example.

        The probabilities are those of the trained model. `logits` is `[B, 0]` for a model with no classifier:
        the nearest training frame then decides.
        """
        distances = squared_distances(embeddings, self.embeddings)
        if logits.shape[1]:
            probabilities = nn.functional.pad(logits.softmax(1), (0, classes - logits.shape[1]))
        else:
            trained = distances.masked_fill(self.enrolled, torch.inf)
            nearest = distances.new_full((embeddings.shape[0], classes), torch.inf)
            labels = self.labels.masked_fill(self.enrolled, 0)  # an enrolled class has no column here
            nearest = nearest.scatter_reduce(1, labels.expand_as(trained), trained, "amin")
            probabilities = (-nearest / self._softness).softmax(1)
        distance, row = distances.min(1)
        return probabilities, row, distance.sqrt()

    def share_by_class_means(self, embeddings: Tensor, trained: Tensor) -> Tensor:
        """Give the enrolled classes of a model that stores no detectors their share, by the nearest class mean.

        The trained classes share the rest of the probability, in the proportions that the model gave them.
        """
        means, keys = self.get_buffer("_means"), self.get_buffer("_mean_keys")
        closeness = -squared_distances(embeddings, means) / self._softness
        is_enrolled = keys % 2 == 1
        # The trained side is scored by its best mean, so that it gains nothing from having more classes.
        best_trained = closeness.masked_fill(is_enrolled, -torch.inf).amax(1, keepdim=True)
        shares = torch.cat([best_trained, closeness.masked_fill(~is_enrolled, -torch.inf)], 1).softmax(1)
        to_class = (keys[:, None] // 2 == torch.arange(trained.shape[1], device=keys.device)).float()
        return shares[:, :1] * trained + shares[:, 1:] @ to_class
