"""Where a checkpoint runs, and how many frames it takes at a time there."""

import torch

from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import BATCH
from wce_lightning.models.hub import first_line
from wce_lightning.text import counted

_BYTES_A_PIXEL = 1500  # allowed for a backbone's activations in fp32
_SHARE_OF_MEMORY = 0.25  # so that several studies can share a GPU
_GPU_VIEWS = 128  # in a pass, as in validation: they take about the memory of a training step
_CPU_PIXELS = 8 * 160**2  # in a pass. Larger activations are fetched from the system afresh in every layer


def choose_device(name: str) -> torch.device:
    """Return the device that a user named. `auto` is a CUDA device if there is one, and it must work."""
    if name == "auto":
        name = "cuda" if gpu_count() else "cpu"
    kind, _, number = name.partition(":")
    count = {"cpu": 1, "cuda": gpu_count(), "mps": int(torch.backends.mps.is_available())}.get(kind, 0)
    if not count or number not in ("", *map(str, range(count))):
        raise InputError(f"There is no device called {name!r} here. Set --device to auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(name.removesuffix(":"))
    if kind == "cuda":
        require_usable_gpu("--device cpu", device)
    return device


def gpu_count() -> int:
    """Return how many CUDA devices this process is allowed to see, whether or not torch can use them."""
    # The first asks NVIDIA's driver, so it also answers in a build of torch without CUDA.
    return max(torch.cuda._device_count_nvml(), torch.cuda.device_count())


def require_usable_gpu(cpu_flag: str, device: torch.device | None = None) -> None:
    """Refuse a GPU that torch cannot use, where it would otherwise take the CPU or fail in the middle of the work.

    Args:
        cpu_flag: What a user adds to run on the CPU instead.
        device: The GPU to try a sum on. Without one, only the driver is tried, which takes no GPU's memory.
    """
    try:
        torch.cuda.init()
        if device is not None:
            torch.ones(2, device=device).sum().item()
    except (RuntimeError, AssertionError) as error:  # the second comes from a build without CUDA
        raise InputError(
            f"This machine has a GPU, but torch {torch.__version__} cannot use it ({first_line(error)}). "
            "Check with nvidia-smi that it is free, and install a build of torch that suits the card and its driver. "
            f"To run on the CPU instead, add {cpu_flag}."
        ) from error


def fitting_batch(device: torch.device, size: int, views: int) -> int:
    """Return how many frames to take at a time, for a network that takes `views` of `size` x `size` of each.

    It follows the device's whole memory, not what is free, so that a study is cut into the same batches each time.
    """
    pixels = views * size**2
    if device.type != "cuda":
        return max(1, min(BATCH, _CPU_PIXELS // pixels))
    memory = torch.cuda.get_device_properties(device).total_memory * _SHARE_OF_MEMORY
    return max(1, min(_GPU_VIEWS // views, int(memory / (_BYTES_A_PIXEL * pixels))))


def device_in_words(device: torch.device) -> str:
    """Name a device, and say how much of the machine that is."""
    if device.type == "cuda":
        return f"{device} ({device_name(device)}, 1 of {counted(gpu_count(), 'GPU')})"
    return f"the CPU ({counted(torch.get_num_threads(), 'thread')})" if device.type == "cpu" else str(device)


def device_name(device: torch.device) -> str:
    """Return the name of a GPU, or the kind of any other device."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
