"""The tables of a run's scores, for the terminal and for the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wce_lightning.classes import Classes
from wce_lightning.evaluation.calibrating import VALIDATION
from wce_lightning.evaluation.few_shot import PROTOCOLS
from wce_lightning.evaluation.frames.metrics import summary_scores
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.reporting.run.cautions import cautions
from wce_lightning.reporting.tables import Table, interval, number, spread
from wce_lightning.text import counted

RATES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
}
LESION_SCORES = ("lesion_auroc", "sensitivity", "specificity")
LESION_HEADER = ("AUROC", "95% interval", "Sensitivity", "95% interval", "Specificity", "95% interval")
_BY_RECORDING = {"sensitivity": "Sensitivity", "specificity": "Specificity", "lesion_auroc": "Lesion AUROC"}


@dataclass(frozen=True)
class _Row:
    title: str
    value: float | None
    interval: str  # empty for a score that has none
    key: str = ""  # of its spread over folds and seeds


def summary_text(scores: Scores) -> str:
    """Return what a command prints of some scores."""
    if scores.metrics["frames"]:
        summary = score_table(scores)
        parts = [
            f"{scores.split}: {summary.caption}",
            summary.text(),
            *(table.text() for table in class_tables(scores)),
        ]
    else:
        parts = [f"{scores.split}: no class is one of the model's."]
    if lesions := lesion_table(scores):
        parts += [lesions.caption, lesions.text()]
    if sources := source_table(scores):
        parts += [sources.caption, sources.text()]
    return "\n\n".join([*parts, "\n".join([*cautions(scores), scores.provenance.verdict])])


def score_table(scores: Scores) -> Table:
    """Return the scores that sum up all classes."""
    metrics, classes = scores.metrics, scores.classes
    intervals = metrics["intervals"]
    rows = [
        _Row(score.title, metrics[key], interval(intervals[key]) if key in intervals else "", key)
        for key, score in summary_scores(classes).items()
        if key != "section_accuracy" or classes.independent < len(classes)
    ]
    caption = f"{counted(metrics['frames'], 'frame')} in {counted(metrics['groups'], metrics['unit'])}"
    if classes.several_labels:
        caption += ". Means are over the labels that these frames have, without the sections."
    else:
        caption += ", each given its most probable class."
        if unmatched := len(scores.predictions) - metrics["frames"]:
            caption += f" That leaves out {counted(unmatched, 'test frame')} of classes that the model lacks."
    return _with_spreads(caption, "Score", rows, scores)


def lesion_table(scores: Scores) -> Table | None:
    """Return the scores of "lesion or normal", or None for a model that cannot tell the two apart."""
    metrics = scores.metrics
    point, intervals = metrics["operating_point"], metrics["intervals"]
    if point is None:
        return None
    rows = [
        _Row(title, point[key], interval(intervals["operating_point"][key]), f"lesion_{key}")
        for key, title in RATES.items()
    ]
    rows.append(_Row("Lesion AUROC", metrics["lesion_auroc"], interval(intervals["lesion_auroc"]), "lesion_auroc"))
    rows += _recording_rows(metrics)
    called = "at each label's threshold" if scores.classes.several_labels else "by the most probable class"
    for key in ("sensitivity", "specificity"):
        ends = interval(intervals["most_probable_class"][key])
        rows.append(_Row(f"{RATES[key]}, {called}", metrics["most_probable_class"][key], ends))
    ends = interval(intervals["lesion_or_normal"])
    rows.append(_Row(f"Right on lesion or normal, {called}", metrics["lesion_or_normal"], ends))
    cells = point["frames"]
    lesions, others = cells["found"] + cells["missed"], cells["false"] + cells["cleared"]
    caption = f"{counted(lesions, 'lesion frame')} against {counted(others, 'other')}."
    if unjudged := len(scores.predictions) - lesions - others:
        caption += f" Of {counted(unjudged, 'more frame')}, it is not known whether they show a lesion."
    caption += f" {threshold_text(point)}"
    if metrics["by_recording"]:
        caption += f" {by_recording_text(metrics['unit'])}"
    return _with_spreads(caption, "Lesion or normal", rows, scores)


def source_table(scores: Scores) -> Table | None:
    """Return a row for each source, and a second by video or by patient where those are known. None for one source."""
    sources = scores.metrics["by_source"]
    if not sources:
        return None
    caption = "The test frames of each source."
    if scores.predictions.holds_sources_out:
        caption = "Each source, scored by the model that never saw it."
    if not scores.classes.tells_lesions:
        rows = [[name, f"{one['frames']:,}", number(one["accuracy"])] for name, one in sources.items()]
        return Table(caption, ["Source", "Frames", "Accuracy"], rows)

    def cells(values: Mapping[str, Any], intervals: Mapping[str, Any]) -> list[str]:
        return [cell for key in LESION_SCORES for cell in (number(values[key]), interval(intervals[key]))]

    rows = []
    for name, one in sources.items():
        rows.append([name, f"{one['frames']:,}", *cells(one, one["intervals"])])
        if one["by_recording"]:
            by_recording = cells(one["by_recording"], one["intervals"]["by_recording"])
            rows.append([f"{name}, by {one['unit']}", counted(one["groups"], one["unit"]), *by_recording])
    return Table(f"{caption} The scores are those of lesion or normal.", ["Source", "Frames", *LESION_HEADER], rows)


def by_recording_text(unit: str) -> str:
    """Say what a score by video or by patient is."""
    return f"By {unit}, each {unit}'s normal frames, and each of its lesion classes, weigh the same."


def _recording_rows(metrics: Mapping[str, Any]) -> list[_Row]:
    """Return the scores that need to know each frame's patient or video."""
    if not metrics["by_recording"]:
        return []
    unit, intervals = metrics["unit"], metrics["intervals"]
    rows = []
    for key, title in _BY_RECORDING.items():
        spread_key = f"lesion_{key.removeprefix('lesion_')}_by_recording"
        ends = interval(intervals["by_recording"][key])
        rows.append(_Row(f"{title} by {unit}", metrics["by_recording"][key], ends, spread_key))
    for key, outcome in (("sensitivity", "with a lesion, found"), ("specificity", "without one, cleared")):
        ends = interval(intervals["by_patient"][key])
        rows.append(_Row(f"{unit.title()}s {outcome}", metrics["by_patient"][key], ends))
    return rows


