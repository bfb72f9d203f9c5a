"""Batches of 8-bit frames. They become floats on the device, at a quarter of the traffic."""

from dataclasses import dataclass

import numpy as np
from torch.utils.data import DataLoader, Dataset

from wce_lightning.data.augmentation import Augmenter
from wce_lightning.data.cache import FrameCache
from wce_lightning.data.images import Pixels
from wce_lightning.data.sampling import Draw, evaluation_shard


@dataclass
class TrainingFrames(Dataset):
    """A draw to `[views, S, S, 3]` and a class number."""

    cache: FrameCache
    labels: np.ndarray
    augmenter: Augmenter
    views: int
    seed: int

    def __getitem__(self, draw: Draw) -> tuple[Pixels, int]:
        row, epoch, place = draw
        return self.augmenter(self.cache[row], (self.seed, epoch, place), self.views), int(self.labels[row])


@dataclass
class PlainFrames(Dataset):
    """A row to `[S, S, 3]` and that row, by which gathered results are put in order."""

    cache: FrameCache

    def __getitem__(self, row: int) -> tuple[Pixels, int]:
        return self.cache[row], row


def evaluation_loader(
    cache: FrameCache, rows: np.ndarray, batch_size: int, workers: int, rank: int, world_size: int
) -> DataLoader:
    return DataLoader(
        PlainFrames(cache), batch_size, sampler=evaluation_shard(rows, rank, world_size), num_workers=workers
    )
