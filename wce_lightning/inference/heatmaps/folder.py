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
    """The frames' own folders and names, kept inside the output folder, and distinct in any letter case."""
    names, seen = [], Counter[str]()
    for path in paths:
        parts = [part.replace("\\", "_").replace(":", "_") for part in PurePosixPath(path).with_suffix("").parts]
        stem = "/".join(part for part in parts if part.strip("/."))
        seen[stem.casefold()] += 1
        names.append(f"{stem}-heatmap{f'-{number}' if (number := seen[stem.casefold()]) > 1 else ''}.png")
    return names


def write_heatmaps(predictor: Predictor, files: Sequence[str], names: Sequence[str], folder: Path) -> None:
    large, maps = replace(predictor.preprocessing, size=PICTURE_SIZE), []
    batches = map(predictor.require_heatmaps, predictor.batches(files, predictor.preprocessing.load, "Mapping"))
    for file, name, heatmap in zip(files, names, chain.from_iterable(batches), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(overlay(large.load(file), heatmap)).save(folder / name, compress_level=1)
        maps.append(heatmap)
    np.save(folder / ARRAY, np.stack(maps))
