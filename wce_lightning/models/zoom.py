"""Non-uniform sampling that enlarges what is salient (Recasens et al., ECCV 2018)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

GRID = 31
_PAD = 30
_HALF_MAXIMUM_WIDTH = 13


def zoom_grid(saliency: Tensor, size: int) -> Tensor:
    """Turn saliency `[B, 31, 31]` into a `grid_sample` grid `[B, size, size, 2]` for `align_corners=True`.

    Each cell moves to the mean coordinate around it, weighted by saliency and by a Gaussian. The
    Gaussian is separable, so two small matrix products replace a 61 x 61 convolution.
    """
    if saliency.shape[1:] != (GRID, GRID):
        raise ValueError(f"Expected saliency of shape [B, {GRID}, {GRID}], got {list(saliency.shape)}.")
    # The total weight can be 1e-13, which half precision cannot hold.
    with torch.autocast(saliency.device.type, enabled=False):
        saliency = saliency.to(torch.promote_types(saliency.dtype, torch.float32))
        weights, moments = _WEIGHTS.to(saliency), _MOMENTS.to(saliency)
        rows = weights @ saliency
        total = rows @ weights.T
        moment_x = rows @ moments.T
        moment_y = moments @ saliency @ weights.T
        centres = torch.stack([moment_x, moment_y], 1) / total[:, None]
        coarse = (2 * centres - 1).clamp(-1, 1)
        return F.interpolate(coarse, (size, size), mode="bilinear", align_corners=True).permute(0, 2, 3, 1)


def shrink(images: Tensor, size: int) -> Tensor:
    """Shrink square images to `size` by averaging areas, as adaptive pooling does.

    Apple's MPS cannot pool between sizes that do not divide, so there it is two matrix products.
    """
    return by_matrices(images, size) if images.is_mps else F.interpolate(images, (size, size), mode="area")


def by_matrices(images: Tensor, size: int) -> Tensor:
    """Shrink square images as `shrink` does, with two matrix products instead of pooling."""
    side = images.shape[-1]
    cells = torch.arange(size)
    pixels = torch.arange(side)[:, None]
    inside = ((pixels + 1) * size > cells * side) & (pixels * size < (cells + 1) * side)
    means = (inside / inside.sum(0)).to(images)
    with torch.autocast(images.device.type, enabled=False):
        return means.T @ images @ means


def zoom(images: Tensor, saliency: Tensor, size: int) -> Tensor:
    """Sample images `[B, 3, H, W]` once for each map of `[B, V, 31, 31]`, giving `[B, V, 3, size, size]`."""
    batch, views = saliency.shape[:2]
    # Stacking the grids vertically lets one call read each large frame, with no copy for each view.
    grids = zoom_grid(saliency.flatten(0, 1), size).reshape(batch, views * size, size, 2)
    with torch.autocast(images.device.type, enabled=False):
        images = images.to(grids.dtype)
        gradient_on_gpu = grids.requires_grad and not grids.is_cpu
        if gradient_on_gpu and (grids.is_mps or torch.are_deterministic_algorithms_enabled()):
            stacked = by_gathering(images, grids)
        else:
            stacked = F.grid_sample(images, grids, align_corners=True)
    return stacked.unflatten(2, (views, size)).transpose(1, 2)


def by_gathering(images: Tensor, grids: Tensor) -> Tensor:
    """Sample images as a bilinear `grid_sample` does, for grids within [-1, 1].

    It stands in for `grid_sample` on a GPU, where that function's backward pass is not deterministic.
    """
    channels, height, width = images.shape[1:]
    x = (grids[..., 0] + 1) * (width - 1) / 2
    y = (grids[..., 1] + 1) * (height - 1) / 2
    left = x.detach().floor().clamp(0, width - 2)
    top = y.detach().floor().clamp(0, height - 2)
    top_left = (top.long() * width + left.long()).flatten(1)[:, None].expand(-1, channels, -1)
    pixels = images.flatten(2)

    def neighbour(offset: int) -> Tensor:
        return pixels.gather(2, top_left + offset).unflatten(2, x.shape[1:])

    across = (x - left)[:, None]
    down = (y - top)[:, None]
    upper = neighbour(0).lerp(neighbour(1), across)
    lower = neighbour(width).lerp(neighbour(width + 1), across)
    return upper.lerp(lower, down)


def _band_matrices() -> tuple[Tensor, Tensor]:
    """Return the Gaussian's weights, and the same times the coordinate. Both have the edge padding folded in."""
    padded = torch.arange(-_PAD, GRID + _PAD, dtype=torch.float64)
    offset = padded - torch.arange(GRID)[:, None]
    band = torch.exp(-4 * math.log(2) * (offset / _HALF_MAXIMUM_WIDTH) ** 2) * (offset.abs() <= _PAD)
    repeat_edge = F.one_hot(padded.long().clamp(0, GRID - 1)).double()
    return band @ repeat_edge, (band * padded / (GRID - 1)) @ repeat_edge


_WEIGHTS, _MOMENTS = _band_matrices()
