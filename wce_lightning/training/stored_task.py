"""The side of a task that is a trained model: how it answers, what its checkpoint holds, and how it comes back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.backends.precision import computing_in, number_type
from wce_lightning.inference.checkpoint import ARGUMENTS, opened, read_checkpoint
from wce_lightning.inference.checkpoint import checkpoint_path as checkpoint_file
from wce_lightning.inference.origin import Origin
from wce_lightning.inference.rebuilding import KNOWN_TASKS, offline
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.models.network import Network, NetworkOutputs, qualified_name
from wce_lightning.storage.private import without_paths
from wce_lightning.training.assessment import Assessment, StepOutputs, checksum
from wce_lightning.training.batches import Needs, first_view
from wce_lightning.training.hyperparameters import plain_arguments


class StoredTask(LightningModule):
    """Any checkpoint that Lightning writes of it also serves `wce.load` and every command."""

    network: Network
    needs = Needs()

    def __init__(self, classes: Sequence[str], image_size: int) -> None:
        super().__init__()
        self.image_size = image_size
        # A data module replaces these. They describe a user's own batches, which are taken to be only resized.
        self.classes = classes if isinstance(classes, Classes) else Classes.of(classes)
        self.preprocessing = Preprocessing(image_size, field_of_view=False)
        self.origin = Origin.unknown(self.preprocessing)

        self.assessment = Assessment()
        self.scores_in: str | None = None  # a type of number that the Assessor sets, in place of the model's own
        self.started = False  # whether it has its starting weights, or trained ones
        self.prepared = False  # for the coming fit

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Importing a subclass is what lets a checkpoint with its network be opened."""
        super().__init_subclass__(**kwargs)
        KNOWN_TASKS[qualified_name(cls)] = lambda arguments: cls(**arguments).network

    @property
    def calibration(self) -> Calibration:
        """The temperature and the thresholds of the latest weights that were assessed."""
        return self.assessment.calibration

    @property
    def without_lesions(self) -> list[int]:
        """The numbers of the classes that are no lesions."""
        return np.flatnonzero(~self.classes.having("lesion")).tolist()

    @property
    def needs_gallery(self) -> bool:
        """Whether it has no classifier, and so gives a frame the class of its nearest training frames."""
        return self.network.classifier is None

    def forward(self, frames: Tensor) -> NetworkOutputs:
        """Run the network on the first view of each frame."""
        outputs: NetworkOutputs = self.network(first_view(frames))
        return outputs

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        """Return the batch's outputs. The Assessor scores them once it has those of all devices."""
        return self.evaluate_batch(batch)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Any:
        """Return the batch's outputs, as in validation."""
        return self.evaluate_batch(batch)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """Return probabilities `[B, classes]`, for frames or for a batch that starts with them."""
        return self.probabilities(*self._as_predicted(batch if isinstance(batch, Tensor) else batch[0]))

    def evaluate_batch(self, batch: Any) -> StepOutputs:
        """Run the network on a batch of `(frames, labels)`, as `wce predict` would."""
        return StepOutputs(*self._as_predicted(batch[0]), batch[1])

    def probabilities(self, embeddings: Tensor, logits: Tensor) -> Tensor:
        """Return the probabilities of the classifier, or without one those of the nearest training frames."""
        with torch.autocast(logits.device.type, enabled=False):
            if not self.needs_gallery:
                return self.classes.probabilities(logits)
            gallery = self.assessment.gallery
            assert gallery is not None
            blocks = zip(embeddings.cpu().split(1024), logits.cpu().split(1024), strict=True)
            return torch.cat([gallery(*block, len(self.classes))[0] for block in blocks]).to(logits.device)

    def checksum(self) -> int:
        """Return a number that changes with the network's weights."""
        return checksum(self.network.state_dict().values())

    def trained_model(self) -> TrainedModel:
        """Return the model as its checkpoint holds it."""
        return TrainedModel(
            network=self.network,
            classes=self.classes,
            preprocessing=self.preprocessing,
            origin=self.origin,
            method=type(self).__name__,
            calibration=self.calibration,
            gallery=self.assessment.gallery,
            familiarity=self.assessment.familiarity,
            checked_half=self.assessment.checked_half,
            built_by=(qualified_name(type(self)), plain_arguments(self.hparams)),
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the model's record, and keep only plain values and no paths among the hyperparameters."""
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = plain_arguments(self.hparams)
        for key in checkpoint.keys() & ARGUMENTS:
            checkpoint[key] = without_paths(checkpoint[key])
        checkpoint["wce"] = self.trained_model().record()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take back what the record holds. Lightning itself loads the weights."""
        if "wce" not in checkpoint:
            return
        stored = TrainedModel.from_record(opened(checkpoint)["wce"], self.network)
        self.require_classes(stored.classes, "The checkpoint")
        self.assessment = Assessment(
            gallery=stored.gallery,
            familiarity=stored.familiarity,
            checked_half=stored.checked_half,
            calibration=stored.calibration,
        )
        if self.prepared:  # a run that resumes keeps its data's description, and what its starting weights saw
            self.origin = self.origin.after(stored.origin)
        else:
            self.classes, self.origin, self.preprocessing = stored.classes, stored.origin, stored.preprocessing

    def require_classes(self, classes: Sequence[str], owner: str) -> None:
        """Refuse data or a checkpoint whose classes are not the task's, in the same order."""
        if list(classes) != list(self.classes):
            raise InputError(
                f"{owner} has the classes {first_few(classes, 20)}, in that order, but the task has "
                f"{first_few(self.classes, 20)}. Build it with the same: `classes=data.classes`."
            )

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Load weights, which a later fit then does not replace by the starting ones."""
        self.started = True
        return super().load_state_dict(*args, **kwargs)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Do as Lightning does, for a run folder too. It runs none of the file's code, and downloads nothing."""
        if not isinstance(checkpoint_path, str | Path):  # an open file
            kwargs.setdefault("weights_only", True)
            return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)
        file = checkpoint_file(checkpoint_path)
        content = read_checkpoint(file)
        with offline(content["wce"]):
            return super().load_from_checkpoint(file, *args, **cls.arguments_to_load(file, content) | kwargs)

    @classmethod
    def arguments_to_load(cls, file: Path, content: dict[str, Any]) -> dict[str, Any]:
        """Return what `load_from_checkpoint` is given, unless its caller gives something else."""
        return {**content.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {}), "weights_only": True}

    def _as_predicted(self, frames: Tensor) -> NetworkOutputs:
        # In the precision of `predict`, not the Trainer's: stored thresholds must hold there.
        numbers = self.scores_in or number_type("auto", self.device, self.assessment.checked_half)
        frames = first_view(frames).to(self.device)
        self._require_size(frames, self.needs.large_in_testing)
        eager = torch.compiler.set_stance("force_eager")  # each new shape would be compiled for one use
        with torch.no_grad(), computing_in(numbers, self.device), eager:
            # In parts, so that several views of each frame take no more memory than one.
            parts = [self.network(part) for part in frames.chunk(self.network.architecture.views)]
        return NetworkOutputs(*map(torch.cat, zip(*parts, strict=True)))

    def _require_size(self, frames: Tensor, zoomed: bool) -> None:
        height, width = frames.shape[-3:-1]
        if not zoomed and not height == width == self.image_size:
            raise InputError(
                f"A batch has frames of {width} x {height} px, but the task's image_size is {self.image_size}, which "
                "is what its checkpoint resizes to. Make the two agree."
            )
