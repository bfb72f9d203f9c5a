"""A small network that learns what a larger model says (Hinton et al., 2015)."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.ensembles.averaging import joined
from wce_lightning.inference.recogniser import Recogniser
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.models.network import Network
from wce_lightning.models.zoom import shrink
from wce_lightning.training.batches import Needs
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.tasks import wording
from wce_lightning.training.tasks.one_stage import OneStage


@dataclass
class _Teacher:
    """Not a module, so that it is in no checkpoint, optimiser or average of the student's."""

    recogniser: Recogniser
    size: int
    columns: Tensor  # of the student's classes

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @torch.no_grad()
    def __call__(self, frames: Tensor) -> Tensor:
        if self.columns.device != frames.device:
            self.recogniser, self.columns = self.recogniser.to(frames.device), self.columns.to(frames.device)
        probabilities: Tensor = self.recogniser.outputs(_resized(frames, self.size))["probabilities"]
        return probabilities[:, self.columns].float()


class Student(OneStage):
    """The teacher is asked about each augmented frame, so the two see the same (Beyer et al., CVPR 2022).

    Args:
        teacher: A run folder or checkpoint, or the folder of a cross-validation or an ensemble.
        softening: The temperature of both distributions, which lifts the teacher's second choices.
        label_weight: Of cross-entropy on the frames that have a label, beside what the teacher says.
    """

    def __init__(self, teacher: str, softening: float = 2.0, label_weight: float = 0.25, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not softening > 0 or not 0 <= label_weight <= 1 or self.second_view:
            raise InputError("A student needs model.softening above 0, label_weight from 0 to 1, and no second_view.")
        self.teacher, self.softening, self.label_weight = str(teacher), softening, label_weight
        self.needs = Needs(passes=2, large_in_training=True, unlabelled=True)

    @classmethod
    def describe(cls, settings: wording.Settings) -> str:
        """Describe the network, and how it learnt from the teacher."""
        share = settings["label_weight"]
        loss = (
            "It was distilled from a teacher model (Hinton et al., 2015), which saw the same augmented frames. "
            "[Describe the teacher and its training data.] The loss was the Kullback-Leibler divergence from the "
            f"teacher's probabilities at a temperature of {settings['softening']:g}, scaled by the square of that "
            f"temperature and weighted {1 - share:g}, plus {wording.cross_entropy(settings)} on the labels, weighted "
            f"{share:g}."
        )
        return cls.describe_with(loss, settings)

    def prepare(self, data: DataInfo, fresh: bool = True) -> None:
        """Load the teacher, and refuse one that was trained on this run's test frames."""
        model, name = self._fair_teacher(data)
        if sorted(model.classes) != sorted(self.classes) or model.classes.several_labels:
            raise InputError(
                f"The teacher picks one of {first_few(model.classes, 20)}, "
                f"and the data has {first_few(self.classes, 20)}. "
                "Give the student the teacher's data, and a teacher with one class a frame."
            )
        super().prepare(data, fresh)
        self.origin = self.origin.after(model.origin)
        recogniser = Recogniser(model)
        for network in recogniser.modules():
            if isinstance(network, Network):  # training frames come in every turn anyway
                network.architecture = replace(network.architecture, rotations=1, mirrors=False)
        columns = torch.tensor([model.classes.index(one) for one in self.classes])
        self._teacher = _Teacher(recogniser, model.preprocessing.size, columns)
        self._remarks.append(f"The teacher is {name}.")

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the divergence from the teacher, and the cross-entropy of the frames that have a label."""
        logits = self.network(_resized(frames[:, 0], self.image_size)).logits
        said = (self._teacher(frames[:, 0]).clamp(min=1e-30).log() / self.softening).softmax(1)
        divergence = F.kl_div((logits / self.softening).log_softmax(1), said, reduction="batchmean")
        weights = self.loss_weights.float()
        each = F.cross_entropy(
            logits, labels, weights, ignore_index=-1, reduction="none", label_smoothing=self.label_smoothing
        )
        return {
            "teacher": (1 - self.label_weight) * self.softening**2 * divergence,
            "cross_entropy": self.label_weight * each.mean(),
        }

    def _fair_teacher(self, data: DataInfo) -> tuple[TrainedModel, str]:
        """Of several folds, only the members that did not learn from this run's test frames teach."""
        model = load_model(self.teacher)
        leaked = data.origin.leaked_frames(model.origin, data.test_digests)
        if not leaked:
            return model, self.teacher
        if fair := [one for one in model.members if not data.origin.leaked_frames(one.origin, data.test_digests)]:
            said = f"{len(fair)} of the {len(model.members)} members of {Path(self.teacher).name}"
            return joined(fair, self.teacher), f"{said}: the others trained on this run's test frames"
        raise InputError(
            f"The teacher {self.teacher} was trained on {leaked:,} of this run's test frames. Leave out the data "
            "settings to take its split, or add --data.test_fraction 0 for a final model."
        )


def _resized(frames: Tensor, size: int) -> Tensor:
    if frames.shape[1] == size:
        return frames
    images = frames.permute(0, 3, 1, 2).float()
    images = shrink(images, size) if size < frames.shape[1] else F.interpolate(images, size, mode="bilinear")
    return images.round().permute(0, 2, 3, 1).to(torch.uint8)
