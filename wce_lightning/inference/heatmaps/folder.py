"""A picture of each frame, under its heatmap if it is flagged, as `wce predict --heatmaps` writes them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from PIL import Image

from wce_lightning.data.frames.images import read_image
from wce_lightning.inference.heatmaps.drawing import PICTURE_SIZE, overlay, place_in
from wce_lightning.inference.predictor import Predictor

ARRAY = "heatmaps.npy"
_BOX_COLUMNS = ["box_left", "box_top", "box_width", "box_height"]


def picture_names(paths: Sequence[str]) -> list[str]:
    """Return a relative path for each frame's picture, such as `ulcer/001-heatmap.png`.

    The paths keep the frames' own folders, never lead out of the output folder, and differ in more than letter case.
    """
    names = []
    seen: Counter[str] = Counter()
    for path in paths:
        parts = [part.replace("\\", "_").replace(":", "_") for part in PurePosixPath(path).with_suffix("").parts]
        stem = "/".join(part for part in parts if part.strip("/."))
        seen[stem.casefold()] += 1
        count = seen[stem.casefold()]
        names.append(f"{stem}-heatmap.png" if count == 1 else f"{stem}-heatmap-{count}.png")
    return names


def write_heatmaps(
    predictor: Predictor, files: Sequence[str], names: Sequence[str], marked: Sequence[bool], folder: Path
) -> pd.DataFrame:
    """Write each frame's picture to `folder` under its name, and all the heatmaps as one array.

    Every heatmap has a peak, so it is drawn only on the `marked` frames. Returns their boxes, in their files' pixels.
    """
    large = replace(predictor.preprocessing, size=PICTURE_SIZE)
    batches = map(predictor.require_heatmaps, predictor.batches(files, predictor.preprocessing.load, "Mapping"))
    maps = np.concatenate(list(batches))
    boxes = {}
    for row, (file, name, heatmap) in enumerate(zip(files, names, maps, strict=True)):
        view, box = large.view_and_box(read_image(file))
        picture = large.resized(view)
        place = place_in(view, heatmap, large) if marked[row] else None
        if place:
            picture = overlay(picture, heatmap)
            boxes[row] = place.moved(box.left, box.top)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name, compress_level=1)
    np.save(folder / ARRAY, maps)
    return pd.DataFrame(list(boxes.values()), list(boxes), _BOX_COLUMNS, dtype="Int64")
