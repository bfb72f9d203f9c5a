"""Several trained models as one, whose probabilities are the mean of theirs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.pooling import ensemble_method
from wce_lightning.inference.origin import Origin
from wce_lightning.inference.recogniser import Recogniser
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.models.network import Architecture, Network, NetworkOutputs

MEMBER_PREFIX = "members.{}.network."
_LEAST = 1e-7  # of a probability whose logarithm is taken


class Ensemble(nn.Module):
    """It stands in for a `Network`, with the logarithm of the mean probabilities as its logits."""

    classifier = embedding = sampler = whitening = None

    def __init__(self, models: Sequence[TrainedModel], classes: Classes) -> None:
        super().__init__()
        self.members = nn.ModuleList(Recogniser(model) for model in models)
        self.sizes = [model.preprocessing.size for model in models]
        self.classes = classes
        self.architecture = Architecture("ensemble", max(self.sizes), len(classes))
        for number, model in enumerate(models):  # a fold whose training frames lack a class gives it 0
            columns = torch.tensor(np.equal.outer(model.classes.names, classes.names)).float()
            self.register_buffer(f"columns_{number}", columns, persistent=False)

    def forward(self, frames: Tensor) -> NetworkOutputs:
        """Return the joined embeddings, and the logits that give the mean probabilities."""
        outputs = self.outputs(frames)
        probabilities, count = outputs["probabilities"], self.classes.independent
        logits = torch.cat(
            [probabilities[:, :count].logit(_LEAST), probabilities[:, count:].clamp(min=_LEAST).log()], 1
        )
        return NetworkOutputs(outputs["embeddings"], logits)

    def outputs(self, frames: Tensor, maps: bool = False) -> dict[str, Tensor]:
        """Return what a `Recogniser` does. Members that take smaller frames get these shrunk."""
        sized = self.sized(frames)
        return self.combined([member.outputs(one, maps) for member, one in zip(self.recognisers, sized, strict=True)])

    def combined(self, each: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
        """Join the members' outputs into those of the ensemble."""
        with torch.autocast(each[0]["probabilities"].device.type, enabled=False):
            placed = [one["probabilities"] @ self.get_buffer(f"columns_{n}").float() for n, one in enumerate(each)]
        probabilities = torch.stack(placed)
        mean = probabilities.mean(0)
        nowhere = torch.full_like(mean[:, 0], -1)
        outputs = {
            "probabilities": mean,
            "embeddings": torch.cat([one["embeddings"] for one in each], 1) / len(each) ** 0.5,
            "nearest": nowhere.long(),
            "distance": nowhere * torch.nan,
            "disagreement": (probabilities - mean).square().mean(0).amax(1).sqrt(),
        }
        if strangeness := [one["strangeness"] for one in each if "strangeness" in one]:
            outputs["strangeness"] = torch.stack(strangeness).mean(0)
        if all("evidence" in one for one in each):
            outputs["evidence"] = torch.cat([one["evidence"] for one in each], 1)
        return outputs

    @property
    def recognisers(self) -> list[Recogniser]:
        """The members, in order."""
        return cast(list[Recogniser], list(self.members))

    def sized(self, frames: Tensor) -> list[Tensor]:
        """Return the frames at each member's size."""
        smaller = {size: _shrunk(frames, size) for size in set(self.sizes) if size != frames.shape[1]}
        return [smaller.get(size, frames) for size in self.sizes]


def joined(models: Sequence[TrainedModel], name: str, calibration: Calibration | None = None) -> TrainedModel:
    """Return the ensemble of `models`. `calibration` is that of their out-of-fold predictions."""
    preprocessing = replace(models[0].preprocessing, size=max(model.preprocessing.size for model in models))
    if any(replace(model.preprocessing, size=preprocessing.size) != preprocessing for model in models):
        raise InputError(
            f"The members of {name} crop frames differently, so they cannot run as one model. "
            "Train them with the same data.field_of_view and data.center_crop."
        )
    classes = Classes.joined([model.classes for model in models], name)
    halves = {model.checked_half for model in models}
    return TrainedModel(
        network=cast(Network, Ensemble(models, classes).eval()),
        classes=classes,
        preprocessing=preprocessing,
        origin=Origin.joined([model.origin for model in models]),
        method=ensemble_method([model.method for model in models]),
        calibration=calibration or Calibration(),
        checked_half=halves.pop() if len(halves) == 1 else None,
        members=tuple(models),
    )


def _shrunk(frames: Tensor, size: int) -> Tensor:
    """By each pixel's share of the new one, as the preprocessing shrinks a frame."""
    side = frames.shape[1]
    old, new = torch.arange(side, device=frames.device)[:, None] * size, torch.arange(size, device=frames.device) * side
    shares = (torch.minimum(old + size, new + side) - torch.maximum(old, new)).clamp(min=0).float() / side
    with torch.autocast(frames.device.type, enabled=False):
        images = shares.T @ frames.permute(0, 3, 1, 2).float() @ shares
    return images.round().permute(0, 2, 3, 1).to(torch.uint8)
