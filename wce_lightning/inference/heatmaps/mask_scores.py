"""How well heatmaps and saliency maps agree with lesion masks and boxes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional as F

from wce_lightning.console import progress
from wce_lightning.data.frames.images import read_image
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.evaluation.intervals import share_interval
from wce_lightning.inference.checkpoint import load_augmentor
from wce_lightning.inference.heatmaps.marked_lesions import lesion_mask
from wce_lightning.inference.predictor import Predictor
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.models.activation import activation_map
from wce_lightning.models.network import Network, to_images
from wce_lightning.models.zoom import GRID, shrink, zoom

Mapper = Callable[[Tensor], dict[str, Tensor]]  # one large image `[1, 3, S, S]` to its maps `[31, 31]`, by name

HEATMAP = "heatmap"
_FRAME_COLUMNS = ["path", "file", "mask", "boxes", "label", "group"]
_BLOB_SPREAD = 0.25  # the centre blob's standard deviation, as a share of the frame's side


def zoom_maps(run: str | Path, model: TrainedModel | None) -> Mapper:
    """Return the maps that steer a zoom in training: a shortened classifier's own, or the four of an Augmentor."""
    if model is None or model.members:
        return lambda image: {}
    if augmentor := load_augmentor(run):
        return lambda image: {f"stage_{n}": one for n, one in enumerate(augmentor(image).saliency[0], 1)}
    network, architecture, classifier = model.network, model.network.architecture, model.network.classifier
    is_plain = type(network) is Network and not architecture.head_norm and not model.classes.several_labels
    if not (architecture.stages and is_plain and isinstance(classifier, nn.Linear)):
        return lambda image: {}
    normal = np.flatnonzero(~model.classes.having("lesion")[: architecture.classes]).tolist()

    def activation(image: Tensor) -> dict[str, Tensor]:
        small = shrink(image, architecture.image_size).to(classifier.weight.device)
        found = activation_map(small, network.encode(small), classifier, normal)
        return {f"stage_{architecture.stages}": found[0].cpu()}

    return activation


def blind_maps(training: pd.DataFrame | None, preprocessing: Preprocessing) -> dict[str, Tensor]:
    """Return maps that see no pixels, which a model has to beat. The last is where the training frames' lesions are."""
    along = torch.exp(-(((torch.arange(GRID) - GRID // 2) / (GRID * _BLOB_SPREAD)) ** 2) / 2)
    maps = {"centre": along.outer(along), "uniform": torch.ones(GRID, GRID)}
    if training is not None and (cells := [_cells(mask) for _, mask in _lesions(training, preprocessing)]):
        maps["mean_mask"] = torch.stack(cells).mean(0)
    return {name: _as_shares(one) for name, one in maps.items()}


def agreement(maps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return each map's share inside a mask `[S, S]`, and how many times its zoom enlarges the mask."""
    inside = (maps * _cells(mask)).sum((1, 2))
    return inside, zoom(mask[None, None], maps[None], len(mask))[0].mean((1, 2, 3)) / mask.mean()


def ranking(one: Tensor, mask: Tensor) -> tuple[float, float]:
    """Return the lesion's share of a map's highest cells, and the map's AUROC over pixels."""
    values, lesion = one.flatten().numpy(), _cells(mask).flatten().numpy()
    auroc = np.nan
    if (lesion < 1).any():
        truth, weights = np.repeat([1, 0], len(values)), np.concatenate([lesion, (1 - lesion).clip(0)])
        auroc = roc_auc_score(truth, np.tile(values, 2), sample_weight=weights)
    return float(lesion[values == values.max()].mean()), float(auroc)


def peak_in_box(one: Tensor, mask: Tensor) -> float:
    """Return 1 if the middle of a map's highest cell lies in the mask `[S, S]`, and else 0. Ties share the answer."""
    middles = ((torch.arange(GRID) + 0.5) * len(mask) / GRID).long()
    is_inside = mask[middles][:, middles] > 0.5
    return float(is_inside[one == one.max()].float().mean())


@torch.inference_mode()
def score_frames(
    predictor: Predictor, to_maps: Mapper, frames: pd.DataFrame, large: Preprocessing, blind: dict[str, Tensor]
) -> pd.DataFrame:
    """Return a row for each map of each of the `marked_frames` that has a lesion in the model's view."""
    rows = []
    for frame, mask in _lesions(frames, large):
        pixels = read_image(frame["file"])
        heatmap = predictor.require_heatmaps(predictor.preprocessing(pixels)[None])[0]
        maps = {HEATMAP: _as_shares(torch.from_numpy(heatmap))}
        maps |= to_maps(to_images(torch.from_numpy(large(pixels))[None])) | blind
        for name, inside, enlargement in zip(maps, *agreement(torch.stack(list(maps.values())), mask), strict=True):
            peak, auroc = ranking(maps[name], mask)
            if not frame["mask"]:
                peak = peak_in_box(maps[name], mask)
            rows.append((*frame[_FRAME_COLUMNS], name, float(inside), float(enlargement), peak, auroc))
    return pd.DataFrame(rows, columns=[*_FRAME_COLUMNS, "map", "inside", "enlargement", "peak_inside", "auroc"])


def map_scores(rows: pd.DataFrame) -> dict[str, Any]:
    """Sum up one map's rows. In the score by group, each lesion class of each group weighs the same."""
    by_group = rows.groupby(["group", "label"])["peak_inside"].mean().reset_index()
    auroc = rows["auroc"].mean()
    return {
        "inside": float(rows["inside"].mean()),
        "enlargement": float(rows["enlargement"].median()),
        "peak_inside": float(rows["peak_inside"].mean()),
        "peak_inside_interval": _peak_interval(rows),
        "peak_by_group": float(by_group["peak_inside"].mean()),
        "peak_by_group_interval": _peak_interval(by_group),
        "auroc": None if np.isnan(auroc) else float(auroc),
    }


def _peak_interval(rows: pd.DataFrame) -> list[float] | None:
    return share_interval(rows["peak_inside"].to_numpy(), pd.factorize(rows["group"])[0])


def _lesions(frames: pd.DataFrame, preprocessing: Preprocessing) -> Iterator[tuple[pd.Series, Tensor]]:
    for _, frame in progress(frames.iterrows(), "Reading marked frames", len(frames)):
        mask = lesion_mask(frame, preprocessing)
        if mask.any():
            yield frame, torch.from_numpy(mask)


def _as_shares(weights: Tensor) -> Tensor:
    lifted = weights + 1e-9  # which keeps the zoom defined far from every peak, and makes a blank map uniform
    return lifted / lifted.sum()


def _cells(mask: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(mask[None], GRID)[0]
