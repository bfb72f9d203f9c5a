"""Several labels a frame: findings, landmarks and view quality each on its own, and one section of the gut."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from wce_lightning.errors import InputError, first_few
from wce_lightning.text import counted
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.tasks import wording
from wce_lightning.training.tasks.one_stage import OneStage

_FIRST_LOGIT = -3.0  # most labels are rare, and the first steps should not go to learning that


class MultiLabel(OneStage):
    """The fast recipe's network with a sigmoid for each label, and a softmax over the sections, which come last.

    A batch's labels are `[B, classes]` of 1 and 0. A label of -1 is unknown, and adds nothing to the loss.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.second_view:
            raise InputError("model.second_view contrasts frames by their one class. Remove it for several labels.")
        if self.network.evidence is not None:
            raise InputError("model.local_evidence weighs one class against normal. Remove it for several labels.")
        assert self.network.classifier is not None
        nn.init.constant_(self.network.classifier.bias, _FIRST_LOGIT)
        if not self.classes.several_labels:  # a data module has the last word on which classes are sections
            self.classes = replace(
                self.classes, independent=max(1, len(self.classes) - len(self.classes.named("section")))
            )

    @classmethod
    def describe(cls, settings: wording.Settings) -> str:
        """Describe the network, with a loss for each kind of output."""
        classes = settings["classes"]
        loss = (
            f"It had a sigmoid output for each of {counted(classes.independent, 'label')}, trained by "
            f"{wording.cross_entropy(settings, 'binary cross-entropy')} on the frames for which that label was known."
        )
        if sections := len(classes) - classes.independent:
            loss += f" A softmax over {sections} sections of the gut was trained by {wording.cross_entropy(settings)}."
        return cls.describe_with(loss, settings)

    def prepare(self, data: DataInfo, fresh: bool = True) -> None:
        """Refuse a section among the independent labels."""
        super().prepare(data, fresh)
        if "section" in self.classes.roles[: self.classes.independent]:
            raise InputError(
                f"The classes are {first_few(self.classes, 40)}. Put the sections last, after another label."
            )

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return terms that sum over a frame's known labels and average over frames, so devices can share a batch."""
        logits, count = self.network(frames[:, 0]).logits, self.classes.independent
        if labels.shape != logits.shape:
            raise InputError(
                f"A batch has labels of shape {list(labels.shape)}. Give {list(logits.shape)}, of 1, 0 and -1."
            )
        known, targets, weights = labels >= 0, labels.clamp(min=0).float(), self.loss_weights.float()
        smoothed = targets[:, :count] * (1 - self.label_smoothing) + self.label_smoothing / 2
        each = F.binary_cross_entropy_with_logits(
            logits[:, :count], smoothed, pos_weight=weights[:count], reduction="none"
        )
        terms = {"labels": (each * known[:, :count]).sum(1).mean()}
        if count < len(self.classes):
            each = F.cross_entropy(
                logits[:, count:],
                targets[:, count:],
                weights[count:],
                reduction="none",
                label_smoothing=self.label_smoothing,
            )
            terms["section"] = (each * targets[:, count:].any(1)).mean()
        return terms
