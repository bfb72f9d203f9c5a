"""A `metrics.json` of earlier formats.

Only what cannot be worked out from the predictions is migrated. The scores themselves are computed again.
"""

import re
from pathlib import Path

from wce_lightning.storage.migrations import Record, migrated
from wce_lightning.storage.migrations.meanings import calibration_record, classes_record

_NO_CURVE = "These scores were stored without the model's lesion threshold. `wce test --overwrite` scores at it."


def migrated_scores(metrics: Record, file: Path) -> Record:
    """Return the content of a `metrics.json` in today's format. Neither release put a format number in it."""
    stored = metrics.get("format", 2 if "roles" in metrics else 1)
    return migrated(metrics, stored, {1: _scores_1_to_2, 2: _scores_2_to_3}, file)


def _scores_1_to_2(metrics: Record) -> Record:
    unit = re.search(r"grouped by (patient|video), fold", metrics["split"])
    return metrics | {"roles": {}, "operating": None, "unit": unit[1] if unit else "group"}


def _scores_2_to_3(metrics: Record) -> Record:
    entries: Record = {"titles": {}, "model": {}, "notes": [], "left_out": 0, "checkpoint": None} | metrics
    entries.setdefault("operating", None)
    independent = metrics.get("independent", 0)
    if independent:
        # These had no curve, so the model's calibration is left to be fitted to out-of-fold predictions.
        thresholds = metrics["thresholds"]
        temperatures = dict.fromkeys(thresholds, 1.0)
        own = {"operating": None, "label_thresholds": next(iter(thresholds.values()))}
        calibration = calibration_record(own) if len(thresholds) == 1 else None
        expected = metrics["frames"]
        if calibration:
            entries["notes"] = [*entries["notes"], _NO_CURVE]
    else:
        temperatures = metrics["calibration"]["temperatures"]
        thresholds = {fold: {} for fold in temperatures}
        own = {"operating": metrics["operating"], "label_thresholds": {}}
        calibration = calibration_record(own, next(iter(temperatures.values()))) if len(temperatures) == 1 else None
        expected = metrics["counts"]["all"]["frames"] if "counts" in metrics else metrics["frames"]
    target = (metrics.get("operating_point") or {}).get("target")
    if calibration and target:
        calibration["sensitivity"] = target
    return entries | {
        **classes_record(metrics["classes"], entries, independent),
        "format": 3,
        "data": re.sub(r", folds? [0-9].*$", "", metrics["split"]),
        "counts": {"all": {"frames": expected}},
        "calibration": {"temperatures": temperatures},
        "thresholds": thresholds,
        "model_calibration": calibration,
    }
