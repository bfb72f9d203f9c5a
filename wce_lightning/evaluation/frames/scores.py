"""All that `metrics.json` holds, and how it is read back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.metrics import BY_CLASS, metric_key
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.evaluation.frames.scoring import headline, score
from wce_lightning.operating_point import OperatingCurve
from wce_lightning.storage.files import read_json, write_json
from wce_lightning.storage.migrations import FORMAT
from wce_lightning.storage.migrations.scores import migrated_scores
from wce_lightning.storage.run_folder import METRICS, PREDICTIONS, UNMATCHED


@dataclass(frozen=True)
class Provenance:
    """What was scored, on what, and what a reader should know about it."""

    method: str
    data: str  # and how it was split, without the fold
    verdict: str  # on leaks, in a sentence
    leaks: bool
    device: str
    ms_per_frame: float
    unmatched: Mapping[str, int] = field(default_factory=dict)  # frames of each class that the model lacks
    left_out: int = 0  # frames that the model has seen
    notes: list[str] = field(default_factory=list)
    model: Mapping[str, Any] = field(default_factory=dict)  # facts for the model card
    checkpoint: str | None = None  # its digest; None for several folds


@dataclass(frozen=True)
class Repeats:
    """The folds or seeds behind pooled scores."""

    finished: list[int]
    missing: list[int]
    spread: Mapping[str, Mapping[str, Any]]  # the `mean`, `deviation` and `values` of each headline score

    @property
    def planned(self) -> int:
        """How many there are when all are finished."""
        return len(self.finished) + len(self.missing)


@dataclass(frozen=True)
class Scores:
    """Predictions with their provenance. The scores are computed from the predictions, also after reading."""

    predictions: Predictions
    provenance: Provenance
    folds: Repeats | None = None
    seeds: Repeats | None = None  # with several, all else is the first seed's

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read what `write` wrote, in any release."""
        try:
            stored = _read_metrics(folder)
            expected = stored["counts"]["all"]["frames"]
            files = [PREDICTIONS, UNMATCHED] if expected > stored["frames"] else [PREDICTIONS]
            predictions = Predictions.read([folder / name for name in files], Classes.from_record(stored))
            if (len(predictions), predictions.matched.sum()) != (expected, stored["frames"]):
                raise ValueError("Rows were added, removed or relabelled.")
            predictions = replace(
                predictions,
                temperatures=stored["calibration"]["temperatures"],
                label_thresholds=stored["thresholds"],
                other_roles=stored["roles"],
                unit=stored["unit"],
                source_units={name: one["unit"] for name, one in stored.get("by_source", {}).items()},
                curves={fold: one and OperatingCurve(**one) for fold, one in stored.get("fold_curves", {}).items()},
            )
            provenance = Provenance(**{one.name: stored[one.name] for one in fields(Provenance)})
            repeats = [_repeats(stored, kind) for kind in ("folds", "seeds")]
        except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
            raise InputError(
                f"In {folder}, the predictions do not match {METRICS}. Move them away and score it again."
            ) from error
        if stored["model_calibration"] is None:
            curve = stored["operating"] and OperatingCurve(**stored["operating"])
            predictions = replace(predictions, calibration=Calibration(curve=curve))
            return cls(predictions.calibrated_out_of_fold(), provenance, *repeats)
        calibration = Calibration.from_record(stored["model_calibration"])
        return cls(replace(predictions, calibration=calibration), provenance, *repeats)

    @classmethod
    def read_calibration(cls, folder: Path) -> Calibration:
        """Return the calibration for new frames, without reading the predictions where it is stored."""
        stored = read_json(folder / METRICS).get("model_calibration")
        return Calibration.from_record(stored) if stored else cls.read(folder).predictions.calibration

    def write(self, folder: Path) -> None:
        """Write the predictions and `metrics.json`."""
        self.predictions.write(folder)
        write_json(folder / METRICS, self.metrics)

    @property
    def classes(self) -> Classes:
        """The model's classes, with the roles that they were scored in."""
        return self.predictions.classes

    @property
    def split(self) -> str:
        """The data, its split and the folds."""
        folds = [fold for fold in self.predictions.folds if fold]
        if not folds:
            return self.provenance.data
        return f"{self.provenance.data}, {'folds' if len(folds) > 1 else 'fold'} {first_few(folds, 20)}"

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        calibration = self.predictions.calibration.record()
        content = {
            "format": FORMAT,
            **self.classes.record(),
            "roles": self.predictions.roles,
            **score(self.predictions),
            **asdict(self.provenance),
            "split": self.split,
            "operating": calibration["curve"],
            "model_calibration": calibration,
        }
        if curves := self.predictions.curves:
            content["fold_curves"] = {fold: curve and asdict(curve) for fold, curve in curves.items()}
        for kind, repeats in (("folds", self.folds), ("seeds", self.seeds)):
            if repeats:
                content |= {kind: repeats.finished, f"missing_{kind}": repeats.missing, f"over_{kind}": repeats.spread}
        return content

    def flat(self) -> dict[str, float]:
        """Return the scores that are defined, under keys such as `recall/ulcer`, for a logger."""
        metrics = self.metrics
        values = headline(metrics) | {"lesion_or_normal": metrics["lesion_or_normal"]}
        for kind in BY_CLASS:
            values |= {f"{kind}/{metric_key(name)}": value for name, value in metrics[kind].items()}
        for name, spread in self.folds.spread.items() if self.folds else ():
            values |= {f"over_folds/{name}/{key}": spread[key] for key in ("mean", "deviation")}
        return {name: value for name, value in values.items() if value is not None}


def _read_metrics(folder: Path) -> dict[str, Any]:
    return migrated_scores(dict(read_json(folder / METRICS)), folder / METRICS)


def _repeats(stored: Mapping[str, Any], kind: str) -> Repeats | None:
    return Repeats(stored[kind], stored[f"missing_{kind}"], stored[f"over_{kind}"]) if kind in stored else None
