"""The fastest safe settings for this machine."""

import ctypes
import os
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def device_type(accelerator: object = "auto") -> str:
    """Return the kind of device that a Trainer with this `accelerator` runs on."""
    if accelerator in ("auto", "gpu") and (found := torch.accelerator.current_accelerator(check_available=True)):
        return found.type
    return str(accelerator) if accelerator in ("cuda", "mps") else "cpu"


def fastest_precision(device: str) -> str:
    """Return the precision in which this kind of device trains fastest."""
    if device == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    # Without these instructions bf16 is emulated, and slower than fp32.
    return "bf16-mixed" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32-true"


def spare_cores(devices: int) -> int:
    """Return how many loader processes each device gets: its share of the cores, less its own, and at most 8."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(0, min(8, cores // devices - 1))


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)  # what reading the data left behind
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
