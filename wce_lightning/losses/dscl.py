"""Decoupled supervised contrastive loss (Qiu et al., arXiv 2401.05771)."""

import torch
from torch import Tensor, nn

from wce_lightning.errors import InputError


class DSCLLoss(nn.Module):
    """With `s` the cosine similarity over the temperature, anchor `i` and positive `p` cost

        -s[i, p] + log sum of exp(s[i, a]) over every a except i and p.

    That is averaged over positives, then over the anchors that have one. It can be negative.
    With `decoupled=False`, `p` stays in the sum, which is SCL (Khosla et al., 2020).
    """

    def __init__(self, temperature: float = 0.07, decoupled: bool = True) -> None:
        super().__init__()
        if not temperature > 0:
            raise InputError(f"The temperature is {temperature}. Use a value above 0, such as 0.07.")
        self.temperature = temperature
        self.decoupled = decoupled

    def forward(self, embeddings: Tensor, labels: Tensor, anchors: Tensor | None = None) -> Tensor:
        """`embeddings` is `[N, D]` and `labels` `[N]`. `anchors`, a mask `[N]`, defaults to all."""
        with torch.autocast(embeddings.device.type, enabled=False):
            unit = nn.functional.normalize(embeddings.to(torch.promote_types(embeddings.dtype, torch.float32)))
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
    """At `[i, p]`, the log-sum-exp of row `i` without its entry `p`.

    Subtracting a term from the sum is exact enough unless that term dominates. Only the largest
    can exceed half of the sum, so for it the rest is summed afresh.
    """
    largest = torch.zeros_like(rows, dtype=torch.bool).scatter_(1, rows.argmax(1, keepdim=True), True)
    rest = rows.masked_fill(largest, -torch.inf)
    total = rows.logsumexp(1, keepdim=True)
    return torch.where(largest, rest.logsumexp(1, keepdim=True), total + torch.log1p(-(rest - total).exp()))
