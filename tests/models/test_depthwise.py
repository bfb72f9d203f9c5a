from copy import deepcopy

import pytest
import torch
from torch import nn

from wce_lightning.models.backbones import Backbone
from wce_lightning.models.depthwise import use_quick_depthwise


def switched(conv):
    use_quick_depthwise(conv := deepcopy(conv))
    return conv


def results(conv, maps, gradient, autocast=False):
    maps = maps.clone().requires_grad_()
    with torch.autocast("cpu", enabled=autocast):
        output = conv(maps)
    return [output, *torch.autograd.grad(output, [maps, *conv.parameters()], gradient.to(output.dtype))]


@pytest.mark.parametrize("seed", range(12))
def test_output_and_gradients_equal_torchs(seed):
    torch.manual_seed(seed)
    count, channels, height, width = (int(torch.randint(least, 14, ())) for least in (1, 2, 1, 1))
    side, layout = (5, 7, 9)[seed % 3], (torch.channels_last, torch.contiguous_format)[seed % 2]
    conv = nn.Conv2d(channels, channels, side, padding=side // 2, groups=channels, bias=seed % 4 > 1).double()
    maps, gradient = torch.randn(2, count, channels, height, width, dtype=torch.float64)
    conv, maps = conv.to(memory_format=layout), maps.contiguous(memory_format=layout)
    assert type(switched(conv)) is not nn.Conv2d
    torch.testing.assert_close(results(switched(conv), maps, gradient), results(conv, maps, gradient))


@pytest.mark.parametrize(("autocast", "tolerance"), [(False, 1e-5), (True, 0.01)])
def test_training_precisions_stay_close_to_double(autocast, tolerance):
    torch.manual_seed(0)
    conv = nn.Conv2d(48, 48, 7, padding=3, groups=48).to(memory_format=torch.channels_last)
    maps, gradient = torch.randn(2, 8, 20, 20, 48).movedim(-1, 2)
    found = results(switched(conv), maps, gradient, autocast)
    assert [one.dtype for one in found] == [torch.bfloat16 if autocast else torch.float32, *[torch.float32] * 3]
    for ours, exact in zip(found, results(conv.double(), maps.double(), gradient), strict=True):
        assert (ours - exact).norm() < tolerance * exact.norm()


@pytest.mark.parametrize(
    "change",
    [
        {"groups": 4},
        {"out_channels": 16},
        {"stride": 2},
        {"dilation": 2},
        {"padding": 0},
        {"padding_mode": "reflect"},
        {"kernel_size": 6},
        {"kernel_size": (7, 5)},
        {"kernel_size": 3, "padding": 1},
    ],
)
def test_other_convolutions_are_left(change):
    conv = nn.Conv2d(**{"in_channels": 8, "out_channels": 8, "kernel_size": 7, "padding": 3, "groups": 8} | change)
    assert type(switched(conv)) is nn.Conv2d


def test_every_block_of_a_convnext_is_switched():
    layers = [one for name, one in Backbone("convnext_atto", 32, 3).named_modules() if name.endswith("conv_dw")]
    assert len(layers) == 10
    assert nn.Conv2d not in map(type, layers)
