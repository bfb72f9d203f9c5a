"""Lesion or not: how well the lesion score separates the frames, and what happens at the threshold."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from wce_lightning.evaluation.frames.by_recording import scores_by_recording
from wce_lightning.evaluation.frames.metrics import average_precision
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.evaluation.intervals import auroc_with_interval, share_interval

Values = dict[str, Any]
_KEYS = ("operating_point", "lesion_auroc", "lesion_or_normal", "most_probable_class", "by_patient", "by_recording")


def detection_scores(predictions: Predictions) -> tuple[Values, Values]:
    """Return the scores of "lesion or normal" and their intervals. All are None for a model that cannot tell."""
    scores: Values = dict.fromkeys((*_KEYS, "lesion_average_precision"))
    intervals: Values = dict.fromkeys(_KEYS)
    frames = predictions.lesions
    if not predictions.classes.tells_lesions or frames.empty:
        return scores, intervals

    lesion, score, flagged, called = (frames[name].to_numpy() for name in ("lesion", "score", "flagged", "called"))
    groups = pd.factorize(frames["group"])[0]
    scores["lesion_average_precision"] = average_precision(score, lesion)
    scores["lesion_auroc"], intervals["lesion_auroc"] = auroc_with_interval(score, lesion, groups)
    if scores["lesion_auroc"] is not None:
        scores["lesion_or_normal"] = float((called == lesion).mean())
        intervals["lesion_or_normal"] = share_interval(called == lesion, groups)
    scores["most_probable_class"], intervals["most_probable_class"] = _rates(called, lesion, groups)
    rates, intervals["operating_point"] = _rates(flagged, lesion, groups)
    scores["operating_point"] = _thresholds(predictions) | rates
    if predictions.unit != "group":
        scores["by_patient"], intervals["by_patient"] = patient_scores(frames)
        scores["by_recording"], intervals["by_recording"] = scores_by_recording(
            score, flagged, lesion, frames["kind"].to_numpy(), groups
        )
    return scores, intervals


def lesion_scores(frames: pd.DataFrame, unit: str) -> tuple[Values, Values]:
    """Return AUROC, sensitivity and specificity of some rows of `Predictions.lesions`, and their intervals.

    `by_recording` has the same three, unless the groups were inferred.
    """
    lesion, score, flagged, kind = (frames[name].to_numpy() for name in ("lesion", "score", "flagged", "kind"))
    groups = pd.factorize(frames["group"])[0]
    scores: Values = {"by_recording": None}
    intervals: Values = {"by_recording": None}
    scores["lesion_auroc"], intervals["lesion_auroc"] = auroc_with_interval(score, lesion, groups)
    rates, ends = _rates(flagged, lesion, groups)
    for name in ("sensitivity", "specificity"):
        scores[name], intervals[name] = rates[name], ends[name]
    if unit != "group" and len(frames):
        scores["by_recording"], intervals["by_recording"] = scores_by_recording(score, flagged, lesion, kind, groups)
    return scores, intervals


def patient_scores(frames: pd.DataFrame) -> tuple[Values, Values]:
    """Return the two rates over patients, and their exact intervals.

    A patient with lesions is found if a lesion frame is flagged, and one without is cleared if no frame is.
    """
    each = frames.assign(hit=frames["flagged"] & frames["lesion"]).groupby("group")[["lesion", "flagged", "hit"]].any()
    ill, well = each[each["lesion"]], each[~each["lesion"]]
    scores: Values = {"with_lesions": len(ill), "without_lesions": len(well)}
    intervals: Values = {}
    for name, right in (("sensitivity", ill["hit"]), ("specificity", ~well["flagged"])):
        scores[name] = _share(right.to_numpy())
        exact = binomtest(int(right.sum()), len(right)).proportion_ci() if len(right) else None
        intervals[name] = exact and [float(exact.low), float(exact.high)]
    return scores, intervals


def _thresholds(predictions: Predictions) -> Values:
    """Say which thresholds flagged the frames, and what chose them."""
    model, deciders = predictions.calibration, predictions.deciders
    curve = model.curve if model.fixed_threshold is None and model.local is None else None
    return {
        "target": model.sensitivity if curve else None,
        "adapted": asdict(model.local) if model.local else None,
        "threshold": model.threshold,
        "thresholds": {fold: one.threshold for fold, one in deciders.items()},
        "source": next((one.curve.source for one in deciders.values() if one.curve), curve.source) if curve else None,
        "caution": next(filter(None, (_caution(predictions, fold) for fold in deciders)), None),
    }


def _caution(predictions: Predictions, fold: str) -> str | None:
    """A caution counts the lesions that chose one fold's threshold, so among several folds it says which."""
    decider = predictions.deciders[fold]
    if len(predictions.folds) == 1 or not decider.caution:
        return decider.caution
    if decider.curve is None:
        return f"In fold {fold}: {decider.caution}"
    source = f"{decider.curve.source} of fold {fold}" if fold in predictions.curves else f"folds other than {fold}"
    return replace(decider, curve=replace(decider.curve, source=source)).caution


def _rates(flags: np.ndarray, lesion: np.ndarray, groups: np.ndarray) -> tuple[Values, Values]:
    right = flags == lesion
    # Where the data has only one side, a predictive value is 0 or 1 whatever the model does.
    both_sides = lesion.any() and not lesion.all()
    among = {"sensitivity": lesion, "specificity": ~lesion, "ppv": flags & both_sides, "npv": ~flags & both_sides}
    cells = {"found": flags & lesion, "missed": ~flags & lesion, "false": flags & ~lesion, "cleared": ~flags & ~lesion}
    rates: Values = {name: _share(right[rows]) for name, rows in among.items()}
    rates["frames"] = {name: int(rows.sum()) for name, rows in cells.items()}
    return rates, {name: share_interval(right[rows], groups[rows]) for name, rows in among.items()}


def _share(right: np.ndarray) -> float | None:
    return float(right.mean()) if len(right) else None
