"""The score tables of a model with several labels a frame."""

from collections.abc import Mapping
from typing import Any

from wce_lightning.errors import first_few
from wce_lightning.evaluation.intervals import FEW_GROUPS
from wce_lightning.reporting.tables import Table, interval, number, spread
from wce_lightning.text import counted

NAMES = {
    "mean_average_precision": "Mean average precision",
    "macro_auroc": "Macro AUROC",
    "macro_f1": "Macro F1",
    "section_accuracy": "Section accuracy",
}


def headline_table(metrics: Mapping[str, Any]) -> Table:
    intervals, kinds = metrics["intervals"], [kind for kind in ("folds", "seeds") if f"over_{kind}" in metrics]
    rows = [
        [title, number(metrics[name]), interval(intervals[name]) if name in intervals else ""]
        + [spread(metrics[f"over_{kind}"][name]) for kind in kinds]
        for name, title in NAMES.items()
        if name != "section_accuracy" or metrics["independent"] < len(metrics["classes"])
    ]
    caption = (
        f"{counted(metrics['frames'], 'frame')} in {counted(metrics['groups'], metrics['unit'])}. "
        "Means are over the labels that these frames have, without the sections."
    )
    value = f"Seed {metrics['seeds'][0]}" if "seeds" in kinds else "Pooled" if kinds else "Value"
    return Table(caption, ["Score", value, "95% interval", *(f"Over {kind}" for kind in kinds)], rows)


def label_table(metrics: Mapping[str, Any]) -> Table:
    rows = [
        [
            name,
            *(f"{metrics[kind][name]:,}" for kind in ("support", "unknown")),
            number(metrics["average_precision"][name]),
            interval(metrics["intervals"]["average_precision"][name]),
            number(metrics["auroc"][name]),
            _threshold(sorted(fold[name] for fold in metrics["thresholds"].values() if name in fold)),
            *(number(metrics[kind][name]) for kind in ("recall", "precision", "f1")),
        ]
        for name in metrics["classes"]
    ]
    header = [
        "Label",
        "Frames",
        "Unknown",
        "AP",
        "95% interval",
        "AUROC",
        "Threshold",
        "Sensitivity",
        "Precision",
        "F1",
    ]
    caption = "Each label on the frames for which it is known. AP is average precision. Thresholds are from validation."
    return Table(caption, header, rows)


def labels_summary_text(metrics: Mapping[str, Any]) -> str:
    scores = headline_table(metrics)
    parts = [f"{metrics['split']}: {scores.caption}", scores.text(), label_table(metrics).text()]
    return "\n\n".join([*parts, "\n".join([*label_cautions(metrics), metrics["verdict"]])])


def label_cautions(metrics: Mapping[str, Any]) -> list[str]:
    lines = list(metrics.get("notes", ()))
    if unmatched := [f"{name} ({counted(count, 'frame')})" for name, count in metrics["unmatched"].items()]:
        lines.append(f"Not scored, since the model has no such label: {first_few(unmatched, 20)}.")
    if absent := [name for name, count in metrics["support"].items() if not count]:
        lines.append(f"No frame has {first_few(absent, 30)}, so these are in no mean.")
    if metrics["groups"] < FEW_GROUPS:
        lines.append(f"These scores rest on only {counted(metrics['groups'], metrics['unit'])}.")
    return lines


def _threshold(by_fold: list[float]) -> str:
    """A section has none: a frame takes its likeliest."""
    if not by_fold:
        return ""
    return number(by_fold[0], ".2f") if by_fold[0] == by_fold[-1] else interval([by_fold[0], by_fold[-1]], ".2f")
