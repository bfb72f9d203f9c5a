"""What a task accepts as a batch, and what it asks of whatever makes them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wce_lightning.errors import InputError


@dataclass(frozen=True)
class Needs:
    """What a task asks of its data."""

    views: int = 1  # augmented copies of each training frame
    passes: int = 1  # through a backbone, for each training frame
    large_in_training: bool = False  # frames at `source_size`, to zoom into
    large_in_testing: bool = False
    unlabelled: bool = False  # whether it learns from frames with the label -1


def as_frames(frames: Tensor) -> Tensor:
    """Return 8-bit `[..., S, S, 3]`, from that, from 8-bit `[..., 3, S, S]`, or from either in floats from 0 to 1."""
    if frames.ndim < 4 or 3 not in (frames.shape[-1], frames.shape[-3]):
        raise InputError(
            f"A batch has frames of shape {list(frames.shape)}. Give RGB, as [B, S, S, 3] or [B, 3, S, S]."
        )
    if frames.shape[-1] != 3:
        frames = frames.movedim(-3, -1)
    if frames.dtype == torch.uint8:
        return frames
    if not frames.is_floating_point() or frames.min() < -0.01 or frames.max() > 1.01:
        raise InputError("Give 8-bit frames, or floats from 0 to 1. The network normalises them itself.")
    return frames.float().mul(255).round().clamp(0, 255).to(torch.uint8)


def first_view(frames: Tensor) -> Tensor:
    """Return 8-bit `[B, S, S, 3]`, from frames with or without an axis of views."""
    frames = as_frames(frames)
    return frames[:, 0] if frames.ndim == 5 else frames
