"""Batches of 8-bit frames. They become floats on the device, at a quarter of the traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from wce_lightning.data.augmentation import Augmenter
from wce_lightning.data.frames.cache import FrameCache
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.sampling.batches import Draw


@dataclass
class TrainingFrames(Dataset):
    """Gives a batch of draws as `[B, views, S, S, 3]`, with their labels."""

    cache: FrameCache
    labels: np.ndarray
    augmenter: Augmenter
    views: int
    seed: int

    def __getitem__(self, draws: Sequence[Draw]) -> tuple[Pixels, np.ndarray]:
        frames = [self.augmenter(self.cache[row], (self.seed, epoch, place), self.views) for row, epoch, place in draws]
        return np.stack(frames), self.labels[[row for row, *_ in draws]]


@dataclass
class LabelledFrames(Dataset):
    """Gives a row as `[S, S, 3]`, with its label."""

    cache: FrameCache
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.cache)

    def __getitem__(self, row: int) -> tuple[Pixels, Any]:
        return self.cache[row], self.labels[row]


class _AlreadySharded(DistributedSampler):
    """Lightning leaves a sampler of this kind as it is. These batches know their rank and their epoch."""

    def __init__(self, batches: Any) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches)

    def __len__(self) -> int:
        return len(self.batches)


def training_loader(frames: Dataset, batches: Any, workers: int | None) -> DataLoader:
    """Return a loader of the draws that `batches` yields. `workers` is None for frames that are on the device."""
    sampler = _AlreadySharded(batches)
    if workers is None:
        return DataLoader(frames, batch_size=None, sampler=sampler)
    return DataLoader(frames, batch_size=None, sampler=sampler, persistent_workers=workers > 0, **_working(workers))


def labelled_loader(
    cache: FrameCache, labels: np.ndarray, batch_size: int, workers: int, rank: int = 0, world_size: int = 1
) -> DataLoader:
    """Return a loader of this rank's share of some plain frames, in order."""
    frames = LabelledFrames(cache, labels)
    shard: DistributedSampler = DistributedSampler(frames, world_size, rank, shuffle=False)
    decodes = cache.stored < len(cache)  # reading the cache is quicker than starting a process
    return DataLoader(frames, batch_size=batch_size, sampler=shard, **_working(workers if decodes else 0))


def _working(workers: int) -> dict[str, Any]:
    return {"num_workers": workers, "worker_init_fn": _one_thread, "pin_memory": torch.cuda.is_available()}


def _one_thread(worker: int) -> None:
    """torch does this for itself in a worker. OpenCV would start a pool for all cores in each."""
    cv2.setNumThreads(0)
