"""Several labels a frame: findings, landmarks and view quality each on its own, and one section of the gut."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from wce_lightning.data.labels.label_matrix import known_role
from wce_lightning.errors import InputError, first_few
from wce_lightning.training.batches import Source
from wce_lightning.training.callbacks.label_assessor import LabelAssessor
from wce_lightning.training.tasks.one_stage import OneStage

_FIRST_LOGIT = -3.0  # most labels are rare, and the first steps should not go to learning that


class MultiLabel(OneStage):
    """The fast recipe's network with a sigmoid for each label, and a softmax over the sections, which come last.

    A batch's labels are `[B, classes]` of 1 and 0. A label of -1 is unknown, and adds nothing to the loss.
    """

    several_labels = True
    assessor = LabelAssessor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.second_view:
            raise InputError("model.second_view contrasts frames by their one class. Remove it for several labels.")
        assert self.network.classifier is not None
        nn.init.constant_(self.network.classifier.bias, _FIRST_LOGIT)
        self._take_roles({name: known_role(name) for name in self.classes})

    def prepare(self, data: Source, fresh: bool = True) -> None:
        super().prepare(data, fresh)
        self._take_roles(self.class_roles)
        if "section" in self.meanings.roles[: self.network.architecture.independent]:
            raise InputError(
                f"The classes are {first_few(self.classes, 40)}. Put the sections last, after another label."
            )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._take_roles(self.class_roles)

    def losses(self, frames: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Sums over a frame's known labels and means over frames, so devices that share a batch equal one."""
        logits, count = self.network(frames[:, 0]).logits, self.network.architecture.independent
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

    def _take_roles(self, roles: Mapping[str, str]) -> None:
        """The data has the last word on which classes are sections. No weight's shape depends on it."""
        self.class_roles = dict(roles)
        independent = max(1, len(self.classes) - self.meanings.roles.count("section"))
        self.network.architecture = replace(self.network.architecture, independent=independent)
