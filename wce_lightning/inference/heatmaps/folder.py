"""A picture of each frame under its heatmap, as `wce predict --heatmaps` writes them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from wce_lightning.inference.heatmaps.drawing import PICTURE_SIZE, overlay
from wce_lightning.inference.predictor import Predictor

ARRAY = "heatmaps.npy"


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


def write_heatmaps(predictor: Predictor, files: Sequence[str], names: Sequence[str], folder: Path) -> None:
    """Write each frame's picture to `folder` under its name, and all the heatmaps as one array."""
    large = replace(predictor.preprocessing, size=PICTURE_SIZE)
    maps = []
    batches = map(predictor.require_heatmaps, predictor.batches(files, predictor.preprocessing.load, "Mapping"))
    for file, name, heatmap in zip(files, names, chain.from_iterable(batches), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(overlay(large.load(file), heatmap)).save(folder / name, compress_level=1)
        maps.append(heatmap)
    np.save(folder / ARRAY, np.stack(maps))
