"""How strongly each part of a frame speaks for a lesion. `drawing.py` turns that into what people see.

A network with local evidence has scored each cell already. Where the head reads the mean of a grid of cells, it is
asked about each cell: a class activation map (Zhou et al., CVPR 2016). Any other network gets its gradients times its
activations (Draelos and Carin, arXiv 2011.08891).
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from math import isqrt

import torch
from timm.layers import SelectAdaptivePool2d
from torch import Tensor, nn

from wce_lightning.classes import Classes
from wce_lightning.models.backbones import Backbone
from wce_lightning.models.cutting import BUILD_ERRORS
from wce_lightning.models.hooks import tapped
from wce_lightning.models.network import Network, NetworkOutputs
from wce_lightning.models.zoom import GRID

Judge = Callable[[NetworkOutputs], Tensor]  # to a logit for each class

# A cell is judged by how a step of this length towards it changes the frame's logits. For a linear head that
# is the cell's own logits, and after a LayerNorm it keeps a faint cell faint.
_STEP = 0.1


def lesion_evidence(logits: Tensor, classes: Classes) -> Tensor:
    """Turn logits `[N, C, ...]` into the log odds of a lesion, `[N, ...]`, or else to how far any class is favoured."""
    lesion = [number for number, role in enumerate(classes.roles) if role == "lesion"]
    others = [number for number, role in enumerate(classes.roles) if role != "lesion"]
    if classes.several_labels:
        return logits[:, lesion or others].logsumexp(1)
    if lesion and others:
        return logits[:, lesion].logsumexp(1) - logits[:, others].logsumexp(1)
    return logits.logsumexp(1) - logits.mean(1)


def last_cells(network: Network) -> AbstractContextManager[list[Tensor]]:
    """While the network runs, gather the cells `[views * B, D, H, W]` that it averages."""
    encoder = network.encoder
    if encoder.stages:
        return tapped(encoder, lambda stages: stages[-1])
    pools = [layer for layer in encoder.modules() if isinstance(layer, SelectAdaptivePool2d)]
    return tapped(pools[-1], encoder.as_maps, inputs=True)


@torch.no_grad()
def cell_width(network: Network, frames: Tensor) -> int:
    """Return the channels of the cells, if the network scores them or only their mean, or else 0."""
    if network.evidence is not None:
        return network.encoder.width
    if network.sampler is None and isinstance(network.encoder, Backbone):
        with suppress(*BUILD_ERRORS):  # it has no such cells
            with last_cells(network) as found:
                outputs = network(frames)
            features = _features(network, found[0].mean((2, 3))).unflatten(0, (-1, len(frames))).mean(0)
            deciding = 1 if outputs[1].shape[1] else 0  # the logits, or without any the embeddings
            same = torch.allclose(network.heads(features)[deciding], outputs[deciding], 1e-2, 1e-3)
            return found[0].shape[1] if same and found[0].shape[2] > 1 else 0
    return 0


def cell_logits(network: Network, cells: Tensor, judge: Judge) -> Tensor:
    """Turn cells `[views * B, D, H, W]` into logits `[B, C, 31, 31]`."""
    if network.evidence is not None and network.classifier is not None:
        each = network.evidence.log_odds(network.classifier(network.cells(cells.float())))
    else:
        vectors = cells.float().flatten(2).mT
        mean = vectors.mean(1, keepdim=True)
        steps = torch.cat([mean, mean + _STEP * (vectors - mean)], 1)
        logits = judge(network.heads(_features(network, steps.flatten(0, 1)))).unflatten(0, (-1, steps.shape[1]))
        each = logits[:, :1] + (logits[:, 1:] - logits[:, :1]) / _STEP
    return _upright(each.mT.unflatten(2, cells.shape[2:]), network, network.encoder.modules())


def detector_evidence(network: Network, cells: Tensor, weights: Tensor) -> Tensor:
    """Return `[B, 1, 31, 31]`: each cell's part in `weights` `[B, D]` times its frame's embedding."""
    weights = weights.repeat(network.architecture.views, 1)[:, None]
    if network.architecture.peaks:
        features = network.cells(cells.float())
        of_means, of_peaks = weights.chunk(2, dim=2)
        # A maximum belongs to the cell that has it, and counts by how far it stands out from the frame's mean.
        standing_out = (features - features.mean(1, keepdim=True)) * (features == features.amax(1, keepdim=True))
        each = (features * of_means).sum(2) / features.shape[1] + (standing_out * of_peaks).sum(2)
    else:
        vectors = cells.float().flatten(2).mT
        embeddings = network.heads(_features(network, vectors.flatten(0, 1))).embeddings
        each = (embeddings.unflatten(0, (-1, vectors.shape[1])) * weights).sum(2)
    return _upright(each[:, None].unflatten(2, cells.shape[2:]), network, network.encoder.modules())


def gradient_evidence(network: Network, frame: Tensor, score: Callable[[NetworkOutputs], Tensor]) -> Tensor | None:
    """Return one frame's evidence `[1, 1, 31, 31]`, from the last layer through whose places the score passes."""
    if network.sampler is not None:  # its encoder sees a distorted frame, so this is where it chose to look
        with tapped(network.sampler.map, lambda maps: maps[:, None]) as chosen, torch.no_grad():
            network(frame)
        return chosen[0]
    layers: list[Tensor] = []
    used: list[nn.Module] = []
    # A ViT that normalises after averaging its tokens has an identity here. Its last LayerNorm of tokens lies on a side
    # branch, which says little of what is averaged.
    last_tokens = getattr(getattr(network.encoder, "model", None), "norm", None)
    with ExitStack() as stack, torch.enable_grad():
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.LayerNorm) or layer is last_tokens:
                stack.enter_context(layer.register_forward_pre_hook(lambda one, _: used.append(one)))
                stack.enter_context(layer.register_forward_hook(lambda *call: _keep(layers, call[0], call[2])))
        total = score(network(frame)).sum()
        gradients = torch.autograd.grad(total, layers, allow_unused=True) if layers else ()
    for values, gradient in reversed(list(zip(layers, gradients, strict=True))):
        if gradient is not None and (grid := _as_grid(values.detach() * gradient, network)).any():
            return _upright(grid, network, used)
    return torch.zeros(1, 1, GRID, GRID, device=frame.device) if layers else None


