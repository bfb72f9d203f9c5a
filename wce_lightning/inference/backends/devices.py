"""Where a checkpoint runs, and how many frames it takes at a time there."""

import torch

from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import BATCH, Precision

_BYTES_A_PIXEL = 1500  # allowed for a backbone's activations in fp32
_SHARE_OF_MEMORY = 0.25  # so that several studies can share a GPU
_LARGEST_BATCH = 512


def choose_device(name: str) -> torch.device:
    """Return the device that a user named. `auto` is a CUDA device if there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = name.partition(":")
    count = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}.get(kind, 0)
    if not count or number not in ("", *map(str, range(count))):
        raise InputError(f"There is no device called {name!r} here. Set --device to auto, cpu, cuda, cuda:N or mps.")
    return torch.device(name.removesuffix(":"))


def fitting_batch(device: torch.device, pixels: int, precision: Precision) -> int:
    """Return how many frames to take at a time, for frames of `pixels` over all their views.

    It follows the device's whole memory, not what is free, so that a study is cut into the same batches each time.
    """
    if device.type != "cuda":
        return BATCH
    memory = torch.cuda.get_device_properties(device).total_memory * _SHARE_OF_MEMORY
    frame = _BYTES_A_PIXEL * pixels / (2 if precision == "half" else 1)
    return max(1, min(_LARGEST_BATCH, int(memory / frame)))


def device_name(device: torch.device) -> str:
    """Return the name of a GPU, or the kind of any other device."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
