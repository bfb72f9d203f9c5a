"""The fastest safe settings for this machine."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import SLURMEnvironment

from wce_lightning.errors import InputError
from wce_lightning.inference.backends.devices import gpu_count
from wce_lightning.inference.backends.precision import fast_half
from wce_lightning.processor import allowed_cores

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def device_type(accelerator: object = "auto") -> str:
    """Return the kind of device that a Trainer with this `accelerator` runs on.

    A GPU that torch cannot use counts too, so that it is refused and not passed over.
    """
    if accelerator in ("auto", "gpu") and gpu_count():
        return "cuda"
    if accelerator in ("auto", "gpu") and (found := torch.accelerator.current_accelerator(check_available=True)):
        return found.type
    return str(accelerator) if accelerator in ("cuda", "mps") else "cpu"


def fastest_precision(device: str) -> str:
    """Return the precision in which this kind of device trains fastest."""
    return {"bf16": "bf16-mixed", "fp16": "16-mixed", None: "32-true"}[fast_half(device)]


@contextmanager
def without_tf32() -> Iterator[None]:
    """Convolve fp32 with all its 23 bits. From Ampere on, cuDNN would round the inputs to 10.

    A user who has allowed that for matrix products, by `torch.set_float32_matmul_precision`, keeps it here too.
    """
    cudnn = torch.backends.cudnn
    before = cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
    cudnn.allow_tf32 = before and torch.backends.cuda.matmul.fp32_precision == "tf32"
    try:
        yield
    finally:
        cudnn.allow_tf32 = before


def require_a_task_for_each_device(trainer: Trainer) -> None:
    """Refuse a SLURM job whose tasks are not the Trainer's devices. Lightning would use one device for each task."""
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    if not isinstance(cluster, SLURMEnvironment):
        return
    devices, nodes, tasks = trainer.num_devices, trainer.num_nodes, cluster.world_size()
    given_nodes = int(os.environ.get("SLURM_NNODES", nodes))
    if (tasks, given_nodes) != (devices * nodes, nodes):
        raise InputError(
            f"SLURM gave this job --ntasks={tasks} and --nodes={given_nodes}, but the run needs a task for each of "
            f"its {devices * nodes} devices. Submit it with --nodes={nodes} --ntasks-per-node={devices} and start it "
            "with srun, or change trainer.devices and trainer.num_nodes. On one node, you can instead `unset "
            "SLURM_NTASKS` first, and the run starts its own processes. `wce cv` needs that."
        )


def spare_cores(devices: int) -> int:
    """Return how many loader processes each device gets: its share of the cores, less its own, and at most 8."""
    return max(0, min(8, allowed_cores() // devices - 1))


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)  # what reading the data left behind
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
