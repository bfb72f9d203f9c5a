"""What a person sees while a model trains."""

import math
import sys
import time
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from wce_lightning.console import duration, note

_TOO_LONG = 12 * 3600
_FORECAST_AT = 3  # steps, of which the first is slow and not timed
_LOG_EVERY_SECONDS = 60
_SHOWN = ("train/loss", "val/accuracy", "val/balanced_accuracy", "val/knn_accuracy", "val/knn_balanced_accuracy")


class Progress(Callback):
    """A line for each epoch, the time left, and an early warning for a recipe that is too large."""

    def __init__(self) -> None:
        self._steps = 0
        self._started = self._shown = time.monotonic()
        self._left = 0.0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        now = time.monotonic()
        self._steps += 1
        if self._steps == 1 or not trainer.is_global_zero:
            self._started = now
            return
        remaining = (trainer.estimated_stepping_batches - trainer.global_step) * trainer.accumulate_grad_batches
        self._left = remaining * (now - self._started) / (self._steps - 1) if 0 <= remaining < math.inf else 0
        if self._steps == _FORECAST_AT and self._left > _TOO_LONG:
            note(
                f"At this speed, training takes about {duration(self._left)} on this machine. For a recipe that "
                "fits a laptop, press Ctrl-C and add --config experiments/overlays/quick.yaml."
            )
        line = _epoch(trainer.current_epoch + 1, trainer.max_epochs)
        line += f", step {batch_idx + 1}/{trainer.num_training_batches}"
        line += f", {duration(self._left)} left" if self._left else ""
        if sys.stderr.isatty():
            print(f"{line}\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif now - self._shown > _LOG_EVERY_SECONDS:
            self._shown = now
            note(line)

    def show(self, row: dict[str, float], epochs: int | None) -> None:
        shown = (
            _SHOWN
            if set(_SHOWN[1:]) & set(row)
            else [_SHOWN[0], *[name for name in row if name.startswith("val/")][:3]]
        )
        scores = ", ".join(f"{name} {row[name]:.3f}" for name in shown if name in row)
        left = f"; {duration(self._left)} left" if self._left else ""
        note(f"{_epoch(row['epoch'], epochs)}{': ' * bool(scores)}{scores}{left}")
        self._shown = time.monotonic()


def _epoch(number: float, epochs: int | None) -> str:
    return f"Epoch {number}/{epochs}" if epochs and epochs > 0 else f"Epoch {number}"
