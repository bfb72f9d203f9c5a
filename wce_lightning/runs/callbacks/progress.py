"""What a person sees while a model trains: a line for each epoch, and on a terminal Lightning's bar below them."""

import math
import sys
import time
from collections.abc import Mapping
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import RichProgressBar, Timer

from wce_lightning.console import duration, note
from wce_lightning.runs.failures import FOR_A_LAPTOP

_TOO_LONG = 12 * 3600
_FOR_A_GPU = "To shorten it, cap each epoch with --data.views_per_epoch, or lower --trainer.max_epochs."
_FORECAST_AT = 3  # steps, of which the first is slow and not timed
_LOG_EVERY_SECONDS = 60
_BAR_UPDATES_A_SECOND = 5
_HEADLINES = ("val/accuracy", "val/balanced_accuracy", "val/knn_accuracy", "val/knn_balanced_accuracy")
_LESIONS = ("val/lesion_auroc", "val/knn_lesion_auroc")


def on_terminal() -> bool:
    """Tell whether a bar can be drawn. It goes to standard output, and takes the notes of standard error with it."""
    return sys.stdout.isatty() and sys.stderr.isatty()


class Progress(Callback):
    """A line for each epoch, the time left, and an early warning for a recipe that is too large."""

    def __init__(self) -> None:
        self.seconds_left = 0.0  # of the whole run; 0 while it is unknown
        self._steps = 0
        self._started = time.monotonic()
        self._shown = self._started
        self._warned = False

    def warn_if_long(self, trainer: Trainer, seconds: float) -> None:
        """Say once that a run of this many seconds is too long, unless `max_time` ends it sooner."""
        limits = [one.time_remaining() for one in trainer.callbacks if isinstance(one, Timer)]  # type: ignore[attr-defined]
        seconds = min([seconds, *(limit for limit in limits if limit is not None)])
        if seconds > _TOO_LONG and not self._warned:
            self._warned = True
            advice = FOR_A_LAPTOP if trainer.strategy.root_device.type == "cpu" else _FOR_A_GPU
            note(f"Training takes about {duration(seconds)} on this machine. Ctrl-C stops it. {advice}")

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Estimate the time left. Without a bar, report it now and then."""
        now = time.monotonic()
        self._steps += 1
        if self._steps == 1 or not trainer.is_global_zero:
            self._started = now
            return
        remaining = (trainer.estimated_stepping_batches - trainer.global_step) * trainer.accumulate_grad_batches
        seconds_a_step = (now - self._started) / (self._steps - 1)
        self.seconds_left = remaining * seconds_a_step if 0 <= remaining < math.inf else 0
        if self._steps == _FORECAST_AT:
            self.warn_if_long(trainer, self.seconds_left)
        if trainer.progress_bar_callback is None and now - self._shown > _LOG_EVERY_SECONDS:
            epoch = _epoch_title(trainer.current_epoch + 1, trainer.max_epochs)
            self._note(f"{epoch}, step {batch_idx + 1}/{trainer.num_training_batches}")

    def show(self, row: Mapping[str, float], epochs: int | None) -> None:
        """Print the loss and the main scores of one row of the curves."""
        names = [name for name in _HEADLINES if name in row] or [name for name in row if name.startswith("val/")][:2]
        shown = dict.fromkeys(["train/loss", *names, *_LESIONS])
        scores = ", ".join(f"{name} {row[name]:.3f}" for name in shown if name in row)
        title = _epoch_title(row["epoch"], epochs)
        self._note(f"{title}: {scores}" if scores else title)

    def _note(self, line: str) -> None:
        note(f"{line}; {duration(self.seconds_left)} left" if self.seconds_left else line)
        self._shown = time.monotonic()


class ProgressBar(RichProgressBar):
    """Lightning's bar. It counts epochs from 1, as the curves do, and adds the time left for the whole run."""

    def __init__(self, forecast: Progress) -> None:
        super().__init__(refresh_rate=_BAR_UPDATES_A_SECOND)
        self._forecast = forecast

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        """Return what stands beside the bar: what a task logs with `prog_bar=True`, and the time left."""
        shown = super().get_metrics(trainer, pl_module)
        shown.pop("v_num", None)
        if self._forecast.seconds_left:
            shown["run ends in"] = duration(self._forecast.seconds_left)
        return shown

    def _get_train_description(self, current_epoch: int) -> str:
        title = _epoch_title(current_epoch + 1, self.trainer.max_epochs)
        return title.ljust(len(self.validation_description))


def _epoch_title(number: float, epochs: int | None) -> str:
    return f"Epoch {number}/{epochs}" if epochs and epochs > 0 else f"Epoch {number}"
