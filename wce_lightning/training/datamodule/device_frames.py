"""Training frames that stay on the device, where each batch is augmented in one resampling."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from wce_lightning.data.augmentation import Augmentation
from wce_lightning.data.frames.cache import FrameCache
from wce_lightning.data.sampling.batches import Draw

_SHARE = 0.25  # of a device's memory; not of what is free, so that a resumed run chooses as it did before
_CHUNK = 256


def fits(cache: FrameCache, device: torch.device) -> bool:
    """Tell whether these frames may be kept on a GPU."""
    if device.type != "cuda":
        return False
    return (
        len(cache) * 3 * cache.preprocessing.size**2 <= _SHARE * torch.cuda.get_device_properties(device).total_memory
    )


class DeviceFrames(Dataset):
    """Gives a batch of draws as `[B, views, size, size, 3]`, augmented as `Augmenter` would, with their labels."""

    def __init__(
        self,
        cache: FrameCache,
        labels: np.ndarray,
        settings: Augmentation,
        size: int,
        views: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.settings, self.size, self.views, self.seed = settings, size, views, seed
        self.cache, self.labels, self.device = cache, labels, device

    @cached_property
    def _resident(self) -> tuple[Tensor, Tensor]:
        """All frames and their labels, which go to the device when they are first needed."""
        count, side = len(self.cache), self.cache.preprocessing.size
        frames = torch.empty(count, side, side, 3, dtype=torch.uint8, device=self.device)
        for start in range(0, count, _CHUNK):
            rows = range(start, min(start + _CHUNK, count))
            frames[start : rows.stop] = torch.from_numpy(np.stack([self.cache[row] for row in rows]))
        return frames, torch.tensor(self.labels, device=self.device)

    def release(self) -> None:
        """Give the device its memory back. Another batch would send the frames again."""
        vars(self).pop("_resident", None)

    def __getitem__(self, draws: Sequence[Draw]) -> tuple[Tensor, Tensor]:
        frames, labels = self._resident
        # Drawn on the host, from each frame's place in the epoch, so no device or rank changes them.
        chance = np.concatenate(
            [np.random.default_rng((self.seed, *draw[1:])).random((self.views, 12)) for draw in draws]
        )
        rows = self._send(np.array([row for row, *_ in draws]))
        matrices = self._send(_matrices(self.settings, chance))
        with torch.autocast(rows.device.type, enabled=False):
            grids = F.affine_grid(matrices, [len(matrices), 3, self.size, self.size], align_corners=False)
            # A frame's views are stacked into one tall grid, so that it is read without a copy for each.
            images = frames[rows].permute(0, 3, 1, 2).float()
            tall = F.grid_sample(images, grids.view(len(rows), -1, self.size, 2), align_corners=False)
            views = tall.permute(0, 2, 3, 1).unflatten(1, (self.views, self.size))
            if self.settings.changes_colours:
                views = self._recoloured(views, chance[:, 6:])
        return views.round_().clamp_(0, 255).to(torch.uint8, memory_format=torch.contiguous_format), labels[rows]

    def _recoloured(self, views: Tensor, chance: np.ndarray) -> Tensor:
        powers, matrices = map(self._send, self.settings.cameras(chance))
        pixels = (views.reshape(len(chance), -1, 3) / 255) ** powers[:, None, None]
        return (255 * pixels @ matrices.mT).view(views.shape)

    def _send(self, values: np.ndarray) -> Tensor:
        """From pinned memory, a copy does not wait for the steps that the device is still working on."""
        tensor, device = torch.from_numpy(values), self.device
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def _matrices(settings: Augmentation, chance: np.ndarray) -> np.ndarray:
    """`[N, 2, 3]`, from a view's coordinates to its frame's: undo the flips, then the crop, then the turn."""
    side = np.sqrt(settings.crop_area + (1 - settings.crop_area) * chance[:, :1])
    centre = (1 - side) * (2 * chance[:, 1:3] - 1)
    flips = np.where((chance[:, 3:5] < 0.5) & [settings.horizontal_flip, settings.vertical_flip], -1, 1)
    angle = 2 * np.pi * chance[:, 5] * settings.rotate
    turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], 1).reshape(-1, 2, 2)
    crop = np.concatenate([np.eye(2) * (side * flips)[:, None], centre[:, :, None]], 2)
    return np.asarray(turn @ crop, np.float32)
