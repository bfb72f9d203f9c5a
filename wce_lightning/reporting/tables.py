"""Tables of text, and their spelling for the terminal, Markdown and LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wce_lightning.evaluation.metrics import BY_CLASS
from wce_lightning.text import counted, latex, markdown

NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "kappa": "Cohen's kappa",
    "mcc": "MCC",
}
UNDEFINED = "undefined"


@dataclass(frozen=True)
class Table:
    """The first column names the row; the others are aligned as numbers."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        lines = [self.header, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([line[0].ljust(first), *map(str.rjust, line[1:], widths)]).rstrip() for line in lines
        )

    def markdown(self) -> str:
        header, *rows = ("| " + " | ".join(map(markdown, line)) + " |" for line in (self.header, *self.rows))
        return "\n".join([markdown(self.caption), "", header, "|---" + "|--:" * (len(self.header) - 1) + "|", *rows])

    def latex(self) -> str:
        """A `table` that needs no package. A wide one reaches into both margins alike."""
        header, *rows = (" & ".join(map(latex, line)) + r" \\" for line in (self.header, *self.rows))
        return "\n".join(
            [
                r"\begin{table}\centering\scriptsize\setlength{\tabcolsep}{3pt}",
                rf"\caption{{{latex(self.caption)}}}\smallskip",
                rf"\makebox[\linewidth]{{\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
                *(r"\hline", header, r"\hline", *rows, r"\hline"),
                r"\end{tabular}}",
                r"\end{table}",
            ]
        )


def number(value: float | None, spec: str = ".3f") -> str:
    return UNDEFINED if value is None else format(value, spec)


def interval(ends: Sequence[float] | None, spec: str = ".3f") -> str:
    return UNDEFINED if ends is None else f"{ends[0]:{spec}} to {ends[1]:{spec}}"


def spread(over_folds: Mapping[str, Any]) -> str:
    mean, deviation = over_folds["mean"], over_folds["deviation"]
    return number(mean) if deviation is None else f"{mean:.3f} ± {deviation:.3f}"


def score_table(metrics: Mapping[str, Any]) -> Table:
    folds = metrics.get("over_folds")
    rows = [
        [title, number(metrics[name]), interval(metrics["intervals"][name]), *([spread(folds[name])] if folds else [])]
        for name, title in NAMES.items()
    ]
    for name, title in (("macro_auroc", "Macro AUROC"), ("lesion_or_normal", "Lesion or normal")):
        if name == "macro_auroc" or metrics[name] is not None:
            rows.append([title, number(metrics[name]), "", *([""] if folds else [])])
    frames, groups = counted(metrics["frames"], "frame"), counted(metrics["groups"], "group")
    caption = f"{frames} in {groups}. Intervals are from a bootstrap over the groups."
    return Table(
        caption, ["Score", "Pooled" if folds else "Value", "95% interval", *(["Over folds"] if folds else [])], rows
    )


def class_table(metrics: Mapping[str, Any]) -> Table:
    rows = []
    for name in metrics["classes"]:
        recall, *others = (number(metrics[kind][name]) for kind in BY_CLASS)
        rows.append(
            [name, f"{metrics['support'][name]:,}", recall, interval(metrics["intervals"]["recall"][name]), *others]
        )
    header = ["Class", "Frames", "Sensitivity", "95% interval", "Specificity", "Precision", "F1", "AUROC"]
    return Table("Each class against all others. Sensitivity is recall.", header, rows)


def shot_table(runs: Mapping[str, Mapping[str, Any]]) -> Table:
    """The Lesion2Vec paper's Table 2, from each run's `fewshot.json`."""
    counts = sorted({int(count) for run in runs.values() for count in run["shots"]})
    titles = {
        "accuracy": "accuracy",
        "precision": "precision",
        "recall": "recall",
        "f1": "F1",
        "unseen_recall": "unseen recall",
    }
    rows = []
    for name, run in runs.items():
        for key, title in titles.items():
            if key != "unseen_recall" or run["unseen"]:
                cells = [_shot_cell(run["shots"].get(str(count)), key) for count in counts]
                rows.append([f"{name}: {title}" if name else title[0].upper() + title[1:], *cells])
    caption = "Few-shot recognition. The 95% interval is over episodes on these frames, not over patients."
    return Table(caption, ["Shots", *map(str, counts)], rows)


def _shot_cell(scores: Mapping[str, Any] | None, key: str) -> str:
    if scores is None:
        return ""
    low, high = scores["interval"]
    return number(scores[key]) + (f" ± {(high - low) / 2:.3f}" if key == "accuracy" else "")


def summary_text(metrics: Mapping[str, Any]) -> str:
    scores = score_table(metrics)
    return "\n\n".join(
        [f"{metrics['split']}: {scores.caption}", scores.text(), class_table(metrics).text(), metrics["verdict"]]
    )


def saliency_table(result: Mapping[str, Any]) -> Table:
    names = {"uniform": "Uniform", "mean_mask": "Mean training mask"}
    return Table(
        f"Mean share of saliency inside the mask, and median gain in the lesion's area, over "
        f"{counted(result['frames'], 'frame')} from {counted(result['groups'], 'group')}.",
        ["Map", "Inside", "Enlargement"],
        [
            [
                names.get(name, name.replace("stage_", "Stage ")),
                number(row["inside"]),
                number(row["enlargement"], ".2f"),
            ]
            for name, row in result["maps"].items()
        ],
    )
