"""3 x 3 convolutions with a quarter of the multiplications, for training on a CPU in fp32.

This is F(4 x 4, 3 x 3) of Lavin and Gray (CVPR 2016): a 6 x 6 tile of the input gives a 4 x 4 tile of the output by 36
products for each pair of channels, where the direct sum takes 144. PyTorch's CPU convolution has no such path.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_POINTS = torch.tensor([0, 1, -1, 2, -2], dtype=torch.float64)  # and infinity
_FEWEST_CHANNELS = 64  # with fewer, the transforms cost more than they save
_MOST_PADDING = 0.15  # of a side, to fill its last tile


def _evaluation(terms: int) -> Tensor:
    """Return the matrix `[6, terms]` that takes a polynomial's coefficients to its values at the six points."""
    at_infinity = torch.eye(terms, dtype=torch.float64)[-1:]
    return torch.cat([torch.linalg.vander(_POINTS, N=terms), at_infinity])


def _on_both_axes(matrix: Tensor) -> Tensor:
    """Return the matrix that applies `matrix` to the rows and to the columns of a flattened tile."""
    matrix = matrix.contiguous()
    return torch.kron(matrix, matrix).float()


_INPUT = _on_both_axes(_evaluation(6).inverse().T)
_KERNEL = _on_both_axes(_evaluation(3))
_OUTPUT = _on_both_axes(_evaluation(4).T)


def _transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles)


def _mix(tiles: Tensor, matrices: Tensor) -> Tensor:
    """Multiply tiles `[N, 36, A]` by matrices `[36, A, B]`, giving `[N, 36, B]`.

    The result does not have the 36 outermost, because its strides would then be powers of two, which collide in the
    processor's cache.
    """
    mixed = tiles.new_empty(len(tiles), 36, matrices.shape[2])
    torch.bmm(tiles.transpose(0, 1), matrices, out=mixed.transpose(0, 1))
    return mixed


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        """Convolve maps `[B, C, H, W]` with a weight `[O, C, 3, 3]`, at a padding of 1."""
        count, channels, height, width = maps.shape
        padded = F.pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4))
        windows = padded.unfold(1, 6, 4).unfold(2, 6, 4)
        rows, columns = windows.shape[1:3]
        tiles = _transform(_INPUT, windows.movedim(3, -1).reshape(-1, 36, channels))
        kernels = _transform(_KERNEL, weight.permute(0, 2, 3, 1).reshape(-1, 9, channels)).transpose(0, 1)
        context.save_for_backward(tiles, kernels)
        blocks = _transform(_OUTPUT, _mix(tiles, kernels.mT)).view(count, rows, columns, 4, 4, -1)
        output = torch.empty(count, len(weight), 4 * rows, 4 * columns, memory_format=torch.channels_last)
        _blocks(output).copy_(blocks)
        if height % 4 or width % 4:
            return output[:, :, :height, :width].clone(memory_format=torch.channels_last)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients of the maps and of the weight."""
        tiles, kernels = context.saved_tensors
        count, outputs, height, width = gradient.shape
        if height % 4 or width % 4:
            gradient = F.pad(gradient, (0, -width % 4, 0, -height % 4))
        rows, columns = gradient.shape[2] // 4, gradient.shape[3] // 4
        channels = tiles.shape[2]
        products = _transform(_OUTPUT.T, _blocks(gradient).reshape(-1, 16, outputs))
        by_weight = _transform(_KERNEL.T, _mix(products.permute(2, 1, 0), tiles.transpose(0, 1)))
        windows = _transform(_INPUT.T, _mix(products, kernels)).view(count, rows, columns, 6, 6, -1).transpose(2, 3)
        # A window reaches two cells into the next one, on each axis.
        padded = gradient.new_zeros(count, rows + 1, 4, columns + 1, 4, channels)
        padded[:, :-1, :, :-1] = windows[:, :, :4, :, :4]
        padded[:, 1:, :2, :-1] += windows[:, :, 4:, :, :4]
        padded[:, :-1, :, 1:, :2] += windows[:, :, :4, :, 4:]
        padded[:, 1:, :2, 1:, :2] += windows[:, :, 4:, :, 4:]
        by_maps = padded.view(count, 4 * rows + 4, -1, channels)[:, 1 : height + 1, 1 : width + 1].contiguous()
        return by_maps.permute(0, 3, 1, 2), by_weight.view(outputs, 3, 3, channels).permute(0, 3, 1, 2)


def _blocks(maps: Tensor) -> Tensor:
    """Return a view of `[B, C, H, W]` as `[B, H / 4, W / 4, 4, 4, C]`."""
    return maps.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).permute(0, 2, 4, 3, 5, 1)


class _Conv2d(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        """Convolve by Winograd's method where that is faster in training, and directly otherwise."""
        in_fp32_on_cpu = maps.is_cpu and maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if self.training and in_fp32_on_cpu and all(-side % 4 <= _MOST_PADDING * side for side in maps.shape[2:]):
            return _Convolution.apply(maps, self.weight)
        return super().forward(maps)


def use_winograd(model: nn.Module) -> None:
    """Switch the convolutions that gain by it. Their weights, and all that they do outside training, stay the same."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d and _is_suitable(layer):
            layer.__class__ = _Conv2d


def _is_suitable(conv: nn.Conv2d) -> bool:
    return (
        conv.kernel_size == (3, 3)
        and conv.stride == conv.padding == conv.dilation == (1, 1)
        and conv.groups == 1
        and conv.padding_mode == "zeros"
        and conv.bias is None
        and min(conv.in_channels, conv.out_channels) >= _FEWEST_CHANNELS
    )
