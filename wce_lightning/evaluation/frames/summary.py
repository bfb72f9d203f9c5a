"""From the table of predictions to the content of `metrics.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.classes import CLASS_ROLES, Classes
from wce_lightning.evaluation.frames.detection import (
    detection_scores,
    flagged,
    lesion_table,
    out_of_fold,
    patient_scores,
)
from wce_lightning.evaluation.frames.metrics import (
    BY_CLASS,
    HEADLINE,
    average_precision,
    classification_scores,
    defined,
)
from wce_lightning.evaluation.frames.multilabel import LABEL_HEADLINE
from wce_lightning.evaluation.frames.reliability import calibration_error, log_probabilities, with_temperature
from wce_lightning.evaluation.intervals import score_intervals
from wce_lightning.operating_point import TARGET, Operating

PREDICTIONS, UNMATCHED, METRICS = "predictions.csv", "unmatched.csv", "metrics.json"
SPREAD = (*HEADLINE, "lesion_auroc", "lesion_sensitivity", "lesion_specificity")
_DETECTION = ("operating_point", "lesion_auroc", "lesion_or_normal", "most_probable_class", "by_patient")


def read_predictions(file: Path) -> pd.DataFrame:
    numbers = {"p": float, "true": np.int8}  # by the start of a column's name
    kinds = {name: numbers.get(name.partition("_")[0], str) for name in pd.read_csv(file, nrows=0)}
    return pd.read_csv(file, dtype=kinds, keep_default_na=False, float_precision="round_trip")


def as_arrays(predictions: pd.DataFrame, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """True and predicted class numbers, and the probabilities."""
    labels, predicted = (pd.Index(classes).get_indexer(predictions[name]) for name in ("label", "predicted"))
    return labels, predicted, predictions[[f"p_{name}" for name in classes]].to_numpy(float)


def summarise(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    temperatures: Mapping[str, float],
    roles: Mapping[str, str] | None = None,
    operating: Operating | None = None,
    unit: str = "group",
    target: float = TARGET,
) -> dict[str, Any]:
    """Frames whose label is not among `classes` count only towards "lesion or not".

    Args:
        temperatures: The one that each fold fitted on its validation frames.
        operating: The model's own. With several folds, each takes its threshold from the others instead.
        unit: What a group is: `patient`, `video`, or `group` where some were inferred.
    """
    known = predictions["label"].isin(classes)
    roles = Classes.of([*classes, *sorted(predictions["label"][~known].unique())], roles).as_dict()
    model = Classes.of(classes, roles)
    result = _class_scores(predictions[known], classes, temperatures)
    result |= dict.fromkeys((*_DETECTION, "lesion_average_precision", "operating"))
    result["intervals"] |= dict.fromkeys(_DETECTION)
    frames = lesion_table(predictions, model, roles)
    if model.tells_lesions:
        by_fold = dict.fromkeys(frames["fold"].unique(), operating)
        if len(by_fold) > 1:
            operating, by_fold = out_of_fold(frames, known)
        scores, intervals = detection_scores(frames, operating, by_fold, target)
        result |= scores | {"operating": operating}
        result["intervals"] |= intervals
    flags = flagged(frames, result["operating_point"])
    if model.tells_lesions and unit != "group":
        result["by_patient"], result["intervals"]["by_patient"] = patient_scores(frames, flags)
    right = (predictions["label"] == predictions["predicted"]).where(known).astype(float)
    return result | {
        "roles": roles,
        "unit": unit,
        "counts": {
            "all": {"frames": len(frames), "groups": int(frames["group"].nunique())},
            "classes": count_by(frames, frames["label"], list(roles)),
            "roles": count_by(
                frames, frames["label"].map(roles), [one for one in CLASS_ROLES if one in roles.values()]
            ),
        },
        "flagged": flags.groupby(frames["label"]).mean().to_dict() if model.tells_lesions else {},
        "by_group": _by_group(frames, right, flags.where(np.full(len(flags), model.tells_lesions)).astype(float)),
    }


def count_by(frames: pd.DataFrame, keys: pd.Series, names: Sequence[str]) -> dict[str, dict[str, int]]:
    """How many frames and groups have each of `names` as their key."""
    counts = frames["group"].groupby(keys).agg(frames="size", groups="nunique").reindex(names, fill_value=0)
    return {name: {"frames": int(row.frames), "groups": int(row.groups)} for name, row in counts.iterrows()}


def headline(metrics: Mapping[str, Any]) -> dict[str, float | None]:
    """The scores that folds, seeds and runs are compared by."""
    if "independent" in metrics:
        return {name: metrics[name] for name in LABEL_HEADLINE}
    point = metrics.get("operating_point") or {}
    rates = {f"lesion_{name}": point.get(name) for name in ("sensitivity", "specificity")}
    return {name: rates.get(name, metrics.get(name)) for name in SPREAD}


def over_folds(folds: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Mean and sample deviation of each headline score, over the folds or seeds in which it is defined."""
    result, each = {}, [headline(fold) for fold in folds]
    for name in each[0]:
        values = [value for one in each if (value := one[name]) is not None]
        result[name] = {
            "mean": float(np.mean(values)) if values else None,
            "deviation": float(np.std(values, ddof=1)) if len(values) > 1 else None,
            "values": [one[name] for one in each],
        }
    return result


