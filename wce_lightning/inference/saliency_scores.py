"""How well saliency maps agree with lesion masks."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.evaluation.lesions import normal_classes
from wce_lightning.inference.checkpoint import TrainedModel, load_augmentor
from wce_lightning.models.activation import activation_map
from wce_lightning.models.network import to_images
from wce_lightning.models.zoom import GRID, zoom

Mapper = Callable[[Tensor], dict[str, Tensor]]  # one large image `[1, 3, S, S]` to its maps `[31, 31]`, by name


def mapper(run: str | Path, model: TrainedModel) -> Mapper:
    """The activation map of a classifier on a shortened backbone, or else the four maps of the run's Augmentor."""
    network, architecture = model.network, model.network.architecture
    if not architecture.stages or network.classifier is None:
        augmentor = load_augmentor(run)
        return lambda image: {f"stage_{n}": one for n, one in enumerate(augmentor(image).saliency[0], 1)}
    classifier, classes = network.classifier, model.classes[: architecture.classes]
    normal = [classes.index(name) for name in normal_classes(classes)]

    def activation(image: Tensor) -> dict[str, Tensor]:
        small = F.interpolate(image, architecture.image_size, mode="area")
        return {f"stage_{architecture.stages}": activation_map(small, network.encode(small), classifier, normal)[0]}

    return activation


def agreement(maps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """For each of `[V, 31, 31]` maps: its share inside a mask `[S, S]`, and how many times its zoom enlarges it."""
    inside = (maps * _cells(mask)).sum((1, 2))
    return inside, zoom(mask[None, None], maps[None], len(mask))[0].mean((1, 2, 3)) / mask.mean()


def mean_mask(frames: pd.DataFrame, preprocessing: Preprocessing) -> Tensor | None:
    """Where lesions usually are, as a saliency map. None if no mask marks one."""
    cells = [_cells(mask) for _, mask in _lesions(frames, preprocessing)]
    if not cells:
        return None
    usual = torch.stack(cells).mean(0) + 1e-9  # which keeps the zoom defined far from every lesion
    return usual / usual.sum()


@torch.inference_mode()
def score_frames(to_maps: Mapper, frames: pd.DataFrame, preprocessing: Preprocessing, usual: Tensor) -> pd.DataFrame:
    """A row for each map of each frame whose mask marks a lesion. Two maps see no pixels: `usual` and a uniform one."""
    rows = []
    for frame, mask in _lesions(frames, preprocessing):
        pixels = torch.from_numpy(preprocessing.load(frame["file"]))
        maps = to_maps(to_images(pixels[None]))
        maps |= {"uniform": torch.full_like(usual, 1 / GRID**2), "mean_mask": usual}
        for name, inside, enlargement in zip(maps, *agreement(torch.stack(list(maps.values())), mask), strict=True):
            rows.append((frame["path"], frame["group"], name, float(inside), float(enlargement)))
    return pd.DataFrame(rows, columns=["path", "group", "map", "inside", "enlargement"])


def _lesions(frames: pd.DataFrame, preprocessing: Preprocessing) -> Iterator[tuple[pd.Series, Tensor]]:
    for _, frame in frames[frames["mask"] != ""].iterrows():
        if (mask := preprocessing.load_mask(frame["mask"], frame["file"])).any():
            yield frame, torch.from_numpy(mask)


def _cells(mask: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(mask[None], GRID)[0]
