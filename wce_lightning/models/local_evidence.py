"""Scoring each cell of a frame and pooling the evidence, so that a small lesion is not averaged away."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_NEVER = -1e4  # a logit whose exponential is 0, and whose gradient is still finite


class LocalEvidence(nn.Module):
    """Turns the logits of each cell, `[B, cells, C]`, into those of the frame, `[B, C]`.

    In each cell, a lesion class has log odds against the classes that are no lesion. Its logit for the frame is the
    log of the mean of those odds, so one sure cell in a hundred costs only log(100). The other classes describe the
    whole frame, and share odds of 1 as their mean logits say.
    """

    is_lesion: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("is_lesion", torch.ones(classes))

    def set_lesions(self, is_lesion: Sequence[bool]) -> None:
        """Say which classes are lesions."""
        self.is_lesion.copy_(torch.tensor(is_lesion))

    def log_odds(self, cell_logits: Tensor) -> Tensor:
        """Return each class's log odds in each cell, against all the classes that are no lesion."""
        logits, is_lesion = cell_logits.to(torch.float32), self.is_lesion > 0.5
        background = logits.masked_fill(is_lesion, _NEVER).logsumexp(-1, keepdim=True)
        return logits - background.masked_fill(is_lesion.all(), 0)

    def forward(self, cell_logits: Tensor) -> Tensor:
        """Pool the cells."""
        of_lesions = self.log_odds(cell_logits).logsumexp(1) - math.log(cell_logits.shape[1])
        of_others = self.log_odds(cell_logits.to(torch.float32).mean(1))
        return torch.where(self.is_lesion > 0.5, of_lesions, of_others)
