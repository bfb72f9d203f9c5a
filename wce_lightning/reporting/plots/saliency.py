"""The table and the pictures of `wce saliency`."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wce_lightning.inference.heatmaps.drawing import PICTURE_SIZE, outlined, overlay
from wce_lightning.inference.predictor import Predictor
from wce_lightning.reporting.tables import Table, number
from wce_lightning.text import counted

_NAMES = {"heatmap": "Heatmap", "centre": "Centre blob", "uniform": "Uniform", "mean_mask": "Mean training mask"}
_COLUMNS, _PICTURES = 4, 12


def saliency_table(result: Mapping[str, Any]) -> Table:
    """Return a table of how well each kind of map finds the masked lesions."""
    caption = (
        f"Over {counted(result['frames'], 'frame')} from {counted(result['groups'], 'group')}. Inside: the map's mean "
        "share within the mask. Peak: how often its highest point is. AUROC: of pixels, within a frame. "
        "Enlargement: the median gain in the lesion's area if the map steers a zoom."
    )
    rows = []
    for name, scores in result["maps"].items():
        title = _NAMES.get(name, name.replace("stage_", "Zoom map, stage "))
        shares = [number(scores[key]) for key in ("inside", "peak_inside", "auroc")]
        rows.append([title, *shares, number(scores["enlargement"], ".2f")])
    return Table(caption, ["Map", "Inside", "Peak", "AUROC", "Enlargement"], rows)


def saliency_figure(predictor: Predictor, rows: pd.DataFrame) -> Figure:
    """Draw frames with their heatmaps and masks.

    They are taken at even steps from the best heatmap to the worst, so that the choice flatters nothing.
    """
    steps = np.linspace(0, len(rows) - 1, min(_PICTURES, len(rows))).round().astype(int)
    shown = rows.sort_values("inside", ascending=False, kind="stable").iloc[steps]
    large = replace(predictor.preprocessing, size=PICTURE_SIZE)
    heatmaps = predictor.require_heatmaps(np.stack([predictor.preprocessing.load(file) for file in shown["file"]]))
    lines = ceil(len(shown) / _COLUMNS)
    figure = Figure((2.2 * _COLUMNS, 2.4 * lines + 0.4), layout="constrained")
    figure.suptitle("Heatmaps (cyan) and masks (white), at even steps from the best to the worst")
    for place, ((_, row), heatmap) in enumerate(zip(shown.iterrows(), heatmaps, strict=True), 1):
        mask = large.load_mask(row["mask"], row["file"]) > 0.5
        axes = figure.add_subplot(lines, _COLUMNS, place)
        picture = overlay(large.load(row["file"]), heatmap)
        axes.imshow(outlined(picture, mask, (255, 255, 255)))
        axes.set_title(f"{row['inside']:.0%} inside", fontsize=10)
        axes.set_axis_off()
    return figure
