"""How unlike the training frames a frame is: in camera, colour and sharpness, more than in what it shows.

It is the Mahalanobis distance of the first stage's channel means and spreads. Later stages have learnt to
ignore such differences, so the distance to the gallery misses them.
"""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from wce_lightning.models.backbones import Backbone
from wce_lightning.models.hooks import tapped
from wce_lightning.models.network import Network

FAMILIAR_SHARE = 0.95
_FEWEST_FRAMES = 8
_RIDGE = 0.01  # added to the correlations' eigenvalues, for the directions that hardly vary
# As a share of the statistics' size: twice what int8 moves them by. Without it, a model of very similar frames
# finds those same frames unfamiliar in int8 or in half precision.
_ROUNDING = 0.02


class Familiarity(nn.Module):
    """Statistics `[B, S]` to a strangeness `[B]`, which is above 1 for 5% of the validation frames."""

    centre: Tensor
    projection: Tensor

    def __init__(self, state: Mapping[str, Any]) -> None:
        super().__init__()
        # Not persistent: a model's fingerprint is that of what classifies.
        self.register_buffer("centre", state["centre"].float(), persistent=False)
        self.register_buffer("projection", state["projection"].float() / state["limit"], persistent=False)

    def forward(self, statistics: Tensor) -> Tensor:
        return ((statistics - self.centre) @ self.projection).square().sum(1).sqrt()


def first_stage_statistics(network: Network, count: int) -> AbstractContextManager[list[Tensor]]:
    """While the network runs on `count` frames, gather `[count, 2 * channels]` from their unturned view."""

    def statistics(output: Any) -> Tensor:
        maps = output[0] if isinstance(output, tuple | list) else output
        cells = network.encoder.as_maps(maps[:count]).float().flatten(2)
        means = cells.mean(2, keepdim=True)
        return torch.cat([means[..., 0], (cells - means).square().mean(2).sqrt()], 1)

    return tapped(network.encoder.first_stage(), statistics)


def fit_familiarity(
    network: Network, training_batches: Iterable[Any], validation_batches: Iterable[Any] = ()
) -> dict[str, Any] | None:
    """A batch is plain 8-bit frames `[B, S, S, 3]`, or a tuple that starts with them.

    None if there are too few training frames, or the network's encoder is not a `Backbone`.
    """
    if not isinstance(network.encoder, Backbone):
        return None
    training, validation = (_statistics(network, batches) for batches in (training_batches, validation_batches))
    if len(training) < _FEWEST_FRAMES:
        return None
    # Frames are closer to a fit that they are part of, so the limit comes from others.
    if len(validation) >= _FEWEST_FRAMES:
        distances = Familiarity(_fitted(training))(validation)
    else:
        parts = training.tensor_split(4)
        others = (torch.cat([*parts[:number], *parts[number + 1 :]]) for number in range(len(parts)))
        distances = torch.cat([Familiarity(_fitted(rest))(part) for rest, part in zip(others, parts, strict=True)])
    return _fitted(training) | {"limit": max(float(distances.quantile(FAMILIAR_SHARE)), 1e-6)}


def _fitted(statistics: Tensor) -> dict[str, Any]:
    values = statistics.double()
    spreads = values.std(0)
    spreads = spreads.clamp(min=0.1 * float(spreads.mean()) + 1e-6)  # a dead channel has none
    rounding = _ROUNDING**2 * values.square().mean() / spreads**2
    variances, axes = torch.linalg.eigh((values / spreads).T.cov() + rounding.diag())
    projection = axes * (variances.clamp(min=0) + _RIDGE).rsqrt() / spreads[:, None]
    return {"centre": values.mean(0).float(), "projection": projection.float().contiguous(), "limit": 1.0}


class _Enough(Exception):
    """Ends a pass after the first stage."""


def _stop(_: object) -> Tensor:
    raise _Enough


@torch.no_grad()
def _statistics(network: Network, batches: Iterable[Any]) -> Tensor:
    modes = {module: module.training for module in network.modules()}
    device, rows = network.encoder.mean.device, []
    network.eval()
    network.training = True  # for itself alone, which then takes one view
    try:
        for batch in batches:
            frames = (batch if isinstance(batch, Tensor) else batch[0]).to(device)
            with (
                torch.autocast(device.type, enabled=False),
                first_stage_statistics(network, len(frames)) as found,
                tapped(network.encoder.first_stage(), _stop),
                suppress(_Enough),
            ):
                network(frames)
            rows += found[:1]
    finally:
        for module, mode in modes.items():
            module.training = mode
    return torch.cat(rows).cpu() if rows else torch.zeros(0)
