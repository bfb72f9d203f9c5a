"""What a run leaves on disk after each epoch: its curves, its picture and its checkpoint."""

from math import isclose, nan
from typing import Any

import pandas as pd
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.inference.trained_model import write_checkpoint
from wce_lightning.runs.callbacks.pictures import save_views
from wce_lightning.runs.callbacks.progress import Progress
from wce_lightning.runs.tracking import RunLogger
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.run_folder import RunFolder
from wce_lightning.training.callbacks.assessor import Assessor

Row = dict[str, float]


class Recorder(Checkpoint):
    """Saves a run after every epoch. The curves travel inside the checkpoint, so the two agree after any kill.

    The row of epoch 0 holds the validation scores before the first step. The others hold all that was logged.
    Lightning finds the stored rows by this class's name.
    """

    def __init__(self, run: RunFolder, progress: Progress) -> None:
        self.run = run
        self._was_trained = run.is_trained
        self._has_started = False
        self.progress = progress
        self.rows: list[Row] = []

    def state_dict(self) -> dict[str, Any]:
        """Return the curves, for the checkpoint."""
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue the curves of a checkpoint."""
        self.rows = list(state_dict["rows"])

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Find the task's assessor."""
        self._assessor = next(one for one in trainer.callbacks if isinstance(one, Assessor))  # type: ignore[attr-defined]
        self._assessor.lean = True
        self._saved = self._shown = self._assessor.task.assessment

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Score the starting weights of a fresh run."""
        self._has_started = True
        self._logged = dict(trainer.callback_metrics)
        if self.rows:
            return
        if self._assessor.validates:
            self._assessor.update()
        self.rows.append({"epoch": 0, "step": 0})
        self._publish(trainer, self._new_scores())
        self._show(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Add the epoch's row, and save the run."""
        # Lightning keeps every value until it is logged again, so one from an earlier validation is the same object.
        before = self._logged
        self._logged = dict(trainer.callback_metrics)
        values = {name: float(value) for name, value in sorted(self._logged.items()) if value is not before.get(name)}
        if trainer.is_global_zero:
            save_views(self._assessor.task, trainer.datamodule, self.run.views)  # type: ignore[attr-defined]
        self.rows.append({"epoch": trainer.current_epoch + 1, "step": trainer.global_step, **values})
        self._publish(trainer, self._new_scores())
        self._save(trainer)
        self._show(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save again if the final weights were assessed only now, as after Stochastic Weight Averaging."""
        if self._assessor.task.assessment is not self._saved:
            self._publish(trainer, self._new_scores())
            self._save(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Calibrate a stopped run that was resumed with no epochs or time left, and so ends as it was saved."""
        if self._has_started or self._was_trained or not self.rows:
            return
        pl_module.to(trainer.strategy.root_device)  # Lightning has moved it to the CPU
        with self._assessor.averaged():
            self._assessor.update(whole=True)
            record = self._assessor.task.trained_model().record()
            # Assessing may have measured BatchNorm's statistics again.
            weights = {name: value.to("cpu", copy=True) for name, value in pl_module.state_dict().items()}
        self._publish(trainer, self._new_scores())
        if trainer.is_global_zero:
            # Lightning would now store its loop as one epoch further.
            content = read_checkpoint(self.run.checkpoint)
            content["wce"] |= record
            content["state_dict"].update(weights)
            content["callbacks"][self.state_key] = self.state_dict()
            write_checkpoint(self.run.checkpoint, content)

    def _new_scores(self) -> Row:
        latest = self._assessor.task.assessment
        is_new = latest is not self._shown
        self._shown = latest
        return latest.scores if is_new else {}

    def _publish(self, trainer: Trainer, scores: Row) -> None:
        """Complete the last row with `scores`, and write the curves."""
        row = self.rows[-1]
        # Lightning logged its own validation's scores, in single precision.
        unlogged = {name: one for name, one in scores.items() if not isclose(one, row.get(name, nan), abs_tol=1e-6)}
        row |= scores
        if not trainer.is_global_zero:
            return
        write_csv(self.run.curves, pd.DataFrame(self.rows))
        for logger in trainer.loggers:
            if isinstance(logger, RunLogger):
                logger.log_epoch(int(row["epoch"]), trainer.global_step, unlogged, self.run.views)

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.run.checkpoint, weights_only=False)
        self._saved = self._shown = self._assessor.task.assessment

    def _show(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            self.progress.show(self.rows[-1], trainer.max_epochs)
