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

_LUMA = np.array([0.299, 0.587, 0.114])  # of red, green and blue in grey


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
        saturation: Strengthen or weaken its colours by up to about this share.
        contrast: Raise its values to a power that differs from 1 by up to about this share.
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
    saturation: float = 0.0
    contrast: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.crop_area <= 1:
            raise InputError(f"data.augmentation.crop_area is {self.crop_area}. Use a share above 0, up to 1.")
        for name, share in self._colour_changes.items():
            if not 0 <= share <= 1:
                raise InputError(f"data.augmentation.{name} is {share}. Use a share from 0 to 1.")

    @property
    def needs_albumentations(self) -> bool:
        """Whether the settings ask for changes that only albumentations can make."""
        return self.simclr or bool(self.steps)

    @property
    def changes_colours(self) -> bool:
        """Whether the settings ask for any change of exposure, colour, saturation or contrast."""
        return any(self._colour_changes.values())

    def cameras(self, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn `[N, 6]` random numbers from 0 to 1 into powers `[N]` and colour matrices `[N, 3, 3]`.

        A pixel's values, from 0 to 1, are raised to the power and then multiplied by the matrix. Black stays black.
        """
        spread = 2 * chance - 1
        gains = np.exp(self.exposure * spread[:, :1] + self.colour * spread[:, 1:4])
        saturations = np.exp(self.saturation * spread[:, 4, None, None])
        matrices = gains[:, :, None] * (saturations * np.eye(3) + (1 - saturations) * _LUMA)
        return np.exp(self.contrast * spread[:, 5]).astype(np.float32), matrices.astype(np.float32)

    @property
    def _colour_changes(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("exposure", "colour", "saturation", "contrast")}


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
        if not self._settings.changes_colours:
            return np.stack(made)
        powers, matrices = self._settings.cameras(rng.random((views, 6)))
        return np.stack([_recoloured(*one) for one in zip(made, powers, matrices, strict=True)])


def _recoloured(view: Pixels, power: float, matrix: np.ndarray) -> np.ndarray:
    curve = np.round(255 * np.linspace(0, 1, 256) ** power).astype(np.uint8)
    return cv2.transform(cv2.LUT(view, curve), matrix)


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
