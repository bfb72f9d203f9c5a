"""What a run leaves on disk after each epoch: its curves, its picture and, if it was validated, its checkpoint."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.inference.trained_model import write_checkpoint
from wce_lightning.runs.callbacks.pictures import save_views
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.run_folder import CHECKPOINT
from wce_lightning.training.callbacks.assessor import Assessor

Row = dict[str, float]


class WholeCheckpoints(TorchCheckpointIO):
    """Writes a checkpoint whole or not at all, and reads one without running its code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_checkpoint(path)


class Recorder(Checkpoint):
    """The curves travel inside the checkpoint, so the two agree wherever a run is killed.

    The row of epoch 0 holds the validation scores before the first step. The others hold all that was logged.
    """

    def __init__(self, folder: Path, listeners: Sequence[Callable[[Row], None]] = ()) -> None:
        self.folder, self.listeners = folder, listeners
        self.rows: list[Row] = []

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = list(state_dict["rows"])

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._assessor = next(one for one in trainer.callbacks if isinstance(one, Assessor))  # type: ignore[attr-defined]
        self._assessor.lean = True
        self._logged = dict(trainer.callback_metrics)
        self._saved = self._shown = self._assessor.task.assessment
        if not self.rows:
            if self._assessor.validates:
                self._assessor.update()
            self._add(trainer, {"epoch": 0, "step": 0, **self._new_scores()})

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        task = self._assessor.task
        # Lightning keeps every value until it is logged again, so one from an earlier validation is the same object.
        logged, before = dict(trainer.callback_metrics), self._logged
        self._logged = logged
        values = {name: float(value) for name, value in sorted(logged.items()) if value is not before.get(name)}
        validated = task.assessment is not self._shown
        if trainer.is_global_zero:
            save_views(task, trainer.datamodule, self.folder / "views.png")  # type: ignore[attr-defined]
        self._add(
            trainer, {"epoch": trainer.current_epoch + 1, "step": trainer.global_step, **values, **self._new_scores()}
        )
        # Between validations, the gallery and the calibration belong to older weights.
        if validated or task.in_last_epoch or not self._assessor.validates:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._assessor.task.assessment is not self._saved:  # the weights were averaged after the last epoch
            self.rows[-1] |= self._new_scores()
            self._write(trainer)
            self._save(trainer)

    def _new_scores(self) -> Row:
        latest, shown = self._assessor.task.assessment, self._shown
        self._shown = latest
        return {} if latest is shown else latest.scores

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.folder / CHECKPOINT, weights_only=False)
        self._saved = self._shown = self._assessor.task.assessment

    def _write(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            write_csv(self.folder / "metrics.csv", pd.DataFrame(self.rows))

    def _add(self, trainer: Trainer, row: Row) -> None:
        self.rows.append(row)
        self._write(trainer)
        if trainer.is_global_zero:
            for listener in self.listeners:
                listener(row)
