"""The type of number in which a network computes outside training."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from wce_lightning.inference.predictor import Precision

FULL = "fp32"
_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def fast_half(device_type: str) -> str | None:
    """Return the half precision that this kind of device has instructions for. Without them it is slower than fp32."""
    if device_type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if device_type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None


def number_type(precision: Precision, device: torch.device, checked_half: str | None) -> str:
    """Return `fp32`, `bf16` or `fp16`. `auto` is the device's fast half, if the model's decisions hold in that one."""
    if precision == "half":
        return fast_half(device.type) or ("bf16" if device.type == "cpu" else "fp16")
    if precision == "auto" and checked_half and checked_half == fast_half(device.type):
        return checked_half
    return FULL


@contextmanager
def computing_in(numbers: str, device: torch.device) -> Iterator[None]:
    """Compute in this type of number, whatever is set outside the block.

    What stays in fp32 does so in full: by default, recent GPUs round a convolution's inputs to TF32.
    """
    backends = torch.backends
    shortcuts = (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul)  # type: ignore[attr-defined]
    before = [one.fp32_precision for one in shortcuts]
    try:
        for one in shortcuts:
            one.fp32_precision = "ieee"
        with torch.autocast(device.type, _HALVES.get(numbers), enabled=numbers != FULL):
            yield
    finally:
        for one, setting in zip(shortcuts, before, strict=True):
            one.fp32_precision = setting
