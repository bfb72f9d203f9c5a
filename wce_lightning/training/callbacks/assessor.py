"""Keeps a task's gallery, calibration and scores in step with the weights that are saved."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import WeightAveraging
from pytorch_lightning.utilities.seed import isolate_rng

from wce_lightning.calibration import DEFAULT_THRESHOLD, Calibration
from wce_lightning.console import note
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.calibrating import VALIDATION, fit_calibration
from wce_lightning.inference.adaptation.familiarity import fit_familiarity
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.backends.precision import FULL
from wce_lightning.inference.recogniser import require_finite
from wce_lightning.training.assessed_task import AssessedTask
from wce_lightning.training.assessment import Assessment, StepOutputs
from wce_lightning.training.batches import first_view
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.datamodule.labelled import FrameDataModule, module_of
from wce_lightning.training.datamodule.own_loaders import describe_own_loaders
from wce_lightning.training.gathering import gather_shards
from wce_lightning.training.half_precision import checked_half
from wce_lightning.training.logged_scores import as_marks, logged_scores

_FAMILIAR_BATCHES = 64  # of validation frames, which set the distance from which a frame is unfamiliar
_MIXED = {"bf16-mixed": "bf16", "16-mixed": "fp16"}  # by the Trainer's precision


class Assessor(Callback):
    """Every task adds one to its Trainer. It prepares the task, logs its scores, and sets `task.assessment`.

    A subclass overrides `scores` to log others, and `calibrate` to choose thresholds in another way.
    """

    data: DataInfo  # of the present fit

    def __init__(self) -> None:
        self.lean = False  # leave a classifier's gallery to its last checkpoint, where it is first needed
        self._batches: list[StepOutputs] = []

    def scores(
        self, task: AssessedTask, outputs: StepOutputs, probabilities: np.ndarray, stage: str
    ) -> dict[str, float]:
        """Return what is logged for the frames of all devices. `stage` is `val` or `test`."""
        prefix = f"{stage}/knn_" if task.needs_gallery else f"{stage}/"
        # Validation frames chose the lesion threshold, so the rates at it say nothing there.
        values = logged_scores(task, outputs.labels.numpy(), probabilities, at_threshold=stage == "test")
        return {prefix + name: value for name, value in values.items()}

    def calibrate(self, task: AssessedTask, outputs: StepOutputs, probabilities: np.ndarray) -> Calibration:
        """Choose the temperature and the thresholds on the validation frames."""
        count = len(probabilities)  # `limit_val_batches` may have left out the last
        new = self.data.new_to(task.origin, "val", count)
        if not new.any():
            return Calibration()
        groups = self.data.held_out["val"]["group"].to_numpy() if self.data.held_out else np.arange(count)
        weights = np.ones(count) if self.data.validation_weights is None else self.data.validation_weights
        marks = as_marks(outputs.labels.numpy(), len(task.classes))
        return fit_calibration(
            task.classes, marks[new], probabilities[new], groups[:count][new], VALIDATION, weights[:count][new]
        )

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Note the Trainer and the task, which the methods that Lightning does not call need too."""
        self.trainer, self.task = trainer, cast(AssessedTask, pl_module)

    @property
    def validates(self) -> bool:
        """Whether this fit has validation frames, and looks at them."""
        return bool(self.trainer.limit_val_batches and self.data.validation_loader())

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Describe the data, and prepare the task unless the caller already has."""
        task = self.task
        trainer.fit_loop.setup_data()
        if module := self._module(trainer.train_dataloader):
            self.data = module.info()
        else:
            self.data = describe_own_loaders(trainer, task.classes, task.image_size, task.preprocessing, task.needs)
        if self.data.needs != task.needs:
            raise InputError(
                f"These loaders were not made for {type(task).__name__}. Give the Trainer the data module "
                "itself, or call `data.serve(task.needs)` before asking for them."
            )
        if not task.prepared:
            task.prepare(self.data, fresh=not task.started)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Let the next fit, which may be on other data, prepare the task again."""
        self.task.prepared = False

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Look at the training frames. A callback that averages weights swaps them out before our next hook."""
        self._batches = []
        if trainer.state.fn != "fit":
            self._before_scoring(trainer.val_dataloaders)
        elif not trainer.sanity_checking:
            self._started = self._look_at_training(self._wants_whole)

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Check that the test frames suit the task."""
        self._batches = []
        self._before_scoring(trainer.test_dataloaders)

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Check that the frames suit the task."""
        self._before_scoring(None)

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        """Keep the outputs of the first loader. A subclass's own step may return anything, and is then run again."""
        if dataloader_idx == 0:
            found = outputs if isinstance(outputs, StepOutputs) else self.task.evaluate_batch(batch)
            self._batches.append(StepOutputs(*(part.cpu() for part in found)))

    on_test_batch_end = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Log the scores. Within a fit, calibrate first."""
        if trainer.state.fn != "fit":
            self._log_scores("val", trainer.val_dataloaders)
        elif not trainer.sanity_checking:
            self._finish(self._started, self._gathered(self._batches, trainer.val_dataloaders))
            self.task.log_dict(self.task.assessment.scores)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Log the scores, at the thresholds that the model already has."""
        self._log_scores("test", trainer.test_dataloaders)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Complete the assessment before the last checkpoint is written."""
        self.task.require_finite_losses()
        if self.task.in_last_epoch:
            with self.averaged():
                self.update(whole=True)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Assess the final weights, which a callback that averages may have replaced, and say what went wrong."""
        self.update(whole=True)
        if not trainer.is_global_zero:
            return
        task = self.task
        if only := task.assessment.only_class:
            note(
                f"Warning: the model calls every validation frame {only}, so it has learnt nothing of use. Train for "
                "longer or lower model.optimizer.lr. A ViT needs rates like those of experiments/overlays/dinov2.yaml."
            )
        labels = task.classes[: task.classes.independent]
        if unfitted := [name for name in labels if name not in task.calibration.label_thresholds]:
            note(
                f"The threshold of {first_few(unfitted, 30)} stays at {DEFAULT_THRESHOLD}: choosing one needs "
                "validation frames with and without the label. Raise --data.val_fraction, or see --model.calibration."
            )

    def before_saving(self, weights: int) -> None:
        """Make the assessment that of the weights with this checksum, which are the live or the averaged ones."""
        task = self.task
        task.require_finite_losses()
        if task.assessment.weights != weights and not task.needs_gallery and not task.in_last_epoch:
            task.assessment = Assessment()  # between validations a classifier is saved as it is, uncalibrated
            return
        with ExitStack() as stack:
            if weights != task.checksum():
                stack.enter_context(self.averaged())
            self.update(whole=self._wants_whole or not self.lean)

    def update(self, whole: bool = False) -> None:
        """Assess the present weights outside Lightning's own validation, unless that is done."""
        task, last = self.task, self.task.assessment
        if last.weights == task.checksum() and (last.whole or not whole):
            return
        started = self._look_at_training(whole)
        with evaluating(task):
            loader = self.data.validation_loader() if self.validates else None
            self._finish(started, self._gathered(map(task.evaluate_batch, loader), loader) if loader else None)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Swap in the weights that Lightning's `WeightAveraging` validates and saves, if it is in use."""
        callbacks = [one for one in self.trainer.callbacks if isinstance(one, WeightAveraging)]  # type: ignore[attr-defined]
        for callback in callbacks:
            callback.on_validation_epoch_start(self.trainer, self.task)
        try:
            yield
        finally:
            for callback in reversed(callbacks):
                callback.on_validation_epoch_end(self.trainer, self.task)

    @property
    def _wants_whole(self) -> bool:
        return bool(self.task.in_last_epoch and self.trainer.global_step)

    def _look_at_training(self, whole: bool) -> Assessment:
        """Return the part of an assessment that needs no validation scores, and set the precision for those.

        A finished model is validated as it will predict. Before that, the precision of training will do.
        """
        task = self.task
        task.require_finite_losses()
        with evaluating(task):
            task.settle_statistics()
            started = Assessment(task.checksum(), whole=whole)
            if whole or task.needs_gallery:
                examples, ids = self.data.examples(task.gallery_per_class)
                task.scores_in = FULL
                started = replace(started, gallery=self._gallery(examples, ids))
            if whole:
                task.assessment = replace(started, weights=0)  # a task without a classifier answers by this gallery
                validation = self.data.validation_loader() if self.validates else ()
                started = replace(
                    started,
                    familiarity=self._familiarity(examples, validation),
                    checked_half=checked_half(task, validation, examples),
                )
        task.scores_in = (started.checked_half if whole else _MIXED.get(self.trainer.precision)) or FULL
        return started

    def _familiarity(self, examples: Iterable[Any], validation: Iterable[Any]) -> dict[str, Any] | None:
        parts = (examples, islice(validation, _FAMILIAR_BATCHES))
        training, held = ((first_view(batch[0]) for batch in part) for part in parts)
        return fit_familiarity(
            self.task.network, training, held, lambda rows: gather_shards([[rows]], None, self.trainer.world_size)[0]
        )

    def _gallery(self, loader: Iterable[Any], ids: Sequence[str]) -> Gallery | None:
        if self.task.classes.several_labels:  # a frame with several labels is the example of no one class
            return None
        embeddings, _, labels = self._gathered(map(self.task.evaluate_batch, loader), loader)
        return Gallery(embeddings, labels, ids or [f"example {row + 1}" for row in range(len(labels))])

    def _finish(self, started: Assessment, outputs: StepOutputs | None) -> None:
        """Add what the validation frames say, if there are any, and hand the assessment to the task."""
        task = self.task
        task.scores_in = None
        task.assessment = replace(started, calibration=task.borrowed_calibration or Calibration())
        if outputs is None:
            return
        probabilities = task.probabilities(outputs.embeddings, outputs.logits).numpy()
        calibration = task.borrowed_calibration or self.calibrate(task, outputs, probabilities)
        if started.gallery:
            calibration = replace(calibration, reject_distance=started.gallery.reject_distance(outputs.embeddings))
        task.assessment = replace(started, calibration=calibration)

        called = set(probabilities.argmax(1))
        collapsed = not task.classes.several_labels and len(called) == 1 < len(outputs.labels.unique())
        task.assessment = replace(
            task.assessment,
            scores=self.scores(task, outputs, probabilities, "val"),
            only_class=task.classes[called.pop()] if collapsed else None,
        )

    def _before_scoring(self, loader: Any) -> None:
        """Outside a fit nothing is settled or calibrated: the model is scored as it was saved."""
        task, module = self.task, self._module(loader)
        task.scores_in = None  # which an interrupted validation leaves set
        data = module and module.info()
        if data:
            task.require_fitting(data)
        if task.needs_gallery and task.assessment.gallery is None:
            if not data:
                name = type(task).__name__
                raise InputError(f"{name} classifies by its training frames. Fit it, or pass their data.")
            with evaluating(task):
                task.assessment = Assessment(gallery=self._gallery(*data.examples(task.gallery_per_class)))

    def _log_scores(self, stage: str, loader: Any) -> None:
        outputs = self._gathered(self._batches, loader)
        if stage == "test" and (module := self._module(loader)):
            outputs = self._new_to_the_model(outputs, module.info())
        probabilities = self.task.probabilities(outputs.embeddings, outputs.logits).numpy()
        self.task.log_dict(self.scores(self.task, outputs, probabilities, stage))

    def _new_to_the_model(self, outputs: StepOutputs, data: DataInfo) -> StepOutputs:
        new = torch.from_numpy(data.new_to(self.task.origin, "test", len(outputs.labels)))
        if not new.any():
            raise InputError("The model was trained on all of these test frames' groups. Test it on its own fold.")
        if not new.all() and self.trainer.is_global_zero:
            note(f"{int((~new).sum()):,} test frames are left out, since the model was trained on their groups.")
        return StepOutputs(*(part[new] for part in outputs))

    def _gathered(self, batches: Iterable[StepOutputs], loader: Any) -> StepOutputs:
        outputs = StepOutputs(*gather_shards(list(batches), loader, self.trainer.world_size))
        require_finite(outputs.embeddings)
        require_finite(outputs.logits)
        return outputs

    def _module(self, loader: Any) -> FrameDataModule | None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        return module_of(loader) or (data if loader is None and isinstance(data, FrameDataModule) else None)


@contextmanager
def evaluating(task: LightningModule) -> Iterator[None]:
    """Put a task in evaluation mode. Training goes on afterwards as if this had not happened."""
    modes = {module: module.training for module in task.modules()}
    with isolate_rng(), torch.no_grad(), torch.compiler.set_stance("force_eager"):
        try:
            task.eval()
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode
