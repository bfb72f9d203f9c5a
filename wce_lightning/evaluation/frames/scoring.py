"""The one scorer. It serves a test, a cross-validation, its seeds and an ensemble, for both kinds of label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from wce_lightning.calibration import DEFAULT_THRESHOLD
from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import PRESENT, UNKNOWN
from wce_lightning.evaluation.frames.by_source import source_scores
from wce_lightning.evaluation.frames.detection import detection_scores
from wce_lightning.evaluation.frames.label_intervals import label_intervals
from wce_lightning.evaluation.frames.metrics import BY_CLASS, computed, defined, metric_collection, summary_scores
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.evaluation.frames.reliability import calibration_error
from wce_lightning.evaluation.frames.similarity import centred_logits, class_similarity
from wce_lightning.evaluation.intervals import score_intervals, share_interval
from wce_lightning.vocabulary import CLASS_ROLES

Values = dict[str, Any]


def score(predictions: Predictions) -> Values:
    """Return every score of these predictions, under the keys of `metrics.json`."""
    by_class, class_intervals = _class_scores(predictions)
    detection, detection_intervals = detection_scores(predictions)
    classes, lesions = predictions.classes, predictions.lesions
    flagged = _by_label(predictions, lesions).groupby("label")["flagged"].mean() if classes.tells_lesions else None
    return {
        **by_class,
        **detection,
        "intervals": class_intervals | detection_intervals,
        "thresholds": {
            fold: {name: one.label_thresholds.get(name, DEFAULT_THRESHOLD) for name in classes[: classes.independent]}
            for fold, one in predictions.deciders.items()
        },
        "unit": predictions.unit,
        "counts": count_frames(predictions, predictions.frames),
        "flagged": {} if flagged is None else flagged.to_dict(),
        "by_group": _by_group(predictions),
        "by_source": source_scores(predictions),
    }


def headline(metrics: Mapping[str, Any]) -> dict[str, float | None]:
    """Return the scores that folds, seeds and runs are compared by."""
    point, by_recording = metrics["operating_point"] or {}, metrics["by_recording"] or {}
    return {
        **{name: metrics[name] for name in summary_scores(Classes.from_record(metrics))},
        "lesion_auroc": metrics["lesion_auroc"],
        "lesion_sensitivity": point.get("sensitivity"),
        "lesion_specificity": point.get("specificity"),
        "lesion_auroc_by_recording": by_recording.get("lesion_auroc"),
        "lesion_sensitivity_by_recording": by_recording.get("sensitivity"),
        "lesion_specificity_by_recording": by_recording.get("specificity"),
    }


def count_frames(predictions: Predictions, frames: pd.DataFrame) -> Values:
    """Count the frames and the groups of a table with `label` and `group`: in all, by class and by role."""
    roles = predictions.roles
    listed = _by_label(predictions, frames)
    by_role = listed.assign(label=listed["label"].map(roles)).drop_duplicates(["row", "label"])
    return {
        "all": {"frames": len(frames), "groups": int(frames["group"].nunique())},
        "classes": count_by(listed, "label", list(roles)),
        "roles": count_by(by_role, "label", [role for role in CLASS_ROLES if role in roles.values()]),
    }


def count_by(frames: pd.DataFrame, column: str, names: Sequence[str]) -> dict[str, dict[str, int]]:
    """Count the frames and the groups that have each of `names` in a column."""
    counts = frames.groupby(column)["group"].agg(frames="size", groups="nunique").reindex(names, fill_value=0)
    return {name: {"frames": int(row.frames), "groups": int(row.groups)} for name, row in counts.iterrows()}


def _by_label(predictions: Predictions, frames: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each label of each frame. `row` tells the frames apart."""
    lists = {text: predictions.labels_in(text) for text in frames["label"].unique()}
    return frames.assign(row=np.arange(len(frames)), label=frames["label"].map(lists)).explode("label")


def _class_scores(predictions: Predictions) -> tuple[Values, Values]:
    classes, rows = predictions.classes, predictions.matched
    probabilities, marks = predictions.probabilities[rows], predictions.marks[rows]
    calls = predictions.decision.labels[rows]
    groups = pd.factorize(predictions.frames["group"][rows], sort=True)[0]
    present = marks == PRESENT

    scores = computed(metric_collection(classes, BY_CLASS), classes, probabilities, calls, marks)
    scores |= {
        "frames": len(marks),
        "groups": len(set(groups)),
        "support": dict(zip(classes, present.sum(0).tolist(), strict=True)),
        "unknown": dict(zip(classes, (marks == UNKNOWN).sum(0).tolist(), strict=True)),
        "confusion": _confusion(classes, present, calls),
        "calibration": {
            "error": None,
            "error_with_temperature": None,
            "temperatures": {fold: one.temperature for fold, one in predictions.deciders.items()},
        },
        "similarity": {"within": None, "between": None},
    }
    if classes.several_labels:
        recalls = {
            name: share_interval(calls[has, n], groups[has])
            for n, (name, has) in enumerate(zip(classes, present.T, strict=True))
        }
        return scores, label_intervals(classes, marks, probabilities, calls, groups, scores) | {"recall": recalls}

    labels = marks.argmax(1)
    intervals = score_intervals(labels, calls.argmax(1), groups, classes.names)
    if len(labels):
        scores["calibration"]["error"] = calibration_error(labels, probabilities)
        scores["calibration"]["error_with_temperature"] = calibration_error(
            labels, predictions.with_temperatures()[rows]
        )
        scores["similarity"] = class_similarity(centred_logits(probabilities), labels)
    if len(set(labels)) == 1:  # frames of one class cannot show that the model tells classes apart
        undefined = [name for name in summary_scores(classes) if name != "accuracy"]
        scores |= dict.fromkeys(undefined) | {kind: dict.fromkeys(classes) for kind in ("precision", "f1")}
        intervals |= dict.fromkeys(intervals.keys() & undefined)
    return scores, intervals


def _confusion(classes: Classes, present: np.ndarray, calls: np.ndarray) -> list[list[int]]:
    """Count true against decided, over the classes of which a frame has one: all of them, or the sections."""
    first = classes.independent
    count = len(classes) - first
    known = present[:, first:].any(1)
    if not known.any():
        return np.zeros((count, count), int).tolist()
    true, decided = (marks[known, first:].argmax(1) for marks in (present, calls))
    return list(confusion_matrix(true, decided, labels=range(count)).tolist())


def _by_group(predictions: Predictions) -> dict[str, Values]:
    """Return each group's counts and shares. NaN stands for a frame that a share does not cover."""
    frames = predictions.frames[["group"]].assign(accuracy=np.where(predictions.matched, predictions.right, np.nan))
    lesions = predictions.lesions
    flagged = lesions["flagged"].astype(float) if predictions.classes.tells_lesions else lesions["score"] * np.nan
    frames["sensitivity"] = flagged.where(lesions["lesion"])
    frames["specificity"] = 1 - flagged.mask(lesions["lesion"])
    is_lesion = lesions["lesion"].reindex(frames.index, fill_value=False)
    counts = is_lesion.groupby(frames["group"]).agg(frames="size", lesions="sum").to_dict("index")
    return {
        group: counts[group] | {name: defined(value) for name, value in shares.items()}
        for group, shares in frames.groupby("group").mean().to_dict("index").items()
    }
