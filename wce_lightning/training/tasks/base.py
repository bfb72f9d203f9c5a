"""What all methods share: the step, the optimiser, validation, and what goes into a checkpoint."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from wce_lightning.errors import InputError, WCEError
from wce_lightning.inference.checkpoint import TrainedModel
from wce_lightning.models.backbones import Backbone
from wce_lightning.models.network import Network
from wce_lightning.training.assessment import assess
from wce_lightning.training.datamodule import FrameDataModule, Needs
from wce_lightning.training.gathering import gather_rows
from wce_lightning.training.optimizers import Optimizer


class Task(LightningModule):
    """A method sets `network`, which is what a checkpoint keeps for inference, and defines `losses`.

    Args:
        classes: The class names, from the data.
        image_size: Side of the network's input, from the data.
        backbone: A timm name, or `alexnet`.
        pretrained: Start from the backbone's published weights, which are downloaded once.
        weights: A local file of the backbone's weights, to start from instead.
        optimizer: How the weights are updated.
        class_weights: From 0, which weighs frames equally in cross-entropy, to 1, which weighs classes equally.
        label_smoothing: In cross-entropy.
        checkpoint_activations: Recompute activations in the backward pass, to save memory.
        gallery_per_class: Most training frames of a class whose embeddings the checkpoint keeps.
    """

    network: Network
    needs = Needs()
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
    ) -> None:
        super().__init__()
        for name, share in (("class_weights", class_weights), ("label_smoothing", label_smoothing)):
            if not 0 <= share <= 1:
                raise InputError(f"model.{name} is {share}. Use a value from 0 to 1.")
        if gallery_per_class < 1:
            raise InputError(f"model.gallery_per_class is {gallery_per_class}. Use 1 or more.")
        self.classes, self.image_size, self.backbone = classes, image_size, backbone
        self.pretrained, self.weights, self.optimizer = pretrained, weights, optimizer
        self.class_weights, self.label_smoothing = class_weights, label_smoothing
        self.checkpoint_activations, self.gallery_per_class = checkpoint_activations, gallery_per_class
        self.register_buffer("loss_weights", torch.ones(len(classes)), persistent=False)
        self.scores: dict[str, float] = {}  # of the latest validation
        self.assessed_at: int | None = None  # its step
        self._validation: list[tuple[Tensor, ...]] = []

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The named terms of the loss, for 8-bit frames `[B, views, S, S, 3]` and labels `[B]`."""
        raise NotImplementedError

    def parameters_by_rate(self) -> dict[str, Iterable[nn.Parameter]]:
        """The parameters that learn, under the name of their rate in `Optimizer`."""
        return {"lr": self.parameters()}

    def initialise(self) -> None:
        """Load the weights that a fresh run starts from."""
        for backbone in self._backbones():
            file = self.weights if backbone.name == self.backbone else None
            if self.pretrained or file:
                backbone.load_pretrained(file)

    def prepare(self, data: FrameDataModule, fresh: bool = True) -> None:
        """Do all that can fail before training starts."""
        self.data, self.origin = data, data.origin()
        if fresh:
            self.initialise()
        if self.checkpoint_activations:
            for backbone in self._backbones():
                backbone.checkpoint_activations()
        sizes = np.bincount(data.labels["train"], minlength=len(self.classes)).clip(1)
        self.loss_weights = torch.tensor((sizes.mean() / sizes) ** self.class_weights).to(self.loss_weights)
        self.to(memory_format=torch.channels_last)
        data.serve(self.needs)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(
            logits.float(), labels, self.loss_weights, label_smoothing=self.label_smoothing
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

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(frames)

    def setup(self, stage: str) -> None:
        if not hasattr(self, "data"):
            self.prepare(self.trainer.datamodule)  # type: ignore[attr-defined]

    def configure_optimizers(self) -> Any:
        # Lightning cannot clip the gradients of a fused optimiser.
        optimizer = self.optimizer.build(self.parameters_by_rate(), fused=not self.trainer.gradient_clip_val)
        steps = max(1, int(self.trainer.estimated_stepping_batches))
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.optimizer.factor(step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout then draws the same in a resumed run as in an unbroken one.
        key = (self.data.seed, self.current_epoch, batch_idx, self.global_rank)
        torch.manual_seed(int(np.random.default_rng(key).integers(2**63)))

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        terms = self.losses(*batch)
        loss = torch.stack(list(terms.values())).sum()
        if not self.trainer.strategy.reduce_boolean_decision(bool(loss.isfinite())):
            raise WCEError(
                f"The loss is not finite at step {self.global_step + 1}, so training stopped. The checkpoint of "
                "the last finished epoch, if any, is kept. Start a new run with a lower model.optimizer.lr."
            )
        for name, value in {"loss": loss, **terms}.items():
            self.record(name, value)
        return loss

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

    def on_validation_start(self) -> None:
        self.settle_statistics()

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        self._validation.append(self._embed(*batch))

    def on_validation_epoch_end(self) -> None:
        batches, self._validation = self._validation, []
        if not self.trainer.sanity_checking:
            self._assess(batches)
            self.log_dict(self.scores)

    def assess_now(self) -> None:
        """Validate outside Lightning's loop: before the first step, or if it skipped the last epoch."""
        modes = {module: module.training for module in self.modules()}
        self.eval()
        self.settle_statistics()
        self._assess(self._embed_all(self.data.val_dataloader()))
        for module, mode in modes.items():
            module.training = mode

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["wce"] = self._trained.record()

    @property
    def in_last_epoch(self) -> bool:
        trainer = self.trainer
        out_of_steps = 0 <= trainer.max_steps <= self.global_step
        return self.current_epoch + 1 == trainer.max_epochs or trainer.should_stop or out_of_steps

    @property
    def is_complete(self) -> bool:
        """Whether a checkpoint written now would serve every command."""
        return self.assessed_at == self.global_step and self._trained.gallery is not None

    def _assess(self, batches: list[tuple[Tensor, ...]]) -> None:
        data, world_size = self.data, self.trainer.world_size
        examples = None
        # A classifier needs its gallery only once it is used, so it skips that cost until the end.
        if self.network.classifier is None or (self.in_last_epoch and self.global_step):
            loader, rows = self._gallery_frames
            embeddings, _ = gather_rows(self._embed_all(loader), world_size)
            examples = embeddings, torch.tensor(data.labels["train"][rows]), data.frames["train"]["path"].iloc[rows]
        embeddings, logits = gather_rows(batches, world_size)
        labels = data.labels["val"][: len(embeddings)]
        self.scores, gallery, temperature = assess(embeddings, logits, labels, self.classes, examples)
        self._trained = TrainedModel(
            self.network, self.classes, data.preprocessing, gallery, temperature, self.origin, type(self).__name__
        )
        self.assessed_at = self.global_step

    @cached_property
    def _gallery_frames(self) -> tuple[DataLoader, np.ndarray]:
        return self.data.gallery(self.gallery_per_class)

    def _embed_all(self, loader: DataLoader) -> list[tuple[Tensor, ...]]:
        return [self._embed(frames.to(self.device), rows) for frames, rows in loader]

    def _embed(self, frames: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        # In fp32, as in `predict`: stored embeddings and thresholds must hold there.
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            return rows, *self.network(frames)

    def _backbones(self) -> list[Backbone]:
        return [module for module in self.modules() if isinstance(module, Backbone)]
