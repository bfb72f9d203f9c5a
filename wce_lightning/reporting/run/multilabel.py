"""What the report of a model with several labels a frame shows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, precision_recall_curve

from wce_lightning.evaluation.frames.multilabel_summary import label_arrays
from wce_lightning.reporting.plots.figures import colour_of, confusion_figure, styled
from wce_lightning.reporting.run.results import Results

_MOST_PANELS = 36
_MOST_POINTS = 1000  # of a curve, which has one for each of up to a million frames


def label_figures(results: Results) -> dict[str, Figure]:
    metrics = results.metrics
    classes, count = metrics["classes"], metrics["independent"]
    marks, probabilities, calls = label_arrays(results.predictions, classes, metrics["thresholds"])
    plots = {}
    if drawn := [index for index in range(count) if metrics["average_precision"][classes[index]] is not None]:
        drawn = drawn[:_MOST_PANELS]
        names = [classes[index] for index in drawn]
        plots["labels"] = _precision_figure(marks[:, drawn], probabilities[:, drawn], calls[:, drawn], names)
    if (located := (marks[:, count:] == 1).any(1)).any():
        true, said = (one[located, count:].argmax(1) for one in (marks, calls))
        confusion = confusion_matrix(true, said, labels=range(len(classes) - count))
        plots["sections"] = confusion_figure(confusion, classes[count:])
    return plots


@styled
def _precision_figure(marks: np.ndarray, probabilities: np.ndarray, calls: np.ndarray, names: Sequence[str]) -> Figure:
    columns = min(6, max(4, -(-len(names) // 2)))
    rows = -(-len(names) // columns)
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
