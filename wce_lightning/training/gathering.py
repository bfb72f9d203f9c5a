"""Joining what several devices computed."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.distributed as dist
from pytorch_lightning.utilities import rank_zero_only
from torch import Tensor


def is_first_rank() -> bool:
    """Known from the environment, before there is a Trainer."""
    return rank_zero_only(lambda: True, default=False)()


def gather_rows(batches: Sequence[Sequence[Tensor]], world_size: int) -> list[Tensor]:
    """Join `(rows, *values)` batches of all ranks, and return the values of each row once, in row order."""
    shards: list = [[[tensor.cpu() for tensor in batch] for batch in batches]] * world_size
    if world_size > 1:
        dist.all_gather_object(shards, shards[0])
    rows, *values = (torch.cat(column) for column in zip(*(batch for shard in shards for batch in shard), strict=True))
    first = np.unique(rows.numpy(), return_index=True)[1]
    return [column[first] for column in values]
