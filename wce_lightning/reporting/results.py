"""Reading a tested run or a cross-validation, and pooling folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.errors import InputError, some
from wce_lightning.evaluation.summary import METRICS, PREDICTIONS, over_folds, read_predictions, summarise
from wce_lightning.files import digest, read_json, write_csv, write_json
from wce_lightning.inference.checkpoint import FILE_NAME
from wce_lightning.text import natural_key


@dataclass(frozen=True)
class Results:
    folder: Path
    metrics: dict[str, Any]
    predictions: pd.DataFrame

    @property
    def runs(self) -> list[Path]:
        return [self.folder / f"fold-{fold}" for fold in self.metrics.get("folds", ())] or [self.folder]


def read_results(folder: str | Path) -> Results:
    folder = Path(folder).expanduser().resolve()
    if not (folder / METRICS).is_file() or not (folder / PREDICTIONS).is_file():
        remedy = (
            "Run `wce test` on it first" if (folder / FILE_NAME).exists() else "Name a tested run or a `wce cv` folder"
        )
        raise InputError(f"{folder} holds no {METRICS} and {PREDICTIONS}. {remedy}.")
    metrics = read_json(folder / METRICS)
    try:
        predictions = read_predictions(folder / PREDICTIONS)
        whole = len(predictions) == metrics["frames"] and predictions["label"].isin(metrics["classes"]).all()
    except (ValueError, KeyError, TypeError):
        whole = False
    if not whole:
        raise InputError(f"In {folder}, {PREDICTIONS} does not match {METRICS}. Run `wce test --overwrite` again.")
    if (folder / FILE_NAME).exists() and digest(folder / FILE_NAME) != metrics["checkpoint"]:
        raise InputError(f"{folder} was trained further after its test. Run `wce test --overwrite` on it.")
    return Results(folder, metrics, predictions)


def pool(out: Path, folds: Sequence[int], missing: Sequence[int]) -> Results:
    """Score the predictions of `folds` together, and write them to `out`."""
    parts = [read_results(out / f"fold-{fold}") for fold in folds]
    each = [part.metrics for part in parts]
    classes = sorted({name for one in each for name in one["classes"]}, key=natural_key)
    predictions = pd.concat([part.predictions for part in parts], ignore_index=True).fillna(0.0)
    temperatures = {fold: value for one in each for fold, value in one["calibration"]["temperatures"].items()}
    leaking = {fold: one["verdict"] for fold, one in zip(folds, each, strict=True) if one["leaks"]}
    verdict = each[0]["verdict"]
    if leaking:
        verdict = f"{len(leaking)} of {len(folds)} folds leak. Fold {min(leaking)}: {leaking[min(leaking)]}"
    metrics = {
        **summarise(predictions, classes, temperatures),
        "folds": list(folds),
        "missing_folds": list(missing),
        "over_folds": over_folds(each),
        "ms_per_frame": float(np.mean([one["ms_per_frame"] for one in each])),
        **{name: each[0][name] for name in ("device", "method")},
        "split": f"{each[0]['split'].rpartition(', fold')[0]}, fold{'s' * (len(folds) > 1)} {some(folds, 20)}",
        "verdict": verdict,
        "leaks": bool(leaking),
        "unmatched": pd.DataFrame([one["unmatched"] for one in each]).sum().astype(int).to_dict(),
    }
    write_csv(out / PREDICTIONS, predictions)
    write_json(out / METRICS, metrics)
    return Results(out, metrics, predictions)