def centred_logits(probabilities: np.ndarray) -> np.ndarray:
    """The logits, but for the constant that a softmax forgets. Unlike features, they compare across folds."""
    logits = log_probabilities(probabilities)
    return logits - logits.mean(1, keepdims=True)


def class_similarity(vectors: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """Mean cosine over pairs of frames of one class, and over pairs of two: the DSCL paper's Table 3."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    same_class = (pd.DataFrame(unit).groupby(labels).sum().to_numpy() ** 2).sum()
    same_pairs = (np.bincount(labels) ** 2).sum()
    sums = {
        "within": (same_class - (unit**2).sum(), same_pairs - len(unit)),
        "between": ((unit.sum(0) ** 2).sum() - same_class, len(unit) ** 2 - same_pairs),
    }
    return {name: float(total / pairs) if pairs else None for name, (total, pairs) in sums.items()}


def _class_scores(predictions: pd.DataFrame, classes: Sequence[str], temperatures: Mapping[str, float]) -> dict:
    if predictions.empty:
        return _no_class_scores(classes, temperatures)
    labels, predicted, probabilities = as_arrays(predictions, classes)
    calibrated = with_temperature(probabilities, predictions["fold"].map(temperatures).to_numpy(float))
    result = {
        **classification_scores(labels, probabilities, classes, predicted),
        "average_precision": {
            name: average_precision(probabilities[:, index], labels == index) for index, name in enumerate(classes)
        },
        "groups": int(predictions["group"].nunique()),
        "intervals": score_intervals(labels, predicted, predictions["group"].to_numpy(), classes),
        "calibration": {
            "error": calibration_error(labels, probabilities),
            "error_with_temperature": calibration_error(labels, calibrated),
            "temperatures": dict(temperatures),
        },
        "similarity": class_similarity(centred_logits(probabilities), labels),
    }
    if len(set(labels)) == 1:  # frames of one class cannot show that the model tells classes apart
        for scores in (result, result["intervals"]):
            scores |= dict.fromkeys(HEADLINE[1:])
        result |= {name: dict.fromkeys(classes) for name in ("precision", "f1")}
    return result


def _no_class_scores(classes: Sequence[str], temperatures: Mapping[str, float]) -> dict[str, Any]:
    return {
        "frames": 0,
        "classes": list(classes),
        **dict.fromkeys((*HEADLINE, "macro_auroc")),
        **{name: dict.fromkeys(classes) for name in (*BY_CLASS, "average_precision")},
        "support": dict.fromkeys(classes, 0),
        "confusion": [[0] * len(classes) for _ in classes],
        "groups": 0,
        "intervals": {**dict.fromkeys(HEADLINE), "recall": dict.fromkeys(classes)},
        "calibration": {"error": None, "error_with_temperature": None, "temperatures": dict(temperatures)},
        "similarity": {"within": None, "between": None},
    }


def _by_group(frames: pd.DataFrame, right: pd.Series, flags: pd.Series) -> dict[str, dict[str, Any]]:
    """`right` and `flags` are 1, 0, or NaN where they have no meaning."""
    lesion = frames["lesion"]
    shares = pd.DataFrame(
        {"accuracy": right, "sensitivity": flags.where(lesion), "specificity": 1 - flags.mask(lesion)}
    )
    counts = lesion.groupby(frames["group"]).agg(frames="size", lesions="sum").to_dict("index")
    return {
        group: counts[group] | {name: defined(value) for name, value in row.items()}
        for group, row in shares.groupby(frames["group"]).mean().to_dict("index").items()
    }
