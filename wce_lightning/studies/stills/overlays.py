"""Heatmaps as small transparent pictures, which the review page lays over their stills."""

from collections.abc import Sequence

import cv2
import numpy as np

from wce_lightning.data.frames.images import read_image
from wce_lightning.inference.heatmaps.drawing import overlay, place_in
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import write_bytes
from wce_lightning.storage.scan_folder import StudyFolder, heatmap_name, still_name
from wce_lightning.studies.stills.pictures import as_png

_SIDE = 224


def write_overlays(folder: StudyFolder, numbers: Sequence[int], predictor: Predictor) -> None:
    """Write a heatmap for each of these stills. A model without heatmaps writes nothing."""
    preprocessing = predictor.preprocessing
    for first in range(0, len(numbers), predictor.batch):
        batch = numbers[first : first + predictor.batch]
        views = [read_image(folder / still_name(number)) for number in batch]
        heatmaps = predictor.heatmaps(np.stack([preprocessing.resized(view) for view in views]))
        if heatmaps is None:
            return
        for number, view, heat in zip(batch, views, heatmaps, strict=True):
            drawn = _transparent(heat, preprocessing.center_crop)
            write_bytes(folder / heatmap_name(number), as_png(drawn, place_in(view, heat, preprocessing)))


def _transparent(heat: np.ndarray, center_crop: float) -> np.ndarray:
    """Return a heatmap as RGBA pixels. The margin that the model did not see stays clear."""
    margin = round(_SIDE * (1 - center_crop) / 2)
    on_black = overlay(np.zeros((_SIDE - 2 * margin, _SIDE - 2 * margin, 3), np.uint8), heat)
    on_black = np.pad(on_black, ((margin, margin), (margin, margin), (0, 0)))
    opacity = on_black.max(2)
    colour = cv2.divide(on_black, cv2.merge([opacity] * 3), scale=255)
    return np.dstack([colour, opacity])
