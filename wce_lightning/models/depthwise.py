"""A quicker gradient for the weights of wide depthwise convolutions, such as ConvNeXt's, for training on a CPU.

PyTorch's CPU backend has fast depthwise kernels for the output and for the input's gradient, but not for that of such
weights. That gradient is itself a depthwise convolution: of each map, with its output's gradient as the kernel.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_NARROWEST = 5


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(maps, weight)
        return F.conv2d(maps, weight, bias, padding=weight.shape[2] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        maps, weight = context.saved_tensors
        (count, channels, height, width), padding = maps.shape, weight.shape[2] // 2
        by_maps = F.conv2d(gradient, weight.flip(2, 3), padding=padding, groups=channels)
        as_channels = maps.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        each = F.conv2d(as_channels, gradient.reshape(-1, 1, height, width), padding=padding, groups=count * channels)
        by_bias = gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None
        return by_maps, each.reshape(count, *weight.shape).sum(0), by_bias


class _Conv2d(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        if not (self.training and maps.is_cpu):
            return super().forward(maps)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else maps.dtype
        bias = None if self.bias is None else self.bias.to(dtype)
        output: Tensor = _Convolution.apply(maps.to(dtype), self.weight.to(dtype), bias)
        return output


def use_quick_depthwise(model: nn.Module) -> None:
    """Switch the convolutions that gain by it. Their weights and their outputs stay the same."""
    for conv in model.modules():
        if type(conv) is nn.Conv2d and conv.groups == conv.in_channels == conv.out_channels:
            side = conv.kernel_size[0]
            keeps_size = ((side, side), (side // 2, side // 2), (1, 1), (1, 1), "zeros")
            shape = (conv.kernel_size, conv.padding, conv.stride, conv.dilation, conv.padding_mode)
            if side >= _NARROWEST and side % 2 and shape == keeps_size:
                conv.__class__ = _Conv2d
