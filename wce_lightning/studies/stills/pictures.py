"""Stills and heatmaps as files. Each carries a box in its comment, so that no study is read again for one."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.frames.images import Pixels


def as_jpeg(view: Pixels, box: Box) -> bytes:
    """Encode a still well enough to train on. `box` is where it lies in the camera's picture."""
    file = io.BytesIO()
    Image.fromarray(view).save(file, "jpeg", quality=95, comment=json.dumps(box, default=int))
    return file.getvalue()


def as_png(heatmap: np.ndarray, box: Box | None) -> bytes:
    """Encode a drawn heatmap `[H, W, 4]`. `box` is the place that it marks in its still, if it marks any."""
    file, texts = io.BytesIO(), PngInfo()
    texts.add_text("comment", json.dumps(box, default=int))
    Image.fromarray(heatmap).save(file, "png", pnginfo=texts, compress_level=1)
    return file.getvalue()


def has_box(file: Path) -> bool:
    """Tell whether a picture says anything of its box."""
    with Image.open(file) as image:
        return "comment" in image.info


def box_of(file: Path) -> Box | None:
    """Return the box that a picture carries."""
    with Image.open(file) as image:
        numbers = json.loads(image.info.get("comment", "null"))
    return numbers and Box(*numbers)
