"""Heatmaps as small transparent pictures, which the review page lays over their stills."""

from collections.abc import Sequence

import cv2
import numpy as np

from wce_lightning.data.frames.images import read_image
from wce_lightning.inference.heatmaps.drawing import overlay
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import write_bytes
from wce_lightning.storage.scan_folder import StudyFolder, heatmap_name, still_name

_SIDE = 224


def write_overlays(folder: StudyFolder, numbers: Sequence[int], predictor: Predictor) -> None:
    """Write a heatmap for those of these stills that have none yet. A model without heatmaps writes nothing."""
    preprocessing = predictor.preprocessing
    missing = [number for number in numbers if folder.has(still_name(number)) and not folder.has(heatmap_name(number))]
    for first in range(0, len(missing), predictor.batch):
        batch = missing[first : first + predictor.batch]
        frames = np.stack([preprocessing.resized(read_image(folder / still_name(number))) for number in batch])
        heatmaps = predictor.heatmaps(frames)
        if heatmaps is None:
            return
        for number, heat in zip(batch, heatmaps, strict=True):
            write_bytes(folder / heatmap_name(number), _transparent(heat, preprocessing.center_crop))


def _transparent(heat: np.ndarray, center_crop: float) -> bytes:
    """Return a heatmap as a PNG. The margin that the model did not see stays clear."""
    margin = round(_SIDE * (1 - center_crop) / 2)
    on_black = overlay(np.zeros((_SIDE - 2 * margin, _SIDE - 2 * margin, 3), np.uint8), heat)
    on_black = np.pad(on_black, ((margin, margin), (margin, margin), (0, 0)))
    opacity = on_black.max(2)
    colour = cv2.divide(on_black, cv2.merge([opacity] * 3), scale=255)
    return cv2.imencode(".png", np.dstack([colour[..., ::-1], opacity]))[1].tobytes()