def threshold_text(point: Mapping[str, Any] | None) -> str:
    """Say which frames are flagged, given the `operating_point` of some scores."""
    if point is None:
        return ""
    flagged = f"A frame is flagged from a lesion score of {point['threshold']:.3g}"
    if adapted := point.get("adapted"):
        return f"{flagged}, set for specificity {adapted['specificity']:g} on {adapted['studies']} other studies."
    if point["target"] is None:
        return f"{flagged}."
    aim, used = f"for sensitivity {point['target']:g}", point["thresholds"].values()
    if len(used) == 1:
        return f"{flagged}, chosen on {point['source']} {aim}."
    chosen_on = "its own validation frames" if point["source"] == VALIDATION else "the other folds"
    return (
        f"Each fold's threshold on the lesion score was chosen on {chosen_on} {aim}, and lies between "
        f"{min(used):.3g} and {max(used):.3g}. For new frames it is {point['threshold']:.3g}."
    )


def class_tables(scores: Scores) -> list[Table]:
    """Return the scores of each class. Several labels a frame have a second table, with their thresholds."""
    metrics, classes = scores.metrics, scores.classes
    rows = [
        [
            titled(classes, name),
            f"{metrics['support'][name]:,}",
            number(metrics["recall"][name]),
            interval(metrics["intervals"]["recall"][name]),
            *(number(metrics[kind][name]) for kind in ("specificity", "precision", "f1", "auroc")),
        ]
        for name in classes
    ]
    header = ["Frames", "Sensitivity", "95% interval", "Specificity", "Precision", "F1", "AUROC"]
    if not classes.several_labels:
        return [Table("Each class against all others. Sensitivity is recall.", ["Class", *header], rows)]
    caption = "Each label at its threshold, on the frames for which it is known. Sensitivity is recall."
    return [Table(caption, ["Label", *header], rows), _threshold_table(scores)]


def _threshold_table(scores: Scores) -> Table:
    metrics = scores.metrics
    rows = [
        [
            titled(scores.classes, name),
            number(metrics["average_precision"][name]),
            interval(metrics["intervals"]["average_precision"][name]),
            _range(sorted(fold[name] for fold in metrics["thresholds"].values() if name in fold)),
            f"{metrics['unknown'][name]:,}",
        ]
        for name in scores.classes
    ]
    header = ["Label", "Average precision", "95% interval", "Threshold", "Unknown frames"]
    return Table("Average precision needs no threshold. Each fold has thresholds of its own.", header, rows)


def titled(classes: Classes, name: str) -> str:
    """Return a class's name, spelled out if it is a code."""
    title = classes.titles.get(name, name)
    return name if title == name else f"{name} ({title})"


def shot_table(runs: Mapping[str, Mapping[str, Any]]) -> Table:
    """Return the Lesion2Vec paper's Table 2, from each run's `fewshot.json`."""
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
    for protocol, in_words in PROTOCOLS.items():
        if names := [name for name, run in runs.items() if run.get("protocol", "test-groups") == protocol]:
            caption += f" {in_words}" if len(names) == len(runs) else f" {', '.join(names)}: {in_words}"
    return Table(caption, ["Shots", *map(str, counts)], rows)


def _shot_cell(scores: Mapping[str, Any] | None, key: str) -> str:
    if scores is None:
        return ""
    low, high = scores["interval"]
    return number(scores[key]) + (f" ± {(high - low) / 2:.3f}" if key == "accuracy" else "")


def _range(thresholds: Sequence[float]) -> str:
    """A section has no threshold: a frame takes its likeliest."""
    if not thresholds:
        return ""
    lowest, highest = thresholds[0], thresholds[-1]
    return number(lowest, ".2f") if lowest == highest else interval([lowest, highest], ".2f")


def _with_spreads(caption: str, first_header: str, rows: Sequence[_Row], scores: Scores) -> Table:
    spreads, value = {}, "Value"
    if scores.folds and len(scores.folds.finished) > 1:
        value = "Pooled"
        # A fold's own sensitivity is at another threshold than the pooled one.
        at_threshold = ("lesion_sensitivity", "lesion_specificity")
        over_folds = scores.folds.spread.items()
        spreads["Over folds"] = {key: one for key, one in over_folds if not key.startswith(at_threshold)}
    if scores.seeds:
        value = f"Seed {scores.seeds.finished[0]}"
        spreads["Over seeds"] = dict(scores.seeds.spread)
    spreads = {title: over for title, over in spreads.items() if any(row.key in over for row in rows)}
    cells = [
        [row.title, number(row.value), row.interval]
        + [spread(over[row.key]) if row.key in over else "" for over in spreads.values()]
        for row in rows
    ]
    return Table(caption, [first_header, value, "95% interval", *spreads], cells)
