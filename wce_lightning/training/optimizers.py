"""The optimiser and its schedule."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from wce_lightning.errors import InputError


@dataclass(frozen=True)
class Optimizer:
    """How the weights are updated.

    Args:
        name: SGD has Nesterov momentum.
        lr: Peak learning rate.
        head_lr: Rate of the linear layer on top of the backbone. By default, `lr`.
        saliency_lr: Rate of the saliency network. By default, `lr`.
        map_lr: Rate of the 1 x 1 convolutions that make saliency maps.
        momentum: Of SGD.
        weight_decay: On all weights.
        schedule: How the rates change from step to step after the warm-up.
        warmup: Share of all steps over which the rates rise to their peak.
        layer_decay: Each layer of the backbone learns at this share of the rate of the layer above it.
        decay_norms: Apply the weight decay to biases and to the scales of normalisation layers too.
    """

    name: Literal["sgd", "adamw"] = "sgd"
    lr: float = 0.01
    head_lr: float | None = None
    saliency_lr: float | None = None
    map_lr: float = 1e-4
    momentum: float = 0.9
    weight_decay: float = 5e-4
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup: float = 0.0
    layer_decay: float = 1.0
    decay_norms: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not value >= 0:
                raise InputError(f"model.optimizer.{name} is {value}. Use a number from 0 up.")
        if self.warmup >= 1:
            raise InputError(f"model.optimizer.warmup is {self.warmup}. Use a share of the steps, below 1.")
        if not 0 < self.layer_decay <= 1:
            raise InputError(f"model.optimizer.layer_decay is {self.layer_decay}. Use a share above 0, up to 1.")

    def build(
        self,
        parts: Mapping[str, Iterable[nn.Parameter]],
        fused: bool = True,
        depths: Mapping[nn.Parameter, int] | None = None,
    ) -> torch.optim.Optimizer:
        """Return the optimiser, with one group for each distinct rate and weight decay in each part.

        `parts` maps the name of a rate, such as "head_lr", to the parameters that learn at it. `depths` counts the
        layers above a parameter, for `layer_decay`.
        """
        depths = depths or {}
        groups = []
        for rate, parameters in parts.items():
            peak = self.lr if getattr(self, rate) is None else getattr(self, rate)
            alike: dict[tuple[float, float], list[nn.Parameter]] = {}
            for parameter in parameters:
                lr = peak * self.layer_decay ** depths.get(parameter, 0)
                decay = self.weight_decay if self.decay_norms or parameter.ndim > 1 else 0.0
                alike.setdefault((lr, decay), []).append(parameter)
            groups += [{"params": group, "lr": lr, "weight_decay": decay} for (lr, decay), group in alike.items()]
        if self.name == "adamw":
            return torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=fused)
        return torch.optim.SGD(
            groups, momentum=self.momentum, nesterov=self.momentum > 0, weight_decay=self.weight_decay, fused=fused
        )

    def factor(self, step: int, steps: int, endless: bool = False) -> float:
        """Return the share of the peak rate at `step` of `steps`.

        It keeps no state, so a resumed run may have more steps. An `endless` run has `steps` in each epoch. It warms
        up over the first epoch, and then stays at the peak.
        """
        rising = steps if endless and self.warmup else int(self.warmup * steps)
        if step < rising:
            return (step + 1) / (rising + 1)
        if self.schedule == "constant" or endless:
            return 1.0
        done = min(1, (step - rising) / (steps - rising))
        return (1 + math.cos(math.pi * done)) / 2
