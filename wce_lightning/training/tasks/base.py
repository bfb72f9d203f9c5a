"""What all methods share: the steps, the optimiser, and the weights that training starts from."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pytorch_lightning import Callback
from torch import Tensor, nn

from wce_lightning.errors import InputError, WCEError, first_few
from wce_lightning.inference.checkpoint import checkpoint_path, load_model
from wce_lightning.models.backbones import Backbone
from wce_lightning.models.network import NetworkOutputs, to_probabilities
from wce_lightning.models.saliency import Views
from wce_lightning.training.assessment import Seen, out_of_fold, unfinished_folds
from wce_lightning.training.batches import Needs, Source, as_frames, first_view
from wce_lightning.training.callbacks.averaging import MovingAverage
from wce_lightning.training.fine_tuning import inherited, is_run, leaked_frames, take_over
from wce_lightning.training.hyperparameters import arguments_of
from wce_lightning.training.optimizers import Optimizer
from wce_lightning.training.tasks.stored import StoredTask

_CHECK_EVERY = 100  # steps between looks at whether the loss was finite, each of which waits for the device


class Task(StoredTask):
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

    needs = Needs()
    followed_by: ClassVar[str | None] = None  # the experiment that makes a classifier of this task's encoder
    compares_frames = False  # whether its loss depends on which frames share a batch
    several_labels = False  # a frame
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
        self.backbone, self.pretrained, self.weights = backbone, pretrained, weights and str(weights)
        self.optimizer = Optimizer(**optimizer) if isinstance(optimizer, Mapping) else optimizer
        self.class_weights, self.label_smoothing = class_weights, label_smoothing
        self.checkpoint_activations, self.gallery_per_class = checkpoint_activations, gallery_per_class
        self.average, self.calibration, self.compiles = average, calibration and str(calibration), compile
        self.register_buffer("loss_weights", torch.ones(len(classes)), persistent=False)
        self.seed = torch.initial_seed()
        self.starts_from: str | None = None  # an earlier run whose weights it takes
        self.keeps_whitening = False  # of that run
        self._said: list[str] = []
        self._first_bad: Tensor | None = None  # the first step whose loss was not finite; infinite if none

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The named terms of the loss, for 8-bit frames `[B, views, S, S, 3]` and labels `[B]`."""
        raise NotImplementedError

    def parameters_by_rate(self) -> dict[str, Iterable[nn.Parameter]]:
        """The parameters that learn, under the name of their rate in `Optimizer`."""
        return {"lr": self.parameters()}

    def views_of(self, frames: Tensor) -> Views | None:
        """The zooms that a task makes of large frames `[B, S, S, 3]`, if it has some to show in views.png."""
        return None

    def initialise(self) -> None:
        """Load the weights that a fresh run starts from."""
        earlier = load_model(self.weights) if self.weights and is_run(self.weights) else None
        file = str(checkpoint_path(self.weights)) if earlier and self.weights else self.weights
        self._said = []
        for backbone in self._backbones():
            # An earlier run's saliency networks may be deeper than its encoder, so only the encoder takes after it.
            takes = backbone is self.network.encoder if earlier else backbone.name == self.backbone
            if self.pretrained or (file and takes):
                self._said.append(backbone.load_pretrained(file if takes else None))
        if earlier and self.weights:
            self._said += take_over(self.network, self.classes, earlier, self.weights)
            self.origin, self.starts_from = earlier.origin, self.weights
            self.keeps_whitening = earlier.network.whitening is not None
        self.started = True

    def prepare(self, data: Source, fresh: bool = True) -> None:
        """Do all that can fail before training starts. A Trainer calls it, unless the caller already has."""
        self.require_fitting(data)
        if fresh:
            self.initialise()
        if self.calibration:
            out_of_fold(self.calibration, self.classes)
            if missing := unfinished_folds(self.calibration):
                self._said.append(f"Warning: the calibration lacks the unfinished folds: {first_few(missing, 20)}.")
        for backbone in self._backbones():
            if self.checkpoint_activations:
                backbone.checkpoint_activations()
            if self.compiles:
                backbone.compile()
        if self.class_weights:
            sizes = data.class_sizes().clip(1)
            self.loss_weights = torch.tensor((sizes.mean() / sizes) ** self.class_weights).to(self.loss_weights)
        self.to(memory_format=torch.channels_last)
        data.serve(self.needs)
        self.preprocessing, self.seed, self.tested = data.preprocessing, data.seed, data.test_digests()
        self.class_roles, self.titles = data.class_roles or self.class_roles, data.titles or self.titles
        own = data.origin()
        self.origin = inherited(own, self.origin, self.tested)
        self._said += [f"Warning: {self.origin.verdict}"] * (self.origin.verdict != own.verdict)
        if not len(own.validated) and own.fingerprints["data"] and not self.calibration:
            self._said.append(
                "Without validation frames, this model gets no temperature and no threshold for a wanted "
                "sensitivity. To take them from a cross-validation of the same recipe, add --model.calibration CV."
            )
        self.prepared = True

    def remarks(self) -> list[str]:
        """What the user should know once it is prepared: which weights were loaded, and any leak."""
        return list(self._said)

    def require_fitting(self, data: Any, tested: bool = False) -> None:
        if getattr(data, "several_labels", self.several_labels) != self.several_labels:
            raise InputError(
                f"{type(self).__name__} and {type(data).__name__} do not go together: one is for several labels a "
                "frame, the other for one class. See experiments/multilabel.yaml."
            )
        self.require_classes(data.classes, "The data")
        if getattr(data, "image_size", self.image_size) != self.image_size:
            raise InputError(
                f"The data has image_size {data.image_size}, and the task {self.image_size}. Give both the same."
            )
        if tested and (leaked := leaked_frames(data.origin(), self.origin, data.test_digests())):
            warnings.warn(f"This test leaks: the model was trained on {leaked:,} of its frames.", stacklevel=1)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(
            logits.float(), labels, self.loss_weights.float(), label_smoothing=self.label_smoothing
        )

    def across_devices(self, values: Tensor) -> Tensor:
        """`[B, ...]` on each device to `[devices * B, ...]`, with gradients."""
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

    def forward(self, frames: Tensor) -> NetworkOutputs:
        outputs: NetworkOutputs = self.network(first_view(frames))
        return outputs

    def configure_callbacks(self) -> list[Callback]:
        """An assessor that the user gave the Trainer stays, as does one from an earlier fit."""
        wanted = [*([MovingAverage(self.average)] if self.average else []), self.assessor()]
        present = {type(one): one for one in self.trainer.callbacks}  # type: ignore[attr-defined]
        return [present.get(type(one), one) for one in wanted]

    def configure_optimizers(self) -> Any:
        trainer, settings = self.trainer, self.optimizer
        # Lightning cannot clip for a fused optimiser. Fused SGD leaves its momentum unset if a scaler skips step 1.
        scaled = settings.name == "sgd" and getattr(trainer.precision_plugin, "scaler", None) is not None
        backbones = self._backbones() if settings.layer_decay < 1 else []
        depths = {one.get_parameter(name): depth for one in backbones for name, depth in one.depths().items()}
        optimizer = settings.build(self.parameters_by_rate(), not (trainer.gradient_clip_val or scaled), depths)
        steps = trainer.estimated_stepping_batches
        if endless := not 0 <= steps < math.inf:
            trainer.fit_loop.setup_data()
            steps = min(trainer.num_training_batches, 1000) // trainer.accumulate_grad_batches
        count = max(1, int(steps))
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: settings.factor(step, count, endless))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout then draws the same in a resumed run as in an unbroken one.
        key = (self.seed, self.current_epoch, batch_idx, self.global_rank)
        torch.manual_seed(int(np.random.default_rng(key).integers(2**63)))

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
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
        """Runs on all ranks before anything is validated or saved."""
        mine, self._first_bad = self._first_bad, None
        if mine is not None and (step := float(self.across_devices(mine[None]).min())) < math.inf:
            raise WCEError(
                f"The loss is not finite at step {step:.0f}, so training stopped. The last "
                "checkpoint, if any, is kept. Start a new run with a lower model.optimizer.lr."
            )

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        # Recomputing activations would update BatchNorm's statistics a second time.
        kept = [(buffer, buffer.clone()) for buffer in self.buffers()] if self.checkpoint_activations else []
        super().backward(loss, *args, **kwargs)
        for buffer, before in kept:
            buffer.copy_(before)

    def settle_statistics(self) -> None:
        """Runs before each validation. All ranks must validate with the BatchNorm statistics that are saved."""
        if self.trainer.world_size > 1:
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, 0)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        return self.look(batch)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        return self.look(batch)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """Probabilities `[B, classes]`, for frames or for a batch that starts with them."""
        return self.probabilities(*self._plainly(batch if isinstance(batch, Tensor) else batch[0]))

    def look(self, batch: Any) -> Seen:
        return Seen(*self._plainly(batch[0]), batch[1])

    def probabilities(self, embeddings: Tensor, logits: Tensor) -> Tensor:
        """As `wce predict` gives them: from the classifier, or without one from the nearest training frames."""
        with torch.autocast(logits.device.type, enabled=False):
            if not self.needs_gallery:
                return to_probabilities(logits, self.network.architecture.independent)
            gallery = self.assessment.gallery
            assert gallery is not None
            blocks = zip(embeddings.cpu().split(1024), logits.cpu().split(1024), strict=True)
            return torch.cat([gallery(*block, len(self.classes))[0] for block in blocks]).to(logits.device)

    @property
    def needs_gallery(self) -> bool:
        return self.network.classifier is None

    @property
    def in_last_epoch(self) -> bool:
        trainer = self.trainer
        out_of_steps = 0 <= trainer.max_steps <= self.global_step
        return self.current_epoch + 1 == trainer.max_epochs or trainer.should_stop or out_of_steps

    def _plainly(self, frames: Tensor) -> NetworkOutputs:
        # Without autocast, as in `predict`: stored embeddings and thresholds must hold there.
        frames = first_view(frames).to(self.device)
        self._require_size(frames, self.needs.large_in_testing)
        eager = torch.compiler.set_stance("force_eager")  # each new shape would be compiled for one use
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False), eager:
            return NetworkOutputs(*self.network(frames))

    def _require_size(self, frames: Tensor, zoomed: bool) -> None:
        height, width = frames.shape[-3:-1]
        if not zoomed and not height == width == self.image_size:
            raise InputError(
                f"A batch has frames of {width} x {height} px, but the task's image_size is {self.image_size}, which "
                "is what its checkpoint resizes to. Make the two agree."
            )

    def _backbones(self) -> list[Backbone]:
        return [module for module in self.modules() if isinstance(module, Backbone)]
