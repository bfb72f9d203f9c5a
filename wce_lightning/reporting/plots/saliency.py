"""The table and the pictures of `wce saliency`."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wce_lightning.inference.heatmaps.drawing import PICTURE_SIZE, outlined, overlay
from wce_lightning.inference.heatmaps.marked_lesions import lesion_mask
from wce_lightning.inference.predictor import Predictor
from wce_lightning.reporting.tables import Table, interval, number
from wce_lightning.text import counted

_NAMES = {"heatmap": "Heatmap", "centre": "Centre blob", "uniform": "Uniform", "mean_mask": "Mean training mask"}
_COLUMNS, _PICTURES = 4, 12


def saliency_table(result: Mapping[str, Any]) -> Table:
    """Return a table of how well each kind of map finds the marked lesions."""
    unit = result["unit"]
    caption = (
        f"Over {counted(result['frames'], 'frame')} from {counted(result['groups'], unit)}. Peak: how often the map's "
        f"highest point lies in the mask or a box. By {unit}: the same, if each lesion class of each {unit} weighs "
        f"the same. The 95% intervals are over {unit}s. Inside: the map's mean share that lies there. AUROC: of "
        "pixels, within a frame. Enlargement: the median gain in the lesion's area if the map steers a zoom."
    )
    rows = []
    for name, scores in result["maps"].items():
        title = _NAMES.get(name, name.replace("stage_", "Zoom map, stage "))
        peaks = [_with_interval(scores, key) for key in ("peak_inside", "peak_by_group")]
        shares = [number(scores[key]) for key in ("inside", "auroc")]
        rows.append([title, *peaks, *shares, number(scores["enlargement"], ".2f")])
    return Table(caption, ["Map", "Peak", f"By {unit}", "Inside", "AUROC", "Enlargement"], rows)


def _with_interval(scores: Mapping[str, Any], key: str) -> str:
    ends = scores[f"{key}_interval"]
    return number(scores[key]) + (f" ({interval(ends, '.2f')})" if ends else "")


def saliency_figure(predictor: Predictor, rows: pd.DataFrame) -> Figure:
    """Draw frames with their heatmaps, and their masks or boxes.

    They are taken at even steps from the best heatmap to the worst, so that the choice flatters nothing.
    """
    steps = np.linspace(0, len(rows) - 1, min(_PICTURES, len(rows))).round().astype(int)
    shown = rows.sort_values("inside", ascending=False, kind="stable").iloc[steps]
    large = replace(predictor.preprocessing, size=PICTURE_SIZE)
    heatmaps = predictor.require_heatmaps(np.stack([predictor.preprocessing.load(file) for file in shown["file"]]))
    lines = ceil(len(shown) / _COLUMNS)
    figure = Figure((2.2 * _COLUMNS, 2.4 * lines + 0.4), layout="constrained")
    figure.suptitle("Heatmaps (cyan) and marked lesions (white), at even steps from the best to the worst")
    for place, ((_, row), heatmap) in enumerate(zip(shown.iterrows(), heatmaps, strict=True), 1):
        mask = lesion_mask(row, large) > 0.5
        axes = figure.add_subplot(lines, _COLUMNS, place)
        picture = overlay(large.load(row["file"]), heatmap)
        axes.imshow(outlined(picture, mask, (255, 255, 255)))
        axes.set_title(f"{row['inside']:.0%} inside", fontsize=10)
        axes.set_axis_off()
    return figure
