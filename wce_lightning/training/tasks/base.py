"""What all methods share: the steps, the optimiser, and the weights that training starts from."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pytorch_lightning import Callback
from torch import Tensor, nn

from wce_lightning.errors import InputError, WCEError, first_few
from wce_lightning.inference.checkpoint import checkpoint_path, load_model
from wce_lightning.models.backbones import Backbone
from wce_lightning.models.saliency import Views
from wce_lightning.training.assessed_task import AssessedTask
from wce_lightning.training.assessment import borrow_calibration, checksum
from wce_lightning.training.batches import as_frames
from wce_lightning.training.callbacks.assessor import Assessor
from wce_lightning.training.callbacks.averaging import MovingAverage
from wce_lightning.training.callbacks.device_setup import DeviceSetup
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.fine_tuning import is_run, take_over
from wce_lightning.training.hyperparameters import arguments_of
from wce_lightning.training.optimizers import Optimizer

_CHECK_EVERY = 100  # steps between looks at whether the loss was finite, each of which waits for the device


class Task(AssessedTask):
    """A method sets `network`, which is what a checkpoint keeps for inference, and defines `losses`.

    It needs only batches of `(frames, labels)`: 8-bit `[B, S, S, 3]` or floats `[B, 3, S, S]` from 0 to 1.

    Args:
        classes: The class names, from the data.
        image_size: Side of the network's input, from the data.
        backbone: A timm name, or `alexnet`.
        pretrained: Start from the backbone's published weights, which are downloaded once.
        weights: A file of the backbone's weights to start from instead, or an earlier run to fine-tune.
        optimizer: How the weights are updated.
        class_weights: From 0, which weighs frames equally in cross-entropy, to 1, which weighs classes equally.
        label_smoothing: In cross-entropy.
        checkpoint_activations: Recompute activations in the backward pass, to save memory.
        gallery_per_class: Most training frames of a class whose embeddings the checkpoint keeps.
        average: Validate and save a moving average of the weights, over about this share of the latest steps.
        calibration: A folder of `wce cv`, whose out-of-fold predictions set the temperature and the threshold.
        compile: Compile the backbones for training. It takes minutes, so it pays only in a long run on a GPU.
    """

    assessor: type[Assessor] = Assessor
    followed_by: ClassVar[str | None] = None  # the experiment that makes a classifier of this task's encoder
    compares_frames = False  # whether its loss depends on which frames share a batch
    loss_weights: Tensor

    def __init__(
        self,
        classes: list[str],
        image_size: int = 224,
        backbone: str = "resnet50",
        pretrained: bool = False,
        weights: str | None = None,
        optimizer: Optimizer = Optimizer(),  # noqa: B008 (frozen)
        class_weights: float = 0.0,
        label_smoothing: float = 0.0,
        checkpoint_activations: bool = False,
        gallery_per_class: int = 500,
        average: float = 0.0,
        calibration: str | None = None,
        compile: bool = False,
    ) -> None:
        super().__init__(classes, image_size)
        self.save_hyperparameters(arguments_of(self))
        for name, share in (
            ("class_weights", class_weights),
            ("label_smoothing", label_smoothing),
            ("average", average),
        ):
            if not 0 <= share <= 1:
                raise InputError(f"model.{name} is {share}. Use a value from 0 to 1.")
        if gallery_per_class < 1:
            raise InputError(f"model.gallery_per_class is {gallery_per_class}. Use 1 or more.")
        self.backbone = backbone
        self.pretrained = pretrained
        self.weights = weights and str(weights)
        self.optimizer = Optimizer(**optimizer) if isinstance(optimizer, Mapping) else optimizer
        self.class_weights = class_weights
        self.label_smoothing = label_smoothing
        self.checkpoint_activations = checkpoint_activations
        self.gallery_per_class = gallery_per_class
        self.average = average
        self.calibration_folder = calibration and str(calibration)
        self.compiles = compile
        self.register_buffer("loss_weights", torch.ones(len(classes)), persistent=False)
        self.seed = torch.initial_seed()
        self.starts_from: str | None = None  # an earlier run whose weights it takes
        self.keeps_whitening = False  # of that run
        self._remarks: list[str] = []
        self._first_bad: Tensor | None = None  # the first step whose loss was not finite; infinite if none

    @classmethod
    def describe(cls, settings: Mapping[str, Any]) -> str | None:
        """Return the network, the loss and the optimiser in a journal's words, for the report's methods.

        `settings` holds a run's arguments of this task as plain values, the data's `source_size`, and `endless`, which
        is true if training had no limit of epochs or steps. A subclass does not inherit a description.
        """
        return None

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the named terms of the loss, for 8-bit frames `[B, views, S, S, 3]` and labels `[B]`."""
        raise NotImplementedError

    def parameters_by_rate(self) -> dict[str, Iterable[nn.Parameter]]:
        """Return the parameters that learn, under the name of their rate in `Optimizer`."""
        return {"lr": self.parameters()}

    def views_of(self, frames: Tensor) -> Views | None:
        """Return the zooms that a task makes of large frames `[B, S, S, 3]`, if it has some to show in views.png."""
        return None

    def initialise(self) -> None:
        """Load the weights that a fresh run starts from."""
        earlier = load_model(self.weights) if self.weights and is_run(self.weights) else None
        file = str(checkpoint_path(self.weights)) if earlier and self.weights else self.weights
        self._remarks = []
        for backbone in self._backbones():
            # An earlier run's saliency networks may be deeper than its encoder, so only the encoder takes after it.
            takes = backbone is self.network.encoder if earlier else backbone.name == self.backbone
            if self.pretrained or (file and takes):
                self._remarks.append(backbone.load_pretrained(file if takes else None))
        if earlier and self.weights:
            self._remarks += take_over(self.network, self.classes, earlier, self.weights)
            self.origin, self.starts_from = earlier.origin, self.weights
            self.keeps_whitening = earlier.network.whitening is not None
        self.started = True

    def prepare(self, data: DataInfo, fresh: bool = True) -> None:
        """Do all that can fail before training starts. A Trainer calls it, unless the caller already has.

        `fresh` is false when the task already has weights to go on from.
        """
        self.require_fitting(data)
        self.classes = data.classes
        self.preprocessing = data.preprocessing
        self.seed = data.seed
        if fresh:
            self.initialise()
        self.origin = data.origin.after(self.origin)
        self._count_frames_seen_before(data)
        self._prepare_calibration(data)

        for backbone in self._backbones():
            if self.checkpoint_activations:
                backbone.checkpoint_activations()
            if self.compiles:
                backbone.compile()
        if self.class_weights:
            sizes = data.class_sizes().clip(1)
            self.loss_weights = torch.tensor((sizes.mean() / sizes) ** self.class_weights).to(self.loss_weights)
        self.to(memory_format=torch.channels_last)
        self.prepared = True

    def remarks(self) -> list[str]:
        """Return what the user should know once it is prepared: which weights were loaded, and any leak."""
        return list(self._remarks)

    def require_fitting(self, data: DataInfo) -> None:
        """Refuse data that is not of this task's kind."""
        if data.classes.several_labels != self.classes.several_labels:
            raise InputError(
                f"{type(self).__name__} and this data module do not go together: one is for several labels a "
                "frame, the other for one class. See experiments/multilabel.yaml."
            )
        if data.has_unlabelled and not self.needs.unlabelled:
            raise InputError("Only a student learns from data.unlabelled. Use experiments/distil.yaml, or remove it.")
        self.require_classes(data.classes, "The data")
        if data.image_size != self.image_size:
            raise InputError(
                f"The data has image_size {data.image_size}, and the task {self.image_size}. Give both the same."
            )

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the cross-entropy in fp32, with the task's class weights and label smoothing."""
        return nn.functional.cross_entropy(
            logits.float(), labels, self.loss_weights.float(), label_smoothing=self.label_smoothing
        )

    def across_devices(self, values: Tensor) -> Tensor:
        """Join `[B, ...]` of each device into `[devices * B, ...]`, with gradients."""
        if self._trainer is None or self.trainer.world_size == 1:
            return values
        gathered = self.all_gather(values, sync_grads=values.requires_grad)
        assert isinstance(gathered, Tensor)
        return gathered.flatten(0, 1)

    def record(self, name: str, value: Tensor) -> None:
        """Log a value whose mean over the epoch goes into the training curves."""
        if self._trainer is not None:
            self.log(
                f"train/{name}", value.detach().float(), on_step=False, on_epoch=True, sync_dist=True, batch_size=1
            )

    def configure_callbacks(self) -> list[Callback]:
        """Add the task's own callbacks, unless the Trainer has them from its user or an earlier fit."""
        wanted: list[Callback] = [self.assessor(), DeviceSetup()]
        if self.average:
            wanted.insert(0, MovingAverage(self.average))
        present = {type(one): one for one in self.trainer.callbacks}  # type: ignore[attr-defined]
        return [present.get(type(one), one) for one in wanted]

    def configure_optimizers(self) -> Any:
        """Build the optimiser and its schedule, which moves at every step."""
        trainer, settings = self.trainer, self.optimizer
        # Lightning cannot clip for a fused optimiser. Fused SGD leaves its momentum unset if a scaler skips step 1.
        scaled = settings.name == "sgd" and getattr(trainer.precision_plugin, "scaler", None) is not None
        backbones = self._backbones() if settings.layer_decay < 1 else []
        depths = {one.get_parameter(name): depth for one in backbones for name, depth in one.depths().items()}
        optimizer = settings.build(self.parameters_by_rate(), not (trainer.gradient_clip_val or scaled), depths)
        steps = trainer.estimated_stepping_batches
        endless = not 0 <= steps < math.inf
        if endless:
            trainer.fit_loop.setup_data()
            steps = min(trainer.num_training_batches, 1000) // trainer.accumulate_grad_batches
        count = max(1, int(steps))
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: settings.factor(step, count, endless))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """Seed torch from the step, so that dropout draws the same in a resumed run as in an unbroken one."""
        key = (self.seed, self.current_epoch, batch_idx, self.global_rank)
        torch.manual_seed(int(np.random.default_rng(key).integers(2**63)))

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        """Log each term of `losses`, and return their sum."""
        frames = as_frames(batch[0])
        frames = frames if frames.ndim == 5 else frames[:, None]
        if frames.shape[1] < self.needs.views:
            raise InputError(
                f"{type(self).__name__} compares {self.needs.views} views of each frame, and the batch has "
                f"{frames.shape[1]}. Give frames as [B, views, S, S, 3], or give the Trainer the data module."
            )
        self._require_size(frames, self.needs.large_in_training)
        terms = self.losses(frames, batch[1])
        loss = torch.stack(list(terms.values())).sum()
        bad = torch.where(loss.isfinite(), math.inf, self.global_step + 1.0)
        self._first_bad = bad if self._first_bad is None else self._first_bad.minimum(bad)
        if (batch_idx + 1) % _CHECK_EVERY == 0:
            self.require_finite_losses()
        for name, value in {"loss": loss, **terms}.items():
            self.record(name, value)
        return loss

    def require_finite_losses(self) -> None:
        """Stop if a loss was not finite. It runs on all ranks before anything is validated or saved."""
        if self._first_bad is None:
            return
        step = float(self.across_devices(self._first_bad[None]).min())
        self._first_bad = None
        if step < math.inf:
            raise WCEError(
                f"The loss is not finite at step {step:.0f}, so training stopped. The last "
                "checkpoint, if any, is kept. Start a new run with a lower model.optimizer.lr."
            )

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        """Keep BatchNorm's statistics, which recomputing the activations would update a second time."""
        kept = [(buffer, buffer.clone()) for buffer in self.buffers()] if self.checkpoint_activations else []
        super().backward(loss, *args, **kwargs)
        for buffer, before in kept:
            buffer.copy_(before)

    def settle_statistics(self) -> None:
        """Give all ranks the BatchNorm statistics that are saved. It runs before each validation."""
        if self.trainer.world_size > 1:
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, 0)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Have the weights that are being saved assessed, and then store the model."""
        if self.trainer.state.fn == "fit" and not self.trainer.state.finished:
            weights = checksum(one for name, one in checkpoint["state_dict"].items() if name.startswith("network."))
            for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
                if isinstance(callback, Assessor):
                    callback.before_saving(weights)
        super().on_save_checkpoint(checkpoint)

    def _count_frames_seen_before(self, data: DataInfo) -> None:
        for role, use in (("val", "choose no threshold"), ("test", "are left out of the test")):
            count = len(data.held_out.get(role, ()))
            if seen := count - int(data.new_to(self.origin, role, count).sum()):
                self._remarks.append(
                    f"{seen:,} of the {count:,} {role} frames {use}, since the starting weights were trained on them "
                    "or on others of their group. --data.keep_split takes the earlier run's split instead."
                )

    def _prepare_calibration(self, data: DataInfo) -> None:
        if self.calibration_folder:
            self.borrowed_calibration, missing = borrow_calibration(self.calibration_folder, data)
            if missing:
                self._remarks.append(f"Warning: the calibration lacks the unfinished folds: {first_few(missing, 20)}.")
        elif data.origin.fingerprints["data"] and not len(data.origin.validated):
            self._remarks.append(
                "Without validation frames, this model gets no temperature and no threshold for a wanted "
                "sensitivity. To take them from a cross-validation of the same recipe, add --model.calibration CV."
            )

    def _backbones(self) -> list[Backbone]:
        return [module for module in self.modules() if isinstance(module, Backbone)]
