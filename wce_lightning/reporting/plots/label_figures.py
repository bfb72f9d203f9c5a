"""The precision-recall curve of each independent label."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from wce_lightning.data.labels.label_matrix import ABSENT, PRESENT
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.reporting.plots.figures import colour_of, styled

_MOST_PANELS = 36
_MOST_POINTS = 1000  # of a curve, which has one for each of up to a million frames


def label_figure(predictions: Predictions) -> Figure | None:
    """Return a panel for each independent label that some frames have and others lack, or None without any."""
    classes, marks = predictions.classes, predictions.marks
    drawn = [n for n in range(classes.independent) if (marks[:, n] == PRESENT).any() and (marks[:, n] == ABSENT).any()]
    drawn = drawn[:_MOST_PANELS]
    if not drawn:
        return None
    arrays = (marks, predictions.probabilities, predictions.decision.labels)
    return _precision_figure([classes[number] for number in drawn], *(array[:, drawn] for array in arrays))


@styled
def _precision_figure(names: Sequence[str], marks: np.ndarray, probabilities: np.ndarray, calls: np.ndarray) -> Figure:
    columns = min(6, max(4, ceil(len(names) / 2)))
    rows = ceil(len(names) / columns)
    figure = Figure(figsize=(9.5, 9.3 / columns * rows + 0.3))
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in grid[len(names) :]:
        axes.set_axis_off()
    for axes, name, mark, scores, call in zip(grid, names, marks.T, probabilities.T, calls.T, strict=False):
        true, scores, call = (one[mark >= 0] for one in (mark, scores, call))
        curve = pd.DataFrame(precision_recall_curve(true, scores, drop_intermediate=True)[:2]).T
        precision, recall = curve.iloc[np.unique(np.linspace(0, len(curve) - 1, _MOST_POINTS).astype(int))].T.to_numpy()
        axes.step(recall, precision, where="post", color=colour_of(0), lw=1.3, clip_on=False)
        axes.axhline(true.mean(), ls=":", color="grey", lw=1)
        if call.any():
            axes.plot(call[true == 1].mean(), true[call].mean(), "o", color=colour_of(1), ms=5, clip_on=False)
        axes.set(title=name, xlim=(0, 1), ylim=(0, 1.03), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    figure.supxlabel("Sensitivity", size=9)
    figure.supylabel("Precision", size=9)
    return figure
