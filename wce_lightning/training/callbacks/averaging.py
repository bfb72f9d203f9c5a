"""A moving average of the weights, whose reach follows the length of the run."""

from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import WeightAveraging
from torch import Tensor, nn


class MovingAverage(WeightAveraging):
    """The average reaches back over about `share` of the steps so far. Lightning validates and saves it.

    A fixed decay suits one length of run: in a short one it keeps the starting weights. This is the power-law
    average of Karras et al. (CVPR 2024), which needs no such setting.
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Move the average to the device. Lightning made its copy while the task was still on the CPU."""
        assert self._average_model is not None
        self._average_model.to(pl_module.device).to(memory_format=torch.channels_last)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Move the average off the device, as Lightning does with the task."""
        if self._average_model is not None:
            self._average_model.cpu()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        """Update the average. torch's own update counts on the device, and waits for it at every step."""
        assert self._average_model is not None
        if (step := trainer.global_step) > self._latest_update_step:
            kept = (1 - 1 / step) ** (1 / self.share)
            torch._foreach_lerp_(_floats(self._average_model.module), _floats(pl_module), 1 - kept)
            self._latest_update_step = step


def _floats(module: nn.Module) -> list[Tensor]:
    return [one.detach() for one in (*module.parameters(), *module.buffers()) if one.is_floating_point()]
