"""Scoring a model on frames that it has not learnt from. It goes through the predictor, as every other use does."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wce_lightning.console import note
from wce_lightning.data.frames.identity import frame_id
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.evaluation.frames.scores import Provenance, Scores
from wce_lightning.inference.adaptation.unfamiliar import MANY, REMEDY, is_unfamiliar
from wce_lightning.inference.backends.devices import device_name
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model, model_digest, model_folder
from wce_lightning.inference.held_out import HeldOut, Renaming, Roots, held_out
from wce_lightning.inference.predictor import Outputs, Precision
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.reporting.run.samples import write_samples
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.storage.run_folder import CHECKPOINT, METRICS, PREDICTIONS, THUMBNAILS, RunFolder


def test_run(
    run: str | Path,
    *,
    root: Roots = None,
    label_map: Renaming = None,
    columns: Renaming = None,
    roles: Mapping[str, str] | None = None,
    new_patients: bool = False,
    sensitivity: float | None = None,
    threshold: float | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    batch_size: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> tuple[Path, Scores]:
    """Score a model on its test frames or on other data, and write the results. Return their folder and the scores."""
    digest = model_digest(run)  # now, since a run that still trains replaces the file
    predictor = _open(run, device, precision, batch_size)
    data = held_out(predictor.model, "test", root, label_map, columns, new_patients)
    test = _Test.prepare(predictor, data, roles, sensitivity, threshold)
    folder = Path(out or _default_out(run, data, root)).expanduser().absolute()
    own_files = OwnedFiles(folder, "test")
    own_files.check(METRICS, overwrite=overwrite)
    own_files.check(PREDICTIONS, THUMBNAILS, overwrite=True)

    scores = test.run(run, digest)
    with own_files.replacing() as stage:
        scores.write(stage)
        write_samples(stage, scores.predictions, data.frames["file"].tolist(), predictor)
    return folder, scores


def validate_run(
    run: str | Path,
    *,
    root: Roots = None,
    device: str = "auto",
    precision: Precision = "auto",
    batch_size: int | None = None,
) -> Scores:
    """Score a model on its validation frames. Nothing is written."""
    digest = model_digest(run)
    predictor = _open(run, device, precision, batch_size)
    test = _Test.prepare(predictor, held_out(predictor.model, "val", root))
    flattered = "The thresholds were chosen on these frames, which flatters the scores at them."
    return replace(test, notes=[*test.notes, flattered]).run(run, digest)


@dataclass(frozen=True)
class _Test:
    """A predictor and its frames, after all that can be refused was checked."""

    predictor: TorchPredictor
    data: HeldOut
    roles: dict[str, str]  # of the model's classes and of the data's
    notes: list[str]

    @classmethod
    def prepare(
        cls,
        predictor: TorchPredictor,
        data: HeldOut,
        given_roles: Mapping[str, str] | None = None,
        sensitivity: float | None = None,
        threshold: float | None = None,
    ) -> "_Test":
        model, notes = predictor.model, []
        roles = data.roles(model.classes, given_roles)
        predictor.classes = replace(model.classes.with_roles(roles), titles={**data.titles, **model.classes.titles})
        holding = model.calibration.for_roles(model.classes, predictor.classes)
        predictor.calibration = holding.at(sensitivity, threshold)
        if holding != model.calibration:
            notes.append("The model's threshold was chosen for other roles than these, so it is not used.")
        if model.calibration.temperature == 1 and not len(model.origin.validated):
            notes.append("This model has not been validated, so its confidence is not calibrated.")
        return cls(predictor, data, roles, notes)

    def run(self, run: str | Path, digest: str) -> Scores:
        predictor, data = self.predictor, self.data
        outputs = predictor.run_files(data.frames["file"].tolist())
        for line in self._remarks(model_folder(run)):
            note(line)
        about = data.frames.assign(
            label=data.labels.present_texts(predictor.classes), fold="" if data.fold is None else str(data.fold)
        )
        about["digest"] = [frame_id(digest) for digest in about["digest"].tolist()]
        about = about[["path", "label", "fold", "group", "digest"]]
        if data.source_units:
            about = about.assign(source=data.frames["source_name"])
        predictions = Predictions(
            classes=predictor.classes,
            frames=about.reset_index(drop=True),
            probabilities=outputs.probabilities.astype(float),
            marks=data.labels.marks(predictor.classes),
            calibration=predictor.calibration,
            other_roles=self.roles,
            unit=data.unit,
            source_units=data.source_units,
        )
        provenance = Provenance(
            method=predictor.model.method,
            data=data.split,
            verdict=data.verdict,
            leaks=predictor.model.origin.leaks and data.fold is not None,
            device=f"{device_name(predictor.device)} in {predictor.numbers}",
            ms_per_frame=1000 * predictor.seconds / len(predictions),
            unmatched=data.unmatched(predictor.classes),
            left_out=data.left_out,
            notes=[*self.notes, *self._unfamiliar(outputs)],
            model=_facts(predictor.model),
            checkpoint=digest,
        )
        return Scores(predictions, provenance)

    def _unfamiliar(self, outputs: Outputs) -> list[str]:
        if self.data.fold is not None or outputs.strangeness is None:
            return []
        share = is_unfamiliar(outputs.strangeness).mean()
        warning = (
            f"{share:.0%} of these frames are unlike the training frames, as those of another camera are. "
            f"The model's thresholds may not suit them. {REMEDY}"
        )
        return [warning] if share >= MANY else []

    def _remarks(self, folder: Path) -> list[str]:
        remarks = list(self.data.notes)
        run = RunFolder(folder)
        if run.record() and not run.is_trained:
            remarks.append("Warning: this run has not finished. These are the scores of its last saved epoch.")
        present = self.data.labels.counts()
        if absent := [name for name in self.predictor.classes if name not in present]:
            remarks.append(f"The data has no frames of the model's {first_few(absent, 20)}.")
        return remarks


def _open(run: str | Path, device: str, precision: Precision, batch_size: int | None) -> TorchPredictor:
    if batch_size is not None and batch_size < 1:
        raise InputError(f"data.batch_size is {batch_size}. Use 1 or more.")
    predictor = TorchPredictor(load_model(run), device, precision)
    predictor.batch = batch_size or predictor.batch
    return predictor


def _facts(model: TrainedModel) -> dict[str, Any]:
    backbones = dict.fromkeys(one.network.architecture.backbone for one in model.members or [model])
    return {
        "backbone": first_few(backbones),
        "members": len(model.members),
        "image_size": model.preprocessing.size,
        "data": model.origin.description,
        "training_frames": len(model.origin.seen),
        "validation_frames": len(model.origin.validated),
    }


def _default_out(run: str | Path, data: HeldOut, root: Roots) -> Path:
    path, folder = Path(run).expanduser(), model_folder(run)
    if path.is_file() and path.name != CHECKPOINT:
        folder /= f"{path.stem}-test"
    if data.fold is not None or not root:
        return folder
    name = Path(root if isinstance(root, str | Path) else root[0]).absolute().stem
    return folder / f"on-{re.sub(r'[^A-Za-z0-9_-]+', '_', name)}"
