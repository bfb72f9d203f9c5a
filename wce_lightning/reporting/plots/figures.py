"""Plots. Class names are drawn as they are, never as mathematics."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import precision_recall_curve, roc_curve

from wce_lightning.evaluation.frames.reliability import reliability
from wce_lightning.reporting.pages import embedded
from wce_lightning.reporting.tables import number
from wce_lightning.storage.files import write_bytes

styled = mpl.rc_context(
    {
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.edgecolor": "none",
        "legend.fontsize": 8,
        "figure.constrained_layout.use": True,
    }
)
_SQUARE = (3.6, 3.4)  # inches: a journal's column
MOST_NAMED = 20  # classes, beyond which legends and cell counts are unreadable
_LEGEND_WIDTH, _LEGEND_ROW = 44, 0.18  # letters that fit across a square figure, and inches
_PALETTE = [mpl.colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]


def render(figure: Figure, kind: str = "png") -> bytes:
    """Return a figure as the bytes of a file in the format `kind`."""
    buffer = io.BytesIO()
    with mpl.rc_context({"pdf.fonttype": 42}):  # journals refuse the default Type 3 fonts
        figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()


def save(figure: Figure, path: Path) -> None:
    """Write a figure in the format that the path's extension names."""
    write_bytes(path, render(figure, path.suffix[1:]))


def plot(figure: Figure, folder: Path, pdf: str) -> dict[str, str]:
    """Save the figure as `pdf` below a page's `folder`, and return what the page needs to show and link it."""
    save(figure, folder / pdf)
    return {"image": embedded(render(figure, "svg"), "svg+xml"), "pdf": quote(pdf)}


@styled
def views_figure(images: np.ndarray, saliency: np.ndarray, labels: Sequence[str]) -> Figure:
    """Draw a row for each frame: its anchor, and then each stage's saliency map and zoom.

    `images` is `[B, 5, S, S, 3]` in [0, 1], and `saliency` is `[B, 4, 31, 31]`.
    """
    figure = Figure(figsize=(9.5, 1.05 * len(labels) + 0.3))
    grid = figure.subplots(len(labels), 9, squeeze=False)
    for row, views, maps, label in zip(grid, images.clip(0, 1), saliency, labels, strict=True):
        row[0].imshow(views[0])
        row[0].set_ylabel(label)
        for stage in range(4):
            row[1 + 2 * stage].imshow(maps[stage], cmap="magma", vmin=0)
            row[2 + 2 * stage].imshow(views[1 + stage])
    titles = ["Anchor", *(f"{kind} {stage}" for stage in range(1, 5) for kind in ("Saliency", "Zoom"))]
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=9)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    return figure


@styled
def confusion_figure(confusion: np.ndarray, classes: Sequence[str]) -> Figure:
    """Draw a confusion matrix with the true classes as rows, each cell shaded by its share of the row."""
    figure = Figure(figsize=_SQUARE)
    axes = figure.subplots()
    shares = confusion / confusion.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Predicted", ylabel="True")
    if len(classes) <= MOST_NAMED:
        axes.set_xticks(range(len(classes)), classes, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(classes)), classes)
        font_size = min(9, 56 / max(1, len(classes)))
        for (true, called), count in np.ndenumerate(confusion):
            colour = "white" if shares[true, called] > 0.55 else "black"
            axes.text(called, true, str(count), ha="center", va="center", color=colour, size=font_size)
    return figure


@styled
def roc_figure(labels: np.ndarray, probabilities: np.ndarray, areas: Mapping[str, float | None]) -> Figure:
    """Draw each class's ROC curve against all other classes. `areas` has the AUROC of every class, in their order."""
    figure, axes = unit_square("1 - specificity", "Sensitivity")
    for index, name in _named_curves(labels, areas).items():
        false_positive_rate, sensitivity, _ = roc_curve(labels == index, probabilities[:, index])
        axes.plot(false_positive_rate, sensitivity, color=colour_of(index), lw=1.3, label=name)
    legend_below(figure, axes.lines[1:], "AUROC")  # the first line is the diagonal
    return figure


@styled
def precision_figure(labels: np.ndarray, probabilities: np.ndarray, areas: Mapping[str, float | None]) -> Figure:
    """Draw each class's curve of precision against sensitivity. `areas` has the average precision of every class."""
    figure, axes = unit_square("Sensitivity", "Precision", diagonal=False)
    for index, name in _named_curves(labels, areas).items():
        precision, recall, _ = precision_recall_curve(labels == index, probabilities[:, index])
        axes.step(recall, precision, where="post", color=colour_of(index), lw=1.3, label=name)
    legend_below(figure, axes.lines, "Average precision")
    return figure


@styled
def calibration_figure(labels: np.ndarray, versions: Mapping[str, np.ndarray]) -> Figure:
    """Draw accuracy against confidence for each named version of the probabilities. A dot grows with its frames."""
    figure, axes = unit_square("Confidence", "Accuracy")
    for index, (name, probabilities) in enumerate(versions.items()):
        confidence, accuracy, counts = reliability(labels, probabilities)
        axes.plot(confidence, accuracy, color=colour_of(index), lw=1, label=name)
        axes.scatter(confidence, accuracy, 6 + 200 * counts / counts.sum(), color=colour_of(index), clip_on=False)
    legend_below(figure, axes.lines[1:])
    return figure


