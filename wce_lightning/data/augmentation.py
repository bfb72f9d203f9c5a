"""Random changes to training frames. The only module that knows albumentations."""

import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import albumentations as A
import cv2
import numpy as np

from wce_lightning.data.frames.images import Pixels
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
        exposure: Brighten or darken a frame by up to about this share.
        colour: Scale each of its three channels by up to about this share, as another camera would.
        steps: More transforms of albumentations, each as its name and arguments: `[{GaussNoise: {p: 0.2}}]`.
    """

    crop_area: float = 0.8
    horizontal_flip: bool = True
    vertical_flip: bool = False
    rotate: bool = False
    simclr: bool = False
    exposure: float = 0.0
    colour: float = 0.0
    steps: list[dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.crop_area <= 1:
            raise InputError(f"data.augmentation.crop_area is {self.crop_area}. Use a share above 0, up to 1.")
        for name, share in (("exposure", self.exposure), ("colour", self.colour)):
            if not 0 <= share <= 1:
                raise InputError(f"data.augmentation.{name} is {share}. Use a share from 0 to 1.")

    @property
    def needs_albumentations(self) -> bool:
        """Whether the settings ask for changes that only albumentations can make."""
        return self.simclr or bool(self.steps)

    def gains(self, chance: np.ndarray) -> np.ndarray:
        """Turn `[N, 4]` random numbers from 0 to 1 into a factor for each channel, `[N, 3]`.

        The first number sets the exposure, and the others the colour. Being factors, they leave black as it is.
        """
        spread = 2 * chance - 1
        return np.asarray(np.exp(self.exposure * spread[:, :1] + self.colour * spread[:, 1:]), np.float32)


class Augmenter:
    """Applies an `Augmentation` to frames, giving views of `size` pixels a side."""

    def __init__(self, settings: Augmentation, size: int) -> None:
        self._settings = settings
        self._size = size
        # albumentations only warns about an argument that it does not know, and then ignores it.
        with warnings.catch_warnings(action="error", category=UserWarning):
            self._pipeline = A.Compose(_transforms(settings, size))

    def __call__(self, frame: Pixels, key: Sequence[int], views: int = 1) -> Pixels:
        """Return random views `[views, size, size, 3]`. `key` alone decides them, so any worker gives the same."""
        rng = np.random.default_rng(key)
        self._pipeline.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        made = [self._pipeline(image=frame)["image"] for _ in range(views)]
        if any(view.shape != (self._size, self._size, 3) or view.dtype != np.uint8 for view in made):
            raise InputError(
                "data.augmentation.steps must leave 8-bit RGB frames of the same size. Remove what does not."
            )
        if not (self._settings.exposure or self._settings.colour):
            return np.stack(made)
        gains = self._settings.gains(rng.random((views, 4)))
        return np.stack([cv2.transform(view, np.diag(gain)) for view, gain in zip(made, gains, strict=True)])


def _transforms(settings: Augmentation, size: int) -> list[A.BasicTransform]:
    steps = []
    if settings.rotate:
        steps.append(A.Rotate(limit=(-180, 180), border_mode=cv2.BORDER_CONSTANT, p=1))
    least_area = 0.08 if settings.simclr else settings.crop_area
    ratio = (3 / 4, 4 / 3) if settings.simclr else (1.0, 1.0)
    steps += [
        A.RandomResizedCrop(size=(size, size), scale=(least_area, 1.0), ratio=ratio, area_for_downscale="image"),
        A.HorizontalFlip(p=0.5 if settings.horizontal_flip else 0.0),
        A.VerticalFlip(p=0.5 if settings.vertical_flip else 0.0),
    ]
    if settings.simclr:
        kernel = max(3, size // 10 | 1)  # a tenth of the side, made odd
        steps += [
            A.ColorJitter(brightness=0.8, contrast=0.8, saturation=0.8, hue=0.2, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur(blur_limit=(kernel, kernel), sigma_limit=(0.1, 2.0), p=0.5),
        ]
    for step in settings.steps or ():
        steps += [_named(name, arguments) for name, arguments in step.items()]
    return steps


def _named(name: str, arguments: dict[str, Any] | None) -> A.BasicTransform:
    """Build the transform of albumentations that has this name."""
    kind = getattr(A, name, None)
    if not (isinstance(kind, type) and issubclass(kind, A.BasicTransform)):
        raise InputError(f"data.augmentation.steps names {name}, which is no transform of albumentations. Correct it.")
    try:
        return kind(**(arguments or {}))
    except (TypeError, ValueError, UserWarning) as error:
        raise InputError(f"In data.augmentation.steps, {name}: {' '.join(str(error).split())}") from error
