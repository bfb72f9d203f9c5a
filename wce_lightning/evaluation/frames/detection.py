"""Lesion or not: how well the lesion score separates the frames, and what happens at a threshold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from wce_lightning.classes import Classes
from wce_lightning.evaluation.frames.metrics import average_precision
from wce_lightning.evaluation.intervals import auroc_with_interval, share_interval
from wce_lightning.operating_point import Operating, caution, fit_operating, threshold_for

RATES = ("sensitivity", "specificity", "ppv", "npv")


def lesion_table(predictions: pd.DataFrame, classes: Classes, roles: Mapping[str, str]) -> pd.DataFrame:
    """Each frame's lesion `score`, whether it is a `lesion`, and whether its most probable class is `called` one.

    `roles` also has the labels that are not among the model's `classes`.
    """
    lesions = [name for name, role in roles.items() if role == "lesion"]
    return predictions[["label", "fold", "group"]].assign(
        score=classes.lesion_score(predictions[[f"p_{name}" for name in classes.names]].to_numpy(float)),
        lesion=predictions["label"].isin(lesions),
        called=predictions["predicted"].isin(lesions),
    )


def out_of_fold(frames: pd.DataFrame, usable: pd.Series) -> tuple[Operating | None, dict[str, Operating | None]]:
    """The operating point for new frames, from all folds, and each fold's own, from the other folds alone."""

    def fitted(rows: pd.DataFrame) -> Operating | None:
        scores, lesion, groups = (rows[name].to_numpy() for name in ("score", "lesion", "group"))
        return fit_operating(scores, lesion, groups, "out-of-fold predictions")

    return fitted(frames[usable]), {
        fold: fitted(frames[usable & (frames["fold"] != fold)]) for fold in frames["fold"].unique()
    }


def flagged(frames: pd.DataFrame, point: Mapping[str, Any] | None) -> pd.Series:
    """At the operating point's thresholds, or without one by the most probable class."""
    return frames["called"] if point is None else frames["score"] >= frames["fold"].map(point["thresholds"])


def detection_scores(
    frames: pd.DataFrame, operating: Operating | None, by_fold: Mapping[str, Operating | None], target: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The scores of a `lesion_table`, and their intervals. `by_fold` sets the threshold of each fold's frames."""
    lesion, scores = frames["lesion"].to_numpy(), frames["score"].to_numpy()
    codes = pd.factorize(frames["group"])[0]
    result: dict[str, Any] = {"operating_point": None, "lesion_average_precision": average_precision(scores, lesion)}
    intervals: dict[str, Any] = {"operating_point": None}
    result["lesion_auroc"], intervals["lesion_auroc"] = auroc_with_interval(scores, lesion, codes)
    result["lesion_or_normal"] = intervals["lesion_or_normal"] = None
    if result["lesion_auroc"] is not None:
        right = frames["called"].to_numpy() == lesion
        result["lesion_or_normal"], intervals["lesion_or_normal"] = float(right.mean()), share_interval(right, codes)
    result["most_probable_class"], intervals["most_probable_class"] = _rates(frames["called"].to_numpy(), lesion, codes)
    if operating and all(by_fold.values()):
        point = {
            "target": target,
            "threshold": threshold_for(operating, target),
            "thresholds": {fold: threshold_for(one, target) for fold, one in by_fold.items() if one},
            "source": operating["source"],
            "caution": next(filter(None, (caution(one, target) for one in by_fold.values())), None),
        }
        rates, intervals["operating_point"] = _rates(flagged(frames, point).to_numpy(), lesion, codes)
        result["operating_point"] = point | rates
    return result, intervals


def patient_scores(frames: pd.DataFrame, flags: pd.Series) -> tuple[dict[str, Any], dict[str, Any]]:
    """A patient with lesions is found if a lesion frame is flagged, and one without is cleared if no frame is."""
    each = frames.assign(flag=flags, hit=flags & frames["lesion"]).groupby("group")[["lesion", "flag", "hit"]].any()
    ill, well = each[each["lesion"]], each[~each["lesion"]]
    result: dict[str, Any] = {"with_lesions": len(ill), "without_lesions": len(well)}
    intervals: dict[str, Any] = {}
    for name, right in (("sensitivity", ill["hit"]), ("specificity", ~well["flag"])):
        result[name] = _share(right.to_numpy())
        exact = binomtest(int(right.sum()), len(right)).proportion_ci() if len(right) else None
        intervals[name] = exact and [float(exact.low), float(exact.high)]
    return result, intervals


def _rates(flags: np.ndarray, lesion: np.ndarray, codes: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
    right, both = flags == lesion, lesion.any() and not lesion.all()
    # Where the data has only one side, a predictive value is 0 or 1 whatever the model does.
    among = dict(zip(RATES, (lesion, ~lesion, flags & both, ~flags & both), strict=True))
    cells = {"found": flags & lesion, "missed": ~flags & lesion, "false": flags & ~lesion, "cleared": ~flags & ~lesion}
    return (
        {name: _share(right[rows]) for name, rows in among.items()}
        | {"frames": {name: int(rows.sum()) for name, rows in cells.items()}},
        {name: share_interval(right[rows], codes[rows]) for name, rows in among.items()},
    )


def _share(right: np.ndarray) -> float | None:
    return float(right.mean()) if len(right) else None