@styled
def curves_figure(curves: Sequence[pd.DataFrame]) -> Figure:
    """Draw the loss, the validation scores and the saliency entropy by epoch.

    `curves` holds one table for each fold, with the columns of `metrics.csv`.
    """
    names = list(curves[0])
    terms = [name for name in names if name.startswith("train/") and "saliency_entropy" not in name]
    panels = {
        "Training loss": [name for name in terms if name != "train/loss"],
        "Validation": [name for name in names if name.endswith(("accuracy", "average_precision"))],
        "Saliency entropy (uniform: 6.87)": [name for name in names if "saliency_entropy" in name],
    }
    panels = {title: columns for title, columns in panels.items() if columns}
    figure = Figure(figsize=(9.5, 3.2))
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, columns) in zip(row, panels.items(), strict=True):
        for index, column in enumerate(columns):
            name = column.partition("/")[2].replace("saliency_entropy", "stage").replace("_", " ")
            for fold, table in enumerate(curves):
                epochs, values = table[["epoch", column]].dropna().to_numpy().T
                label = name if fold == 0 else None  # the folds share one entry in the legend
                axes.plot(epochs, values, ".-", color=colour_of(index), lw=1, ms=3, label=label)
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, columnspacing=1)
    return figure


@styled
def maps_figure(maps: Mapping[str, tuple[np.ndarray, np.ndarray]], classes: Sequence[str]) -> Figure:
    """Draw scatter plots side by side. `maps` gives each title its points `[N, 2]` and their class names."""
    columns = min(3, len(maps))
    rows = math.ceil(len(maps) / columns)
    figure = Figure(figsize=(9.5, min(4.0, 8.2 / columns + 0.3) * rows))
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in grid[len(maps) :]:
        axes.set_axis_off()
    for axes, (title, (points, labels)) in zip(grid, maps.items(), strict=False):
        colours = [colour_of(index) for index in pd.Index(classes).get_indexer(labels)]
        dot_size = float(np.clip(6000 / max(1, len(points)), 4, 25))
        axes.scatter(*points.T, s=dot_size, c=colours, linewidths=0)
        axes.set(title=title, xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="lightgrey")
    if len(classes) <= MOST_NAMED:
        marks = [Line2D([], [], marker="o", ls="", color=colour_of(index)) for index in range(len(classes))]
        figure.legend(marks, classes, loc="outside right center")
    return figure


@styled
def shots_figure(shots: Mapping[str, Mapping]) -> Figure:
    """Draw few-shot accuracy against the number of shots. `shots` maps each number to its scores."""
    figure = Figure(figsize=(4.6, 3.4))
    axes = figure.subplots()
    counts = [int(count) for count in shots]
    rows = list(shots.values())
    axes.plot(counts, [row["accuracy"] for row in rows], "o-", label="Accuracy, with 95% interval")
    lows, highs = np.transpose([row["interval"] for row in rows])
    axes.fill_between(counts, lows, highs, alpha=0.25)
    if rows[0]["unseen_recall"] is not None:
        axes.plot(counts, [row["unseen_recall"] for row in rows], "s--", label="Recall of unseen classes")
    axes.set(xlabel="Support frames for each class", xticks=counts, ylim=(0, 1.02))
    axes.legend()
    return figure


def unit_square(x: str, y: str, diagonal: bool = True) -> tuple[Figure, Axes]:
    """Return a square figure and its axes, which run from 0 to 1 and have the labels `x` and `y`."""
    figure = Figure(figsize=_SQUARE)
    axes = figure.subplots()
    if diagonal:
        axes.plot([0, 1], [0, 1], ":", color="grey", lw=1)
    axes.set(xlabel=x, ylabel=y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    return figure, axes


def legend_below(figure: Figure, lines: Sequence[Line2D], title: str | None = None) -> None:
    """Name some lines by their labels, in a legend that covers no curve. The figure grows to hold it."""
    if not 0 < len(lines) <= MOST_NAMED:
        return
    names = [textwrap.fill(str(line.get_label()), _LEGEND_WIDTH) for line in lines]
    columns = 2 if 2 * max(map(len, names)) <= _LEGEND_WIDTH else 1
    rows = math.ceil(sum(name.count("\n") + 1 for name in names) / columns) + bool(title)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW * rows)
    figure.legend(lines, names, loc="outside lower center", ncols=columns, title=title, title_fontsize=8)


def colour_of(index: int) -> tuple[float, float, float, float]:
    """Return the RGBA colour of the class or curve with this number. The colours repeat after 20."""
    return _PALETTE[index % len(_PALETTE)]


def _named_curves(labels: np.ndarray, areas: Mapping[str, float | None]) -> dict[int, str]:
    """Return by number the classes that have both positive and negative frames, each named with its area."""
    return {
        index: f"{name}: {number(area)}"
        for index, (name, area) in enumerate(areas.items())
        if 0 < (labels == index).sum() < len(labels)
    }
