"""Tables of text, and their spelling for the terminal, Markdown and LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wce_lightning.evaluation.frames.metrics import BY_CLASS
from wce_lightning.reporting.run.cautions import cautions
from wce_lightning.text import counted, latex, markdown, one_line

NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "kappa": "Cohen's kappa",
    "mcc": "MCC",
}
RATES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
}
UNDEFINED = "undefined"
Score = tuple[str, str, float | None, list[float] | None]  # title, key among the spreads, value, interval or []


@dataclass(frozen=True)
class Table:
    """The first column names the row; the others are aligned as numbers."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        lines = [list(map(one_line, line)) for line in (self.header, *self.rows)]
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
    rows = [(title, name, metrics[name], metrics["intervals"][name]) for name, title in NAMES.items()]
    rows.append(("Macro AUROC", "", metrics["macro_auroc"], []))
    frames, groups = counted(metrics["frames"], "frame"), counted(metrics["groups"], metrics["unit"])
    return _with_spreads(f"{frames} in {groups}, each given its most probable class.", "Score", rows, metrics)


def lesion_table(metrics: Mapping[str, Any]) -> Table | None:
    """None for a model that has no lesion class, or only such."""
    if not metrics["most_probable_class"]:
        return None
    point, intervals, unit = metrics["operating_point"], metrics["intervals"], metrics["unit"]
    rows = []
    if point:
        rows += [
            (title, f"lesion_{key}", point[key], intervals["operating_point"][key]) for key, title in RATES.items()
        ]
    rows.append(("Lesion AUROC", "lesion_auroc", metrics["lesion_auroc"], intervals["lesion_auroc"]))
    for part, how in (("by_patient", f"by {unit}"), ("most_probable_class", "of the most probable class")):
        for key in ("sensitivity", "specificity") if metrics[part] else ():
            rows.append((f"{RATES[key]} {how}", "", metrics[part][key], intervals[part][key]))
    rows.append(("Accuracy of the most probable class", "", metrics["lesion_or_normal"], intervals["lesion_or_normal"]))
    lesions = metrics["counts"]["roles"]["lesion"]["frames"]
    caption = (
        f"{counted(lesions, 'lesion frame')} against {counted(metrics['counts']['all']['frames'] - lesions, 'other')}."
    )
    return _with_spreads(f"{caption} {threshold_text(point)}", "Lesion or normal", rows, metrics)


def threshold_text(point: Mapping[str, Any] | None) -> str:
    if point is None:
        return "Without a threshold, the most probable class decides."
    aim, used = f"for sensitivity {point['target']:g}", point["thresholds"].values()
    if len(used) == 1:
        return f"A frame is flagged from a lesion score of {point['threshold']:.3g}, chosen on {point['source']} {aim}."
    return (
        f"Each fold's threshold on the lesion score was chosen on the other folds {aim}, and lies between "
        f"{min(used):.3g} and {max(used):.3g}. For new frames it is {point['threshold']:.3g}."
    )


def _with_spreads(caption: str, first: str, rows: Sequence[Score], metrics: Mapping[str, Any]) -> Table:
    spreads = {kind: metrics[f"over_{kind}"] for kind in ("folds", "seeds") if f"over_{kind}" in metrics}
    if "folds" in spreads:  # a fold's own sensitivity is at another threshold than the pooled one
        spreads["folds"] = {key: spreads["folds"][key] for key in (*NAMES, "lesion_auroc") if key in spreads["folds"]}
    value = f"Seed {metrics['seeds'][0]}" if "seeds" in spreads else "Pooled" if spreads else "Value"
    spreads = {kind: over for kind, over in spreads.items() if any(key in over for _, key, *_ in rows)}
    cells = [
        [title, number(score), "" if ends == [] else interval(ends)]
        + [spread(over[key]) if key in over else "" for over in spreads.values()]
        for title, key, score, ends in rows
    ]
    return Table(caption, [first, value, "95% interval", *(f"Over {kind}" for kind in spreads)], cells)


def titled(metrics: Mapping[str, Any], name: str) -> str:
    """A class's name, spelled out if it is a code."""
    title = metrics.get("titles", {}).get(name, name)
    return name if title == name else f"{name} ({title})"


def class_table(metrics: Mapping[str, Any]) -> Table:
    rows = []
    for name in metrics["classes"]:
        recall, *others = (number(metrics[kind][name]) for kind in BY_CLASS)
        ends = interval(metrics["intervals"]["recall"][name])
        rows.append([titled(metrics, name), f"{metrics['support'][name]:,}", recall, ends, *others])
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
    if "independent" in metrics:
        from wce_lightning.reporting.run.multilabel_tables import labels_summary_text

        return labels_summary_text(metrics)
    scores, lesions = score_table(metrics), lesion_table(metrics)
    parts = [f"{metrics['split']}: {scores.caption}", scores.text(), class_table(metrics).text()]
    if not metrics["frames"]:
        parts = [f"{metrics['split']}: no class is one of the model's."]
    parts += [lesions.caption, lesions.text()] if lesions else []
    return "\n\n".join([*parts, "\n".join([*cautions(metrics), metrics["verdict"]])])
