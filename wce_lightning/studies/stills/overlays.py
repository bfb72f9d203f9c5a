"""Heatmaps as small transparent pictures, which the review page lays over their stills."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from wce_lightning.data.frames.images import read_image
from wce_lightning.inference.heatmaps.drawing import overlay
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import write_bytes
from wce_lightning.studies.stills.keeping import still_name

HEATMAPS = "heatmaps"
_SIDE = 224


def heatmap_name(number: int) -> str:
    return f"{HEATMAPS}/{number:06d}.png"


def write_overlays(folder: Path, numbers: Sequence[int], predictor: Predictor) -> None:
    """For those of these stills that have none yet. A model without heatmaps writes nothing."""
    preprocessing = predictor.preprocessing
    missing = [n for n in numbers if (folder / still_name(n)).exists() and not (folder / heatmap_name(n)).exists()]
    for first in range(0, len(missing), predictor.batch):
        batch = missing[first : first + predictor.batch]
        frames = np.stack([preprocessing.resized(read_image(folder / still_name(number))) for number in batch])
        if (heatmaps := predictor.heatmaps(frames)) is None:
            return
        for number, heat in zip(batch, heatmaps, strict=True):
            write_bytes(folder / heatmap_name(number), _transparent(heat, preprocessing.center_crop))


def _transparent(heat: np.ndarray, center_crop: float) -> bytes:
    """The margin that the model did not see stays clear."""
    margin = round(_SIDE * (1 - center_crop) / 2)
    on_black = overlay(np.zeros((_SIDE - 2 * margin, _SIDE - 2 * margin, 3), np.uint8), heat)
    on_black = np.pad(on_black, ((margin, margin), (margin, margin), (0, 0)))
    opacity = on_black.max(2)
    colour = cv2.divide(on_black, cv2.merge([opacity] * 3), scale=255)
    return cv2.imencode(".png", np.dstack([colour[..., ::-1], opacity]))[1].tobytes()
