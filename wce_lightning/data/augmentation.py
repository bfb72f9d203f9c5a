"""Random changes to training frames. The only module that knows albumentations."""

import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import albumentations as A
import cv2
import numpy as np

from wce_lightning.data.images import Pixels
from wce_lightning.errors import InputError


@dataclass(frozen=True)
class Augmentation:
    """Random changes to training frames.

    Args:
        crop_area: Smallest share of the frame that the random square crop keeps. 1 turns it off.
        horizontal_flip: Mirror half of the frames.
        vertical_flip: Turn half of the frames upside down.
        rotate: Turn by any angle. A capsule has no up.
        simclr: SimCLR's scheme instead of the crop: a hard crop, colour jitter, greyscale and blur.
    """

    crop_area: float = 0.8
    horizontal_flip: bool = True
    vertical_flip: bool = False
    rotate: bool = False
    simclr: bool = False


class Augmenter:
    def __init__(self, settings: Augmentation, size: int) -> None:
        if not 0 < settings.crop_area <= 1:
            raise InputError(f"data.augmentation.crop_area is {settings.crop_area}. Use a share above 0, up to 1.")
        # albumentations only warns about an argument that it does not know, and then ignores it.
        with warnings.catch_warnings(action="error", category=UserWarning):
            self._pipeline = A.Compose(_transforms(settings, size))

    def __call__(self, frame: Pixels, key: Sequence[int], views: int = 1) -> Pixels:
        """`[views, size, size, 3]`, decided by `key` alone and so the same in any worker."""
        rng = np.random.default_rng(key)
        self._pipeline.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        return np.stack([self._pipeline(image=frame)["image"] for _ in range(views)])


def _transforms(settings: Augmentation, size: int) -> list[A.BasicTransform]:
    area, ratio = (0.08, (3 / 4, 4 / 3)) if settings.simclr else (settings.crop_area, (1.0, 1.0))
    steps = [A.Rotate(limit=(-180, 180), border_mode=cv2.BORDER_CONSTANT, p=1)] if settings.rotate else []
    steps += [
        A.RandomResizedCrop(size=(size, size), scale=(area, 1.0), ratio=ratio, area_for_downscale="image"),
        A.HorizontalFlip(p=0.5 * settings.horizontal_flip),
        A.VerticalFlip(p=0.5 * settings.vertical_flip),
    ]
    if settings.simclr:
        kernel = max(3, size // 10 | 1)
        steps += [
            A.ColorJitter(brightness=0.8, contrast=0.8, saturation=0.8, hue=0.2, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur(blur_limit=(kernel, kernel), sigma_limit=(0.1, 2.0), p=0.5),
        ]
    return steps
