"""What validation decides for several labels a frame: their scores, and a threshold for each."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pytorch_lightning import LightningModule, Trainer

from wce_lightning.console import note
from wce_lightning.data.labels.label_matrix import PRESENT
from wce_lightning.errors import first_few
from wce_lightning.evaluation.frames.multilabel import (
    DEFAULT_THRESHOLD,
    LABEL_HEADLINE,
    best_threshold,
    called,
    label_scores,
)
from wce_lightning.evaluation.frames.multilabel_summary import label_arrays
from wce_lightning.evaluation.frames.summary import PREDICTIONS, read_predictions
from wce_lightning.operating_point import fit_operating
from wce_lightning.training.assessment import Seen
from wce_lightning.training.callbacks.assessor import Assessor

if TYPE_CHECKING:
    from wce_lightning.training.tasks.base import Task


class LabelAssessor(Assessor):
    def __init__(self) -> None:
        super().__init__()
        self._unfitted: list[str] = []

    def scores(self, task: "Task", seen: Seen, probabilities: np.ndarray, stage: str) -> dict[str, float]:
        """Only a fit chooses thresholds. Any other frames are scored at the stored ones."""
        names = task.classes[: task.network.architecture.independent]
        fitting = self.trainer.state.fn == "fit"
        chosen = (self.decide(task, seen, probabilities) if fitting else vars(task.assessment))["label_thresholds"]
        calls = called(probabilities, np.array([chosen.get(name, DEFAULT_THRESHOLD) for name in names]))
        scores = label_scores(seen.labels.numpy(), probabilities, calls, task.classes, len(names))
        return {f"{stage}/{name}": scores[name] for name in LABEL_HEADLINE if scores[name] is not None}

    def decide(self, task: "Task", seen: Seen | None, probabilities: np.ndarray) -> dict[str, Any]:
        names, weights = task.classes[: task.network.architecture.independent], None
        groups, source = np.zeros(0), "validation frames"
        if task.calibration:
            table = read_predictions(Path(task.calibration).expanduser() / PREDICTIONS)
            marks, probabilities, _ = label_arrays(table, task.classes, {})
            groups, source = table["group"].to_numpy(), "out-of-fold predictions"
        elif seen is None:
            marks = probabilities = np.zeros((0, len(task.classes)))
        else:
            marks, groups = seen.labels.numpy(), self.source.validation_groups(len(probabilities))
            weights = getattr(self.source, "validation_weights", np.ones(len(marks)))[: len(marks)]
        best = {name: best_threshold(marks[:, n], probabilities[:, n], weights) for n, name in enumerate(names)}
        self._unfitted = [name for name, value in best.items() if value is None]
        lesions = task.meanings.having("lesion")
        strongest, has_lesion = probabilities[:, lesions].max(1, initial=0), (marks[:, lesions] == PRESENT).any(1)
        return {
            "label_thresholds": best | dict.fromkeys(self._unfitted, DEFAULT_THRESHOLD),
            "operating": fit_operating(strongest, has_lesion, groups, source),  # for `wce scan --sensitivity`
        }

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_end(trainer, pl_module)
        if self._unfitted and trainer.is_global_zero:
            note(
                f"The threshold of {first_few(self._unfitted, 30)} stays at {DEFAULT_THRESHOLD}: choosing one needs "
                "validation frames with and without the label. Raise --data.val_fraction, or see --model.calibration."
            )