def _keep(layers: list[Tensor], layer: nn.Module, output: Tensor) -> Tensor:
    places = output.shape[2] if isinstance(layer, nn.Conv2d) else output.shape[1] * (output.ndim == 3)
    if places <= 1:
        return output
    layers.append(output if output.requires_grad else output.detach().requires_grad_())  # the encoder may be frozen
    return layers[-1].clone()  # which the next layer may change in place


def _as_grid(products: Tensor, network: Network) -> Tensor:
    """Maps `[N, D, H, W]` or a ViT's tokens `[N, T, D]` to `[N, 1, H, W]`. Its class tokens come first."""
    if products.ndim == 4:
        return products.sum(1, keepdim=True)
    side = isqrt(products.shape[1])
    if extra := getattr(getattr(network.encoder, "model", None), "num_prefix_tokens", 0):
        side = isqrt(max(1, products.shape[1] - extra))
    return products[:, -(side**2) :].sum(2).view(-1, 1, side, side)


def _features(network: Network, vectors: Tensor) -> Tensor:
    """What the heads would read if every cell were this vector. `[N, D]` to `[N, width]`."""
    cells, model = vectors[:, :, None, None], network.encoder.model
    if network.encoder.stages:
        return network.pool(cells)
    channels_last = getattr(model, "output_fmt", "NCHW") == "NHWC"
    return network.pool(model.forward_head(cells.movedim(1, -1) if channels_last else cells))


def _upright(maps: Tensor, network: Network, layers: Iterable[nn.Module]) -> Tensor:
    """The mean of each view's maps, enlarged to the grid and turned back."""
    architecture, upright = network.architecture, []
    for number, view in enumerate(_enlarged(maps, layers).unflatten(0, (architecture.views, -1)).unbind()):
        mirrored, turns = divmod(number, architecture.rotations)
        turned = view.rot90(4 - turns, (2, 3)) if turns else view
        upright.append(turned.flip(3) if mirrored else turned)
    return torch.stack(upright).mean(0)


def _enlarged(maps: Tensor, layers: Iterable[nn.Module]) -> Tensor:
    """Bilinearly. A padded, strided convolution, as in a ResNet, centres each cell on its own top left corner."""
    later = [layer for layer in layers if isinstance(layer, nn.Conv2d)][1:]
    by_corner = any(layer.stride[0] > 1 and layer.padding[0] for layer in later)

    def weights(side: int) -> Tensor:
        places = ((torch.arange(GRID) + 0.5) * side / GRID - (0 if by_corner else 0.5)).clamp(0, side - 1)
        return (1 - (places[:, None] - torch.arange(side)).abs()).clamp(min=0).to(maps)

    return weights(maps.shape[2]) @ maps @ weights(maps.shape[3]).T
