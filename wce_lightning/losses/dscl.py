"""Decoupled supervised contrastive loss (Qiu et al., arXiv 2401.05771)."""

import torch
from torch import Tensor, nn

from wce_lightning.errors import InputError


class DSCLLoss(nn.Module):
    """The decoupled supervised contrastive loss of Qiu et al. (arXiv 2401.05771).

    With `s` the cosine similarity divided by the temperature, anchor `i` and its positive `p` cost

        -s[i, p] + log sum of exp(s[i, a]) over every a except i and p.

    That is averaged over positives, then over the anchors that have one. It can be negative. With `decoupled=False`,
    `p` stays in the sum, which is the supervised contrastive loss of Khosla et al. (2020).

    Example:
        >>> loss = DSCLLoss()(torch.randn(6, 128), torch.tensor([0, 0, 1, 1, 2, 2]))
    """

    def __init__(self, temperature: float = 0.07, decoupled: bool = True) -> None:
        super().__init__()
        if not temperature > 0:
            raise InputError(f"The temperature is {temperature}. Use a value above 0, such as 0.07.")
        self.temperature = temperature
        self.decoupled = decoupled

    def forward(self, embeddings: Tensor, labels: Tensor, anchors: Tensor | None = None) -> Tensor:
        """Return the loss of `embeddings` `[N, D]` with `labels` `[N]`.

        The mask `anchors`, `[N]`, chooses the embeddings that serve as anchors. By default all do.
        """
        with torch.autocast(embeddings.device.type, enabled=False):
            embeddings = embeddings.to(torch.promote_types(embeddings.dtype, torch.float32))
            unit = nn.functional.normalize(embeddings)
            if len(unit) < 3:  # nothing to contrast with
                return unit.sum() * 0
            similarity = unit @ unit.T / self.temperature
            itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
            positive = (labels[:, None] == labels) & ~itself
            if anchors is not None:
                positive &= anchors[:, None]
            others = similarity.masked_fill(itself, -torch.inf)
            log_sum = _log_sum_without_each(others) if self.decoupled else others.logsumexp(1, keepdim=True)
            counts = positive.sum(1)
            per_anchor = ((log_sum - similarity) * positive).sum(1) / counts.clamp(min=1)
            return per_anchor.sum() / (counts > 0).sum().clamp(min=1)


def _log_sum_without_each(rows: Tensor) -> Tensor:
    """Return a matrix that holds at `[i, p]` the log-sum-exp of row `i` without its entry `p`.

    Subtracting a term from the sum is exact enough unless that term dominates. Only the largest
    can exceed half of the sum, so for it the rest is summed afresh.
    """
    largest = torch.zeros_like(rows, dtype=torch.bool).scatter_(1, rows.argmax(1, keepdim=True), True)
    rest = rows.masked_fill(largest, -torch.inf)
    total = rows.logsumexp(1, keepdim=True)
    summed_afresh = rest.logsumexp(1, keepdim=True)
    subtracted = total + torch.log1p(-(rest - total).exp())
    return torch.where(largest, summed_afresh, subtracted)
