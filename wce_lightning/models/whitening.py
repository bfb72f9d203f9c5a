"""Colour whitening. Mucosa is nearly all one hue, and a lesion is a small step away from it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_BLACK = 0.03  # brightest channel up to which a pixel lies outside the field of view
_NOISE = 1 / 255  # no direction is stretched as if it varied less than this, so grey frames stay finite


class Whitening(nn.Module):
    """Changes colours so that they have mean 0 and identity covariance over the training frames (ZCA).

    The black surround becomes the mean colour, so that the rim is no longer the strongest edge of each frame.
    """

    centre: Tensor
    matrix: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(3))
        self.register_buffer("matrix", torch.eye(3))

    def fit(self, images: Tensor) -> None:
        """Learn the mean and the covariance of the colours in images `[B, 3, H, W]`, leaving out the surround."""
        colours = images.movedim(1, -1)[images.amax(1) > _BLACK].double()
        if len(colours) > 1:
            variances, axes = torch.linalg.eigh(colours.T.cov())
            self.centre.copy_(colours.mean(0))
            self.matrix.copy_(axes * variances.clamp(min=_NOISE**2).rsqrt() @ axes.T)

    def forward(self, images: Tensor) -> Tensor:
        """Whiten images `[B, 3, H, W]` whose values lie in [0, 1]."""
        pixels = images.movedim(1, -1)
        # Half precision would round away the differences that are being stretched.
        with torch.autocast(images.device.type, enabled=False):
            white = F.linear(pixels - self.centre.to(pixels), self.matrix.to(pixels))
        lit = pixels.amax(-1, keepdim=True) > _BLACK
        return (white * lit).movedim(-1, 1)
