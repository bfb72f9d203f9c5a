"""How unlike the training frames a frame is: in camera, colour and sharpness, more than in what it shows.

It is the Mahalanobis distance of the first stage's channel means and spreads. Later stages have learnt to
ignore such differences, so the distance to the gallery misses them.

Patients differ too, and a new one must not pass for another camera. So the fit takes in small changes of tint, and
the limit comes from frames whose whole kind was held out.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from wce_lightning.inference.adaptation.unfamiliar import FAMILIAR_SHARE
from wce_lightning.inference.backends.precision import FULL, computing_in
from wce_lightning.models.backbones import Backbone
from wce_lightning.models.hooks import tapped
from wce_lightning.models.network import Network

# Of the validation frames, which keeps them clear of a warning. Asking for more would let one odd patient set a limit
# that hides other cameras.
_FAMILIAR_VALIDATION_SHARE = 0.85
_FEWEST_FRAMES = 8
_RIDGE = 0.01  # added to the correlations' eigenvalues, for the directions that hardly vary
# As a share of the statistics' size: twice what int8 moves them by. Without it, a model of very similar frames
# finds those same frames unfamiliar in int8 or in half precision.
_ROUNDING = 0.02
_TINT = 0.16  # the share by which a patient's mucosa may be lighter or darker in each colour
_MOST_SORTED = 4000  # frames, since sorting them into kinds compares every pair
_KINDS = 8  # of training frames, each of which stands in for a new patient


class Familiarity(nn.Module):
    """Measures how strange frames are to a model, from the `state` that `fit_familiarity` gives."""

    centre: Tensor
    projection: Tensor

    def __init__(self, state: Mapping[str, Any]) -> None:
        super().__init__()
        # Not persistent: a model's fingerprint is that of what classifies.
        self.register_buffer("centre", state["centre"].float(), persistent=False)
        self.register_buffer("projection", state["projection"].float() / state["limit"], persistent=False)

    def forward(self, statistics: Tensor) -> Tensor:
        """Turn statistics `[B, S]` into a strangeness `[B]`, which is above 1 for few frames of a new patient."""
        return ((statistics - self.centre) @ self.projection).square().sum(1).sqrt()


def first_stage_statistics(network: Network, count: int) -> AbstractContextManager[list[Tensor]]:
    """Record the mean and the spread of each channel of the first stage, while the network runs in the block.

    A pass over `count` frames appends `[count, 2 * channels]` to the list that is yielded. If the network takes
    several views of a frame, only the unturned one counts.
    """

    def statistics(output: Any) -> Tensor:
        maps = output[0] if isinstance(output, tuple | list) else output
        cells = network.encoder.as_maps(maps[:count]).float().flatten(2)
        means = cells.mean(2, keepdim=True)
        spreads = (cells - means).square().mean(2).sqrt()
        return torch.cat([means[..., 0], spreads], 1)

    return tapped(network.encoder.first_stage(), statistics)


def fit_familiarity(
    network: Network,
    training_batches: Iterable[Any],
    validation_batches: Iterable[Any] = (),
    from_all_ranks: Callable[[Tensor], Tensor] = lambda rows: rows,
) -> dict[str, Any] | None:
    """Return the state for a `Familiarity` that is fitted to the training frames.

    A batch is plain 8-bit frames `[B, S, S, 3]`, or a tuple that starts with them. The result is None if there are
    too few training frames, or if the network's encoder is not a `Backbone`. If the batches are one rank's share,
    `from_all_ranks` joins what each rank measured.
    """
    if not isinstance(network.encoder, Backbone):
        return None
    training = _statistics(network, _with_tinted(training_batches))
    pairs = from_all_ranks(training.unflatten(0, (len(training) // 2, 2)))
    if len(pairs) < _FEWEST_FRAMES:
        return None
    state = _fitted(pairs.flatten(0, 1))
    limit = _limit_for_new_patients(pairs)
    validation = from_all_ranks(_statistics(network, validation_batches))
    if len(validation) >= _FEWEST_FRAMES:  # often of one patient, so they can only raise it
        limit = max(limit, float(Familiarity(state)(validation).quantile(_FAMILIAR_VALIDATION_SHARE)))
    return state | {"limit": max(limit, 1e-6)}


def _with_tinted(batches: Iterable[Any]) -> Iterator[Tensor]:
    """Yield batches in which each frame is followed by a copy in a slightly different tint."""
    generator = torch.Generator().manual_seed(0)
    for batch in batches:
        frames = _frames_of(batch)
        gains = 1 + _TINT * (2 * torch.rand(len(frames), 1, 1, 3, generator=generator) - 1)
        tinted = (frames * gains.to(frames.device)).round().clamp(max=255).to(frames.dtype)
        yield from torch.stack([frames, tinted], 1).flatten(0, 1).split(len(frames))


def _limit_for_new_patients(pairs: Tensor) -> float:
    """Return the distance that a new patient's frames keep within, from statistics `[frames, plain or tinted, S]`.

    Frames are closer to a fit that holds their patient, and many sets name no patients. So the frames are sorted into
    kinds by their looks, and each kind is measured against a fit to the others. The oddest kinds do not count:
    a lesion that looks like nothing else would set a limit that no camera reaches.
    """
    from sklearn.cluster import AgglomerativeClustering  # it takes a second to import, and only training needs it

    pairs = pairs[:: math.ceil(len(pairs) / _MOST_SORTED)]
    plain = pairs[:, 0]
    standard = (plain - plain.mean(0)) / _spreads(plain)
    kinds = torch.from_numpy(AgglomerativeClustering(_KINDS).fit_predict(standard.numpy()))
    limits = []
    for kind in kinds.unique():
        others = pairs[kinds != kind].flatten(0, 1)
        limits.append(Familiarity(_fitted(others))(plain[kinds == kind]).quantile(FAMILIAR_SHARE))
    return float(torch.stack(limits).quantile(0.7))


def _spreads(statistics: Tensor) -> Tensor:
    spreads = statistics.std(0)
    return spreads.clamp(min=0.1 * float(spreads.mean()) + 1e-6)  # a dead channel has none


def _frames_of(batch: Any) -> Tensor:
    return batch if isinstance(batch, Tensor) else batch[0]


def _fitted(statistics: Tensor) -> dict[str, Any]:
    """Return the centre of the statistics and the projection that whitens them, with a limit of 1."""
    values = statistics.double()
    spreads = _spreads(values)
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
    """Return the first stage's statistics of every frame, without running the later stages."""
    modes = {module: module.training for module in network.modules()}
    device = network.encoder.mean.device
    rows = []
    network.eval()
    network.training = True  # its layers stay in eval mode, and it takes only one view of each frame
    try:
        for batch in batches:
            frames = _frames_of(batch).to(device)
            with (
                computing_in(FULL, device),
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
