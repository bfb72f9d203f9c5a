"""The one path from a decoded frame to a network's input. It travels in every checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.frames.field_of_view import crop_like, field_of_view
from wce_lightning.data.frames.images import Pixels, read_image, read_mask
from wce_lightning.errors import InputError


@dataclass(frozen=True)
class Preprocessing:
    """Turns a decoded frame into a network's square input.

    Args:
        size: The side of the result, in pixels.
        field_of_view: Crop to the camera's picture first, and black out what lies outside it.
        center_crop: The share of each side to keep, around the centre.
    """

    size: int
    field_of_view: bool = True
    center_crop: float = 1.0

    def __call__(self, frame: Pixels) -> Pixels:
        """Turn a frame `[H, W, 3]` into `[size, size, 3]`. Both are 8-bit RGB."""
        return self.resized(self.view(frame))

    def view(self, frame: Pixels) -> Pixels:
        """Do the first step: crop the frame to its field of view, unless that is turned off."""
        return self.view_and_box(frame)[0]

    def view_and_box(self, frame: Pixels) -> tuple[Pixels, Box]:
        """Return a frame's view, and where that lies in the frame."""
        return field_of_view(frame) if self.field_of_view else (frame, Box(0, 0, frame.shape[1], len(frame)))

    def centre(self, view: Pixels) -> Box:
        """Return the part of a view that the network sees."""
        height, width = view.shape[:2]
        top, left = (int(side * (1 - self.center_crop) / 2 + 1e-2) for side in (height, width))
        return Box(left, top, width - 2 * left, height - 2 * top)

    def resized(self, frame: Pixels) -> Pixels:
        """Do the second step: take the centre crop, and resize it to `size`."""
        frame = self.centre(frame).crop(frame)
        method = cv2.INTER_AREA if self.size < min(frame.shape[:2]) else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(frame, (self.size, self.size), interpolation=method), np.uint8)

    def load(self, file: str | Path) -> Pixels:
        """Read an image file and preprocess it."""
        return self(read_image(file))

    def load_mask(self, file: str | Path, frame_file: str | Path) -> np.ndarray:
        """Read a frame's mask, and return the share of lesion in each preprocessed pixel, `[size, size]`."""
        mask = read_mask(file)
        frame = read_image(frame_file)
        if mask.shape != frame.shape[:2]:
            raise InputError(f"The mask {file} is not the size of its frame, {frame_file}. Replace or remove it.")
        return self.mask_like(mask, frame)

    def mask_like(self, mask: np.ndarray, frame: Pixels) -> np.ndarray:
        """Crop and resize a mask `[H, W]` as its frame is, and return the share that it marks of each pixel."""
        pixels = mask.astype(np.uint8) * np.uint8(255)
        if self.field_of_view:
            pixels = crop_like(pixels, frame)
        return self.resized(pixels) / np.float32(255)
