"""Plots of "lesion or not", and of how the scores differ between patients."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from wce_lightning.reporting.plots.figures import colour_of, styled, unit_square

_MOST_LABELLED, _MOST_DRAWN = 45, 1000  # groups


@styled
def lesion_roc_figure(frames: pd.DataFrame, point: Mapping[str, Any] | None) -> Figure:
    """Draw the ROC curve of `Predictions.lesions`, with the operating point."""
    figure, axes = unit_square("1 - specificity", "Sensitivity")
    axes.plot(*roc_curve(frames["lesion"], frames["score"])[:2], color=colour_of(0), lw=1.5)
    if point:
        axes.plot(1 - point["specificity"], point["sensitivity"], "o", color=colour_of(3), label="At the threshold")
        axes.legend(loc="lower right")
    return figure


@styled
def lesion_precision_figure(frames: pd.DataFrame, point: Mapping[str, Any] | None) -> Figure:
    """Draw the precision-recall curve of the same."""
    figure, axes = unit_square("Sensitivity", "Positive predictive value", diagonal=False)
    precision, recall, _ = precision_recall_curve(frames["lesion"], frames["score"])
    axes.step(recall, precision, where="post", color=colour_of(0), lw=1.5)
    axes.axhline(frames["lesion"].mean(), ls=":", color="grey", lw=1, label="Share of lesion frames")
    if point and point["ppv"] is not None:
        axes.plot(point["sensitivity"], point["ppv"], "o", color=colour_of(3), label="At the threshold")
    axes.legend(loc="lower left")
    return figure


@styled
def groups_figure(groups: pd.DataFrame, unit: str) -> Figure:
    """Draw the scores of each group, in the order of the rows. Of very many, an even sample is drawn."""
    groups = groups.iloc[:: ceil(len(groups) / _MOST_DRAWN)]
    figure = Figure(figsize=(9.5, 3.2))
    axes, places = figure.subplots(), np.arange(len(groups))
    sizes = 10 + 90 * groups["frames"] / groups["frames"].max()
    for index, (name, marker) in enumerate({"accuracy": "o", "sensitivity": "^", "specificity": "s"}.items()):
        if groups[name].notna().any():
            axes.scatter(
                places, groups[name], sizes, color=colour_of(index), marker=marker, alpha=0.75, lw=0, label=name.title()
            )
    axes.set(xlabel=f"{unit.title()}s, from the lowest accuracy", ylim=(-0.04, 1.04), xticks=[])
    if len(groups) <= _MOST_LABELLED:
        axes.set_xticks(places, list(groups.index), size=7)
    if axes.collections:
        figure.legend(loc="outside upper right", ncols=3)
    return figure
