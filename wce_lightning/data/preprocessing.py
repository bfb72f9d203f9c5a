"""The one path from a decoded frame to a network's input. It travels in every checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from wce_lightning.data.frames.field_of_view import crop_like, crop_to_field_of_view
from wce_lightning.data.frames.images import Pixels, read_image, read_mask
from wce_lightning.errors import InputError


@dataclass(frozen=True)
class Preprocessing:
    size: int
    field_of_view: bool = True
    center_crop: float = 1.0

    def __call__(self, frame: Pixels) -> Pixels:
        """`[H, W, 3]` to `[size, size, 3]`, both 8-bit RGB."""
        return self.resized(self.view(frame))

    def view(self, frame: Pixels) -> Pixels:
        return crop_to_field_of_view(frame) if self.field_of_view else frame

    def resized(self, frame: Pixels) -> Pixels:
        height, width = frame.shape[:2]
        top, left = (int(side * (1 - self.center_crop) / 2 + 1e-2) for side in (height, width))
        frame = frame[top : height - top, left : width - left]
        method = cv2.INTER_AREA if self.size < min(frame.shape[:2]) else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(frame, (self.size, self.size), interpolation=method), np.uint8)

    def load(self, file: str | Path) -> Pixels:
        return self(read_image(file))

    def load_mask(self, file: str | Path, frame_file: str | Path) -> np.ndarray:
        """The share of lesion in each pixel of the preprocessed frame, `[size, size]`."""
        mask, frame = read_mask(file).astype(np.uint8) * np.uint8(255), read_image(frame_file)
        if mask.shape != frame.shape[:2]:
            raise InputError(f"The mask {file} is not the size of its frame, {frame_file}. Replace or remove it.")
        return self.resized(crop_like(mask, frame) if self.field_of_view else mask) / np.float32(255)
