"""Reading a tested run or a cross-validation, and pooling folds and seeds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.multilabel_summary import summarise_labels
from wce_lightning.evaluation.frames.summary import (
    METRICS,
    PREDICTIONS,
    UNMATCHED,
    over_folds,
    read_predictions,
    summarise,
)
from wce_lightning.inference.ensembles.members import FILE_NAME
from wce_lightning.names import natural_key
from wce_lightning.operating_point import TARGET
from wce_lightning.reporting.run.ownership import scores_in
from wce_lightning.storage.files import digest, read_json, write_csv, write_json


@dataclass(frozen=True)
class Results:
    folder: Path
    metrics: dict[str, Any]
    predictions: pd.DataFrame
    unmatched: pd.DataFrame = field(default_factory=pd.DataFrame)  # the same, for classes that the model lacks

    @property
    def several_labels(self) -> bool:
        return "independent" in self.metrics

    @property
    def frames(self) -> pd.DataFrame:
        """The predictions of every scored frame."""
        return pd.concat([part for part in (self.predictions, self.unmatched) if len(part)], ignore_index=True)

    @property
    def runs(self) -> list[Path]:
        """With several seeds, those of the first."""
        folder = self.folder / f"seed-{self.metrics['seeds'][0]}" if "seeds" in self.metrics else self.folder
        return [folder / f"fold-{fold}" for fold in self.metrics.get("folds", ())] or [folder]

    def seeds(self) -> list["Results"]:
        return [read_results(self.folder / f"seed-{seed}") for seed in self.metrics.get("seeds", ())] or [self]

    def rescored(self, target: float = TARGET) -> "Results":
        """With the scores computed again from the predictions, for this lesion sensitivity."""
        if self.several_labels:
            raise InputError(f"In {self.folder}, each label has a threshold of its own. Leave --sensitivity out.")
        metrics = self.metrics
        old_unit = re.search(r"grouped by (patient|video), fold", metrics["split"])
        fresh = summarise(
            self.frames,
            metrics["classes"],
            metrics["calibration"]["temperatures"],
            metrics.get("roles"),
            metrics.get("operating"),
            metrics.get("unit") or (old_unit[1] if old_unit else "group"),
            target,
        )
        return replace(self, metrics=metrics | fresh)


def read_results(folder: str | Path) -> Results:
    """Results of version 0.1.0 gain the scores that came later. Their files stay as they are."""
    folder = Path(folder).expanduser().resolve()
    for owner in ("test", "pooled"):  # finishes the renames of a command that was killed among them
        scores_in(folder, owner).check(overwrite=True)
    if not (folder / METRICS).is_file() or not (folder / PREDICTIONS).is_file():
        remedy = (
            "Run `wce test` on it first" if (folder / FILE_NAME).exists() else "Name a tested run or a `wce cv` folder"
        )
        raise InputError(f"{folder} holds no {METRICS} and {PREDICTIONS}. {remedy}.")
    metrics = read_json(folder / METRICS)
    try:
        predictions = read_predictions(folder / PREDICTIONS)
        whole = len(predictions) == metrics["frames"] and _is_matched(predictions, metrics).all()
        expected = metrics["counts"]["all"]["frames"] - len(predictions) if "counts" in metrics else 0
        unmatched = read_predictions(folder / UNMATCHED) if whole and expected else predictions[:0]
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        whole = False
    if not whole or len(unmatched) != expected:
        raise InputError(f"In {folder}, the predictions do not match {METRICS}. Move them away and score it again.")
    if (folder / FILE_NAME).exists() and digest(folder / FILE_NAME) != metrics["checkpoint"]:
        raise InputError(f"{folder} was trained further after its test. Run `wce test --overwrite` on it.")
    results = Results(folder, metrics, predictions, unmatched)
    return results if "counts" in metrics or results.several_labels else results.rescored()


def write_scores(folder: Path, frames: pd.DataFrame, metrics: Mapping[str, Any]) -> None:
    known = _is_matched(frames, metrics)
    write_csv(folder / PREDICTIONS, frames[known])
    if not known.all():
        write_csv(folder / UNMATCHED, frames[~known])
    write_json(folder / METRICS, metrics)


def pool(out: Path, folds: Sequence[int], missing: Sequence[int]) -> Results:
    """Score the predictions of `folds` together, and write them to `out`."""
    parts = [read_results(out / f"fold-{fold}") for fold in folds]
    each = [part.metrics for part in parts]
    classes = sorted({name for one in each for name in one["classes"]}, key=natural_key)
    frames = pd.concat([part.frames for part in parts], ignore_index=True).fillna(0.0)
    roles = {name: role for one in each for name, role in one["roles"].items()}
    unit = each[0]["unit"] if len({one["unit"] for one in each}) == 1 else "group"
    if parts[0].several_labels:
        thresholds = {fold: chosen for one in each for fold, chosen in one["thresholds"].items()}
        scores = summarise_labels(frames, each[0]["classes"], thresholds) | {"roles": roles, "unit": unit}
    else:
        temperatures = {fold: value for one in each for fold, value in one["calibration"]["temperatures"].items()}
        scores = summarise(frames, classes, temperatures, roles, each[0]["operating"], unit)
    leaking = {fold: one["verdict"] for fold, one in zip(folds, each, strict=True) if one["leaks"]}
    verdict = each[0]["verdict"]
    if leaking:
        verdict = f"{len(leaking)} of {len(folds)} folds leak. Fold {min(leaking)}: {leaking[min(leaking)]}"
    metrics: dict[str, Any] = {
        **scores,
        "folds": list(folds),
        "missing_folds": list(missing),
        "over_folds": over_folds(each),
        "ms_per_frame": float(np.mean([one["ms_per_frame"] for one in each])),
        **{name: each[0][name] for name in ("device", "method", "titles", "model") if name in each[0]},
        "split": f"{each[0]['split'].rpartition(', fold')[0]}, fold{'s' * (len(folds) > 1)} {first_few(folds, 20)}",
        "verdict": verdict,
        "leaks": bool(leaking),
        "unmatched": pd.DataFrame([one["unmatched"] for one in each]).sum().astype(int).to_dict(),
    }
    return store_pooled(out, frames, metrics)


def pool_seeds(out: Path, seeds: Sequence[int], missing: Sequence[int]) -> Results:
    """Write the first seed's results to `out`, with the spread of the pooled scores over all `seeds`."""
    each = [read_results(out / f"seed-{seed}") for seed in seeds]
    spread = over_folds([one.metrics for one in each])
    metrics = each[0].metrics | {"seeds": list(seeds), "missing_seeds": list(missing), "over_seeds": spread}
    return store_pooled(out, each[0].frames, metrics)


def store_pooled(out: Path, frames: pd.DataFrame, metrics: dict[str, Any]) -> Results:
    with scores_in(out, "pooled").replacing() as stage:
        write_scores(stage, frames, metrics)
    known = _is_matched(frames, metrics)
    return Results(out, metrics, frames[known], frames[~known])


def _is_matched(frames: pd.DataFrame, metrics: Mapping[str, Any]) -> pd.Series:
    """Whether the model has each frame's class. With several labels, a frame counts for those that it has."""
    return frames["label"].isin(metrics["classes"]) | ("independent" in metrics)
