"""Plots of "lesion or not", and of how the scores differ between patients."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.metrics import precision_recall_curve, roc_curve

from wce_lightning.reporting.plots.figures import colour_of, legend_below, styled, unit_square
from wce_lightning.reporting.tables import interval

_MOST_LABELLED, _MOST_DRAWN = 45, 1000  # groups


@styled
def lesion_roc_figure(frames: pd.DataFrame, metrics: Mapping[str, Any]) -> Figure:
    """Draw the ROC curve of `Predictions.lesions`, with the operating point.

    Folds with thresholds of their own also get their own curves, since only those pass through their points.
    """
    figure, axes = unit_square("1 - specificity", "Sensitivity")
    point, ends = metrics["operating_point"], metrics["intervals"]["lesion_auroc"]
    area = f"AUROC {metrics['lesion_auroc']:.3f}" + (f" (95% CI {interval(ends)})" if ends else "")
    named = axes.plot(*roc_curve(frames["lesion"], frames["score"])[:2], color=colour_of(0), lw=1.5, label=area)
    if has_several_thresholds(point):
        style: dict[str, Any] = {"color": "grey", "lw": 0.6, "ms": 3.5, "zorder": 1}
        for _, fold in frames.groupby("fold"):
            lesion, flagged = fold["lesion"], fold["flagged"]
            if lesion.nunique() == 2:
                axes.plot(*roc_curve(lesion, fold["score"])[:2], **style)
                axes.plot(flagged[~lesion].mean(), flagged[lesion].mean(), "o", **style)
        named.append(Line2D([], [], marker="o", label="Each fold, at its own threshold", **style))
    named += _operating_point(axes, point, 1 - point["specificity"], point["sensitivity"])
    legend_below(figure, named)
    return figure


@styled
def lesion_precision_figure(frames: pd.DataFrame, metrics: Mapping[str, Any]) -> Figure:
    """Draw the precision-recall curve of the same."""
    figure, axes = unit_square("Sensitivity", "Positive predictive value", diagonal=False)
    precision, recall, _ = precision_recall_curve(frames["lesion"], frames["score"])
    point, area = metrics["operating_point"], f"Average precision {metrics['lesion_average_precision']:.3f}"
    axes.step(recall, precision, where="post", color=colour_of(0), lw=1.5, label=area)
    axes.axhline(frames["lesion"].mean(), ls=":", color="grey", lw=1, label="Share of lesion frames")
    if point["ppv"] is not None:
        _operating_point(axes, point, point["sensitivity"], point["ppv"])
    legend_below(figure, axes.lines)
    return figure


@styled
def groups_figure(groups: pd.DataFrame, unit: str, titles: Mapping[str, str]) -> Figure:
    """Draw the scores of each group, in the order of the rows. Of very many, an even sample is drawn."""
    groups = groups.iloc[:: ceil(len(groups) / _MOST_DRAWN)]
    figure = Figure(figsize=(9.5, 3.2))
    axes, places = figure.subplots(), np.arange(len(groups))
    sizes = 10 + 90 * groups["frames"] / groups["frames"].max()
    for index, (name, marker) in enumerate({"accuracy": "o", "sensitivity": "^", "specificity": "s"}.items()):
        if groups[name].notna().any():
            colour, title = colour_of(index), titles[name]
            axes.scatter(places, groups[name], sizes, color=colour, marker=marker, alpha=0.75, lw=0, label=title)
    axes.set(xlabel=f"{unit.title()}s, in the order of “{titles['accuracy']}”", ylim=(-0.04, 1.04), xticks=[])
    if len(groups) <= _MOST_LABELLED:
        axes.set_xticks(places, list(groups.index), size=7)
    if axes.collections:
        figure.legend(loc="outside upper right", ncols=3)
    return figure


def has_several_thresholds(point: Mapping[str, Any] | None) -> bool:
    """Tell whether an `operating_point` pools folds that flagged at different thresholds."""
    return point is not None and len(set(point["thresholds"].values())) > 1


def _operating_point(axes: Axes, point: Mapping[str, Any], x: float, y: float) -> list[Line2D]:
    label = "All folds, each at its own threshold" if has_several_thresholds(point) else "At the threshold"
    return axes.plot(x, y, "o", color=colour_of(3), label=label, clip_on=False)
