"""Keeps a task's gallery, calibration and scores in step with the weights that are saved."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import WeightAveraging
from pytorch_lightning.utilities.seed import isolate_rng

from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.familiarity import fit_familiarity
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.recogniser import require_finite
from wce_lightning.training.assessment import Assessment, Seen, calibrated, headline, out_of_fold
from wce_lightning.training.batches import Source, first_view
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.datamodule.labelled import module_of
from wce_lightning.training.datamodule.own_loaders import OwnLoaders
from wce_lightning.training.gathering import gather_shards

if TYPE_CHECKING:
    from wce_lightning.training.tasks.base import Task

_FAMILIAR_BATCHES = 64  # of validation frames, which set the distance from which a frame is unfamiliar


class Assessor(Callback):
    """Every task adds one to its Trainer. It prepares the task, and sets `task.assessment`.

    A subclass for another kind of label overrides `scores` and `decide`.
    """

    def __init__(self) -> None:
        self.lean = False  # leave a classifier's gallery to its last checkpoint, where it is first needed
        self._batches: list[Seen] = []

    def scores(self, task: "Task", seen: Seen, probabilities: np.ndarray, stage: str) -> dict[str, float]:
        prefix = f"{stage}/" if seen.logits.shape[1] else f"{stage}/knn_"
        return headline(seen.labels.numpy(), probabilities, task.meanings, prefix)

    def decide(self, task: "Task", seen: Seen | None, probabilities: np.ndarray) -> dict[str, Any]:
        """The fields of an `Assessment` that the validation frames set. `seen` is None if there are none."""
        if task.calibration:
            return calibrated(*out_of_fold(task.calibration, task.classes), task.meanings, "out-of-fold predictions")
        if seen is None:
            return {}
        groups = self.source.validation_groups(len(probabilities))
        called = set(probabilities.argmax(1))
        only = task.classes[called.pop()] if len(called) == 1 < len(seen.labels.unique()) else None
        decided = calibrated(seen.labels.numpy(), probabilities, groups, task.meanings, "validation frames")
        return decided | {"only_class": only}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.trainer, self.task = trainer, cast("Task", pl_module)
        self._source: Source | None = None

    @property
    def source(self) -> Source:
        if self._source is None:
            trainer, task = self.trainer, self.task
            self._source = self._module(trainer.train_dataloader) or OwnLoaders(
                trainer.train_dataloader, trainer.val_dataloaders, task.classes, task.preprocessing
            )
        return self._source

    @property
    def validates(self) -> bool:
        return bool(self.trainer.limit_val_batches and self.source.val_dataloader())

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.fit_loop.setup_data()
        if getattr(self.source, "needs", self.task.needs) != self.task.needs:
            raise InputError(
                f"These loaders were not made for {type(self.task).__name__}. Give the Trainer the data module "
                "itself, or call `data.serve(task.needs)` before asking for them."
            )
        if not self.task.prepared:
            self.task.prepare(self.source, fresh=not self.task.started)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(self.source, OwnLoaders):  # Lightning opens these only once the fit has begun
            self.source.validation = trainer.val_dataloaders
        self.task.prepared = False  # the next fit may be on other data

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A callback that averages weights has swapped them in by now, and swaps them out before our next hook.
        self._batches = []
        if trainer.state.fn != "fit":
            self._before_scoring(trainer.val_dataloaders)
        elif not trainer.sanity_checking:
            self._started = self._look_at_training(self._wants_whole)

    def on_test_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._batches = []
        self._before_scoring(trainer.test_dataloaders)

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._before_scoring(None)

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if dataloader_idx == 0:  # a subclass's own step may return anything
            seen = outputs if isinstance(outputs, Seen) else self.task.look(batch)
            self._batches.append(Seen(*(part.cpu() for part in seen)))

    on_test_batch_end = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            self._log_scores("val", trainer.val_dataloaders)
        elif not trainer.sanity_checking:
            self._finish(self._started, self._gathered(self._batches, trainer.val_dataloaders))
            self.task.log_dict(self.task.assessment.scores)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log_scores("test", trainer.test_dataloaders)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.task.require_finite_losses()
        if self.task.in_last_epoch:
            with self.averaged():
                self.update(whole=True)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.update(whole=True)  # a callback that averages may have replaced the weights
        if trainer.is_global_zero and (only := self.task.assessment.only_class):
            note(
                f"Warning: the model calls every validation frame {only}, so it has learnt nothing of use. Train for "
                "longer or lower model.optimizer.lr. A ViT needs rates like those of experiments/overlays/dinov2.yaml."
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
            loader = self.source.val_dataloader() if self.validates else None
            self._finish(started, self._gathered(map(task.look, loader), loader) if loader else None)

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
        task = self.task
        task.require_finite_losses()
        with evaluating(task):
            task.settle_statistics()
            if not (whole or task.needs_gallery):
                return Assessment(task.checksum())
            loader, names = self.source.examples(task.gallery_per_class)
            held = islice(self.source.val_dataloader() if self.validates else (), _FAMILIAR_BATCHES)
            frames = ((first_view(batch[0]).to(task.device) for batch in part) for part in (loader, held))
            familiar = fit_familiarity(task.network, *frames) if whole else None
            return Assessment(task.checksum(), whole=whole, gallery=self._gallery(loader, names), familiarity=familiar)

    def _gallery(self, loader: Iterable[Any], names: Sequence[str]) -> Gallery | None:
        embeddings, _, labels = self._gathered(map(self.task.look, loader), loader)
        if labels.ndim > 1:  # a frame with several labels is the example of no one class
            return None
        return Gallery(embeddings, labels, names or [f"training frame {row + 1}" for row in range(len(labels))])

    def _finish(self, started: Assessment, seen: Seen | None) -> None:
        task = self.task
        task.assessment, probabilities, scores = started, np.zeros(0), {}
        if seen is not None:
            if started.gallery:
                started.gallery.calibrate(seen.embeddings)
            probabilities = task.probabilities(seen.embeddings, seen.logits).numpy()
            scores = self.scores(task, seen, probabilities, "val")
        task.assessment = replace(started, scores=scores, **self.decide(task, seen, probabilities))

    def _before_scoring(self, loader: Any) -> None:
        """Outside a fit nothing is settled or calibrated: the model is scored as it was saved."""
        task, data = self.task, self._module(loader)
        if data:
            task.require_fitting(data, tested=self.trainer.testing)
        if task.needs_gallery and task.assessment.gallery is None:
            if not data:
                raise InputError(
                    f"{type(task).__name__} classifies by its training frames. Fit it, or pass their data."
                )
            with evaluating(task):
                task.assessment = Assessment(gallery=self._gallery(*data.examples(task.gallery_per_class)))

    def _log_scores(self, stage: str, loader: Any) -> None:
        seen = self._gathered(self._batches, loader)
        probabilities = self.task.probabilities(seen.embeddings, seen.logits).numpy()
        self.task.log_dict(self.scores(self.task, seen, probabilities, stage))

    def _gathered(self, batches: Iterable[Seen], loader: Any) -> Seen:
        seen = Seen(*gather_shards(list(batches), loader, self.trainer.world_size))
        require_finite(seen.embeddings)
        require_finite(seen.logits)
        return seen

    def _module(self, loader: Any) -> FrameDataModule | None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        return module_of(loader) or (data if loader is None and isinstance(data, FrameDataModule) else None)


@contextmanager
def evaluating(task: LightningModule) -> Iterator[None]:
    """Training goes on afterwards as if this had not happened."""
    modes = {module: module.training for module in task.modules()}
    with isolate_rng(), torch.no_grad(), torch.compiler.set_stance("force_eager"):
        try:
            task.eval()
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode
