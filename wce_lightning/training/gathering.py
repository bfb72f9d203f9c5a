"""Joining what several devices computed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from pytorch_lightning.utilities import rank_zero_only
from torch import Tensor
from torch.utils.data import DistributedSampler


def is_first_rank() -> bool:
    """Tell whether this is the process that writes. It is known before there is a Trainer."""
    return rank_zero_only(lambda: True, default=False)()


def _gather_rows(batches: Sequence[Sequence[Tensor]], world_size: int) -> list[Tensor]:
    """Join `(rows, *values)` batches of all ranks, and return the values of each row once, in row order."""
    shards: list = [[[tensor.cpu() for tensor in batch] for batch in batches]] * world_size
    if world_size > 1:
        dist.all_gather_object(shards, shards[0])
    rows, *values = (torch.cat(column) for column in zip(*(batch for shard in shards for batch in shard), strict=True))
    first = np.unique(rows.numpy(), return_index=True)[1]
    return [column[first] for column in values]


def gather_shards(batches: Sequence[Sequence[Tensor]], loader: Any, world_size: int) -> list[Tensor]:
    """Join what all ranks made of a loader's batches. Of a sharded loader, each frame comes once and in order."""
    columns = [torch.cat([tensor.cpu() for tensor in column]) for column in zip(*batches, strict=True)]
    if world_size == 1:
        return columns
    rows = dist.get_rank() + world_size * torch.arange(len(columns[0]))
    sharded = isinstance(getattr(loader, "sampler", None), DistributedSampler)
    return [
        column[: len(loader.dataset) if sharded else None] for column in _gather_rows([(rows, *columns)], world_size)
    ]
