"""Several trained models as one, whose probabilities are the mean of theirs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.recogniser import Recogniser
from wce_lightning.inference.trained_model import Origin, TrainedModel
from wce_lightning.models.network import Architecture, Network, NetworkOutputs
from wce_lightning.names import natural_key

MEMBER_PREFIX = "members.{}.network."
_LEAST = 1e-7  # of a probability whose logarithm is taken


class Ensemble(nn.Module):
    """It stands in for a `Network`, with the logarithm of the mean probabilities as its logits."""

    classifier = embedding = sampler = whitening = None

    def __init__(self, models: Sequence[TrainedModel], classes: list[str]) -> None:
        super().__init__()
        self.members = nn.ModuleList(Recogniser(model) for model in models)
        self.sizes = [model.preprocessing.size for model in models]
        self.architecture = Architecture(
            "ensemble", max(self.sizes), len(classes), independent=models[0].network.architecture.independent
        )
        for number, model in enumerate(models):  # a fold whose training frames lack a class gives it 0
            columns = torch.tensor(np.equal.outer(model.classes, classes)).float()
            self.register_buffer(f"columns_{number}", columns, persistent=False)

    def forward(self, frames: Tensor) -> NetworkOutputs:
        outputs = self.outputs(frames)
        probabilities, count = outputs["probabilities"], self.architecture.independent
        logits = torch.cat(
            [probabilities[:, :count].logit(_LEAST), probabilities[:, count:].clamp(min=_LEAST).log()], 1
        )
        return NetworkOutputs(outputs["embeddings"], logits)

    def outputs(self, frames: Tensor, maps: bool = False) -> dict[str, Tensor]:
        """As a `Recogniser` gives them. Members that take smaller frames get these shrunk."""
        sized = self.sized(frames)
        return self.combined([member.outputs(one, maps) for member, one in zip(self.recognisers, sized, strict=True)])

    def combined(self, each: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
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
        return cast(list[Recogniser], list(self.members))

    def sized(self, frames: Tensor) -> list[Tensor]:
        """The frames for each member."""
        smaller = {size: _shrunk(frames, size) for size in set(self.sizes) if size != frames.shape[1]}
        return [smaller.get(size, frames) for size in self.sizes]


def joined(
    models: Sequence[TrainedModel],
    name: str,
    operating: dict[str, Any] | None = None,
    label_thresholds: dict[str, float] | None = None,
) -> TrainedModel:
    """`operating` and `label_thresholds` are those of the out-of-fold predictions. `name` is for messages."""
    first = models[0]
    preprocessing = replace(first.preprocessing, size=max(model.preprocessing.size for model in models))
    if any(replace(model.preprocessing, size=preprocessing.size) != preprocessing for model in models):
        raise InputError(
            f"The members of {name} crop frames differently, so they cannot run as one model. "
            "Train them with the same data.field_of_view and data.center_crop."
        )
    classes = first.classes
    if any(model.classes != classes for model in models):
        classes = sorted({one for model in models for one in model.classes}, key=natural_key)
    kinds = {model.network.architecture.independent for model in models}
    if len(kinds) > 1 or (kinds != {0} and classes is not first.classes):
        raise InputError(f"The members of {name} do not learn the same labels, so they cannot run as one model.")
    mean_thresholds = {
        label: float(np.mean([model.label_thresholds.get(label, value) for model in models]))
        for label, value in first.label_thresholds.items()
    }
    return TrainedModel(
        cast(Network, Ensemble(models, classes).eval()),
        classes,
        preprocessing,
        gallery=None,
        temperature=float(np.mean([model.temperature for model in models])),
        origin=_joined_origin([model.origin for model in models]),
        method=f"Ensemble of {len(models)} ({first_few(dict.fromkeys(model.method for model in models))})",
        roles={key: role for model in models for key, role in model.roles.items()},
        operating=operating,
        titles={key: title for model in models for key, title in model.titles.items()},
        label_thresholds=label_thresholds or mean_thresholds,
        members=tuple(models),
    )


def _joined_origin(origins: Sequence[Origin]) -> Origin:
    """A frame that one member held out, another has trained on, so nothing is held out."""
    first = origins[0]
    return replace(
        first,
        settings=first.settings | {"fold": None},
        held_out={},
        groups={},
        seen=torch.cat([origin.seen for origin in origins]).unique(),
        validated=torch.cat([origin.validated for origin in origins]).unique(),
        description=first.description.rpartition(", fold")[0] or first.description,
        leaks=any(origin.leaks for origin in origins),
        enrolled=tuple(digest for origin in origins for digest in origin.enrolled),
    )


def _shrunk(frames: Tensor, size: int) -> Tensor:
    """By each pixel's share of the new one, as the preprocessing shrinks a frame."""
    side = frames.shape[1]
    old, new = torch.arange(side, device=frames.device)[:, None] * size, torch.arange(size, device=frames.device) * side
    shares = (torch.minimum(old + size, new + side) - torch.maximum(old, new)).clamp(min=0).float() / side
    with torch.autocast(frames.device.type, enabled=False):
        images = shares.T @ frames.permute(0, 3, 1, 2).float() @ shares
    return images.round().permute(0, 2, 3, 1).to(torch.uint8)
