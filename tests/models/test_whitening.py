import numpy as np
import pytest
import scipy.linalg
import torch

from tests.helpers import picture
from wce_lightning.models.network import to_images
from wce_lightning.models.whitening import Whitening


def fitted(frames):
    whitening, images = Whitening(), to_images(torch.from_numpy(frames))
    whitening.fit(images)
    return whitening, images


@pytest.mark.parametrize("seed", range(3))
def test_lit_pixels_are_whitened_as_scipy_does_and_the_surround_is_zero(seed):
    rng = np.random.default_rng(seed)
    frames = (130 + rng.normal(size=(4, 16, 16, 3)) @ (12 * np.eye(3) + rng.uniform(0, 8, (3, 3)))).astype(np.uint8)
    frames[:, :5] = rng.integers(4, size=(4, 5, 16, 3))
    whitening, images = fitted(frames)
    white, lit = whitening(images).movedim(1, -1).numpy(), frames[:, 5:].reshape(-1, 3) / 255
    expected = (lit - lit.mean(0)) @ np.linalg.inv(scipy.linalg.sqrtm(np.cov(lit.T)))
    np.testing.assert_allclose(white[:, 5:].reshape(-1, 3), expected, atol=1e-4)
    assert not white[:, :5].any()


@pytest.mark.parametrize("scale", [0, 1], ids=["black", "grey"])
def test_frames_without_colour_stay_in_range(scale):
    whitening, images = fitted(scale * picture()[None, :, :, :1].repeat(3, -1))
    assert whitening(images).abs().max() < 10


def test_mixed_precision_changes_nothing():
    whitening, images = fitted(picture()[None])
    with torch.autocast("cpu", torch.bfloat16):
        mixed = whitening(images)
    assert mixed.equal(whitening(images))
