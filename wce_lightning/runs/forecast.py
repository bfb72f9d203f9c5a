"""How long a run takes on a CPU, known before its frames are decoded and its first, slow steps are taken."""

import math
from time import perf_counter

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.utilities.seed import isolate_rng

from wce_lightning.models.network import Network
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.tasks import Task

_FEWEST_PASSES = 5000  # through the network; a run of fewer is not worth timing
_TRIAL_FRAMES = 4


def seconds_on_cpu(trainer: Trainer, task: Task, data: FrameDataModule) -> float:
    """Estimate the time of a fresh run's training steps from a few frames. It is 0 for a short or an endless run."""
    frames = _steps(trainer, len(data.training_batches())) * data.batch_size
    # A saliency sampler's pass is part of the network's own.
    passes = frames * max(1, task.needs.passes - (task.network.sampler is not None))
    if not _FEWEST_PASSES <= passes < math.inf:
        return 0
    with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in trainer.precision):
        return passes * _seconds_a_pass(task.network, data.preprocessing.size)


def _steps(trainer: Trainer, batches: int) -> float:
    """Lightning's own count would open the loader, and wait for the other ranks."""
    limit, epochs = trainer.limit_train_batches, trainer.max_epochs
    batches = min(batches, limit) if isinstance(limit, int) else int(batches * limit)
    by_epochs = math.inf if epochs is None or epochs < 0 else epochs * batches
    by_steps = math.inf if trainer.max_steps < 0 else trainer.max_steps * trainer.accumulate_grad_batches
    return min(by_epochs, by_steps)


def _seconds_a_pass(network: Network, size: int) -> float:
    """Time one frame's way forward and back. The network and the random numbers are left as they were."""
    statistics = [(buffer, buffer.clone()) for buffer in network.buffers()]
    with isolate_rng(include_cuda=False), torch.compiler.set_stance("force_eager"):
        frames = torch.randint(256, (_TRIAL_FRAMES, size, size, 3), dtype=torch.uint8)
        for _ in range(2):  # the first also chooses the kernels
            started = perf_counter()
            total = torch.cat(tuple(network(frames)), 1).sum()
            if total.requires_grad:
                total.backward()
            seconds = perf_counter() - started
    network.zero_grad()
    for buffer, before in statistics:
        buffer.copy_(before)
    return seconds / _TRIAL_FRAMES
