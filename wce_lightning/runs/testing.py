"""Validating and testing a checkpoint, on one device or several."""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning import LightningDataModule, LightningModule
from pytorch_lightning.cli import LightningArgumentParser
from torch import Tensor
from torch.utils.data import DataLoader

from wce_lightning.classes import Classes
from wce_lightning.console import note, progress
from wce_lightning.data.frames.cache import FrameCache
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.multilabel_summary import summarise_labels
from wce_lightning.evaluation.frames.summary import METRICS, PREDICTIONS, summarise
from wce_lightning.inference.adaptation.unfamiliar import MANY, is_unfamiliar
from wce_lightning.inference.checkpoint import load_model, model_digest, model_folder
from wce_lightning.inference.ensembles.members import FILE_NAME
from wce_lightning.inference.held_out import HeldOut, held_out, roles_for
from wce_lightning.inference.held_out_labels import HeldOutLabels, held_out_labels
from wce_lightning.inference.recogniser import Recogniser, TorchPredictor, require_finite
from wce_lightning.inference.tables import prediction_table
from wce_lightning.operating_point import TARGET, Operating, check_sensitivity
from wce_lightning.reporting.run.ownership import scores_in
from wce_lightning.reporting.run.results import write_scores
from wce_lightning.reporting.run.samples import SAMPLES, write_samples
from wce_lightning.runs.failures import explained
from wce_lightning.runs.run_folder import RECORD
from wce_lightning.runs.settings import Settings
from wce_lightning.runs.tracking import Tracker, tracked
from wce_lightning.storage.files import read_json
from wce_lightning.training.datamodule.datasets import evaluation_loader
from wce_lightning.training.gathering import gather_rows, is_first_rank
from wce_lightning.training.hardware import device_name

TEST_BATCH = 32


class HeldOutDataModule(LightningDataModule):
    """The frames that a trained model has not learned from.

    Args:
        run: A run folder, a checkpoint, or the folder of `wce cv` as an ensemble.
        root: Where the run's data now is, or other data to test on.
        label_map: Renames the classes of other data, or drops those mapped to null.
        batch_size: Frames in a batch, on each device.
        num_workers: Loader processes for each device.
        roles: What classes mean, such as {"pylorus": "landmark"}. One that nobody knows counts as a lesion.
        columns: The headers of other data's table, such as {"patient": "Subject No"}.
    """

    def __init__(
        self,
        run: str,
        root: str | list[str] | None = None,
        label_map: dict[str, str | None] | None = None,
        batch_size: int = TEST_BATCH,
        num_workers: int = 0,
        roles: dict[str, str] | None = None,
        columns: dict[str, str | None] | None = None,
    ) -> None:
        super().__init__()
        self.model, self.folder, self.run = load_model(run), model_folder(run), Path(run).expanduser().absolute()
        self.digest = model_digest(run)  # now, since a run that still trains replaces the file
        self.root, self.label_map, self.batch_size, self.num_workers = root, label_map, batch_size, num_workers
        self.given_roles, self.columns = roles, columns

    def choose(self, role: str) -> None:
        if self.model.network.architecture.independent:
            if self.given_roles:
                raise InputError("This model scores each label on its own, whatever its role. Leave --data.roles out.")
            found = held_out_labels(self.model, role, self.root, self.label_map, self.columns)
            self.held_out: HeldOut = found
            self.frames, self.roles, self.unmatched = found.frames, self.model.roles, found.unmatched
            return
        self.held_out = held_out(self.model, role, self.root, self.label_map, self.columns)
        self.frames, self.roles = self.held_out.frames, roles_for(self.model, self.held_out, self.given_roles)
        others = self.frames["label"][~self.frames["label"].isin(self.model.classes)]
        self.unmatched = {str(name): int(count) for name, count in others.value_counts().items()}

    def test_dataloader(self) -> DataLoader:
        assert self.trainer is not None
        frames = FrameCache(self.frames["file"].tolist(), self.model.preprocessing, max_gb=0)
        rank, world_size = self.trainer.global_rank, self.trainer.world_size
        return evaluation_loader(frames, np.arange(len(frames)), self.batch_size, self.num_workers, rank, world_size)


class Scoring(LightningModule):
    """Runs a checkpoint of any method, through the same module as `predict`."""

    def setup(self, stage: str) -> None:
        self.recogniser = Recogniser(self.trainer.datamodule.model)  # type: ignore[attr-defined]
        self._batches: list[tuple[Tensor, Tensor, Tensor]] = []
        self._seconds = 0.0

    def on_test_start(self) -> None:
        steps = int(self.trainer.num_test_batches[0])
        self._progress = progress(range(steps), "Scoring frames", steps) if self.global_rank == 0 else iter(())
        next(self._progress, None)

    def test_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        frames, rows = batch
        started = time.perf_counter()
        outputs = self.recogniser.outputs(frames)
        strangeness = outputs.get("strangeness", frames.new_zeros(len(frames)))
        self._batches.append((rows, outputs["probabilities"].float().cpu(), strangeness.float().cpu()))
        self._seconds += time.perf_counter() - started
        next(self._progress, None)

    def on_test_epoch_end(self) -> None:
        self.probabilities, self.strangeness = gather_rows(self._batches, self.trainer.world_size)
        require_finite(self.probabilities)
        self.ms_per_frame = 1000 * self._seconds / sum(len(rows) for rows, *_ in self._batches)


class ScoringSettings(Settings):
    def __init__(self, command: str, description: str, args: Sequence[str]) -> None:
        self.command = command
        super().__init__(command, description, args, model_class=Scoring, datamodule_class=HeldOutDataModule)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("run", help="A run folder, a checkpoint, or the folder of `wce cv` as an ensemble.")
        parser.link_arguments("run", "data.run")
        if self.command == "test":
            parser.add_argument("--out", help="The folder for the results. By default, in the run folder.")
            parser.add_argument("--overwrite", action="store_true", help="Replace earlier results.")
            parser.add_argument(
                "--sensitivity",
                type=float,
                default=TARGET,
                help="The share of lesions that the threshold should catch.",
            )


def validate_run(args: Sequence[str]) -> dict[str, Any] | None:
    """The scores, or None on all ranks but the first."""
    settings = _prepare("validate", "Score a run on its validation frames. It writes nothing.", args, "val")
    scored = _score(settings)
    return scored and scored[1]


def test_run(args: Sequence[str], tracker: Tracker | None = None) -> tuple[Path, dict[str, Any] | None]:
    """The folder that holds the results, and the scores, which only the first rank has."""
    settings = _prepare("test", "Score a run on its test frames, or on other data.", args, "test")
    data = settings.datamodule
    out = Path(settings.config.out or _default_out(data)).expanduser().absolute()
    check_sensitivity(settings.config.sensitivity)
    if settings.config.sensitivity != TARGET and isinstance(data.held_out, HeldOutLabels):
        raise InputError("In this model, each label has a threshold of its own. Leave --sensitivity out.")
    own_files = scores_in(out, "test")
    if is_first_rank():
        own_files.check(METRICS, overwrite=settings.config.overwrite)
        own_files.check(PREDICTIONS, SAMPLES, overwrite=True)
    if not (scored := _score(settings)):
        return out, None
    predictions, metrics = scored
    predictor = TorchPredictor(data.model, str(settings.trainer.strategy.root_device))
    with own_files.replacing() as stage:
        write_scores(stage, predictions, metrics)
        write_samples(stage, predictions, metrics["roles"], data.frames["file"].tolist(), predictor)
    if tracker:
        tracker.scores(metrics)
    else:
        with tracked(settings.tracking, out, "test") as own:
            own.scores(metrics)
    return out, metrics


def _prepare(command: str, description: str, args: Sequence[str], role: str) -> ScoringSettings:
    settings = ScoringSettings(command, description, args)
    settings.build()
    settings.datamodule.choose(role)
    return settings


def _score(settings: ScoringSettings) -> tuple[Any, dict[str, Any]] | None:
    trainer, module, data = settings.trainer, settings.model, settings.datamodule
    with explained(trainer, "Nothing was written."):
        trainer.test(module, datamodule=data, verbose=False)
    if not trainer.is_global_zero:
        return None
    for line in _remarks(data):
        note(line)
    model, probabilities = data.model, module.probabilities.numpy()
    fold = "" if data.held_out.fold is None else str(data.held_out.fold)
    if isinstance(data.held_out, HeldOutLabels):
        predictions = data.held_out.table(model, probabilities)
        scores = summarise_labels(predictions, model.classes, {fold: model.label_thresholds})
        scores |= {"roles": data.roles, "unit": data.held_out.unit}
        notes = ["The thresholds were chosen on these frames, which flatters F1."] * (settings.command == "validate")
    else:
        frames = data.frames.iloc[: len(probabilities)]
        predictions = prediction_table(frames, probabilities, model.classes, fold, group=frames["group"].tolist())
        operating, notes = _operating(settings)
        target, unit = settings.config.get("sensitivity", TARGET), data.held_out.unit
        scores = summarise(predictions, model.classes, {fold: model.temperature}, data.roles, operating, unit, target)
    if data.held_out.fold is None and (share := is_unfamiliar(module.strangeness.numpy()).mean()) >= MANY:
        notes.append(
            f"{share:.0%} of these frames are unlike the training frames, as those of another camera are. "
            "The model's thresholds may not suit them."
        )
    return predictions, {
        **scores,
        "ms_per_frame": module.ms_per_frame,
        "device": device_name(trainer.strategy.root_device),
        "method": model.method,
        "split": data.held_out.description,
        "verdict": data.held_out.verdict,
        "leaks": model.origin.leaks and data.held_out.fold is not None,
        "unmatched": data.unmatched,
        "checkpoint": data.digest,
        "left_out": data.held_out.left_out,
        "titles": data.held_out.titles | model.titles,
        "notes": notes,
        "model": {
            "backbone": first_few(dict.fromkeys(one.network.architecture.backbone for one in model.members or [model])),
            "members": len(model.members),
            "image_size": model.preprocessing.size,
            "data": model.origin.description,
            "training_frames": len(model.origin.seen),
            "validation_frames": len(model.origin.validated),
        },
    }


def _operating(settings: ScoringSettings) -> tuple[Operating | None, list[str]]:
    """The model's operating point if it holds for these scores, and what a reader should know about it."""
    model, roles = settings.datamodule.model, settings.datamodule.roles
    own, used = Classes.of(model.classes, model.roles), Classes.of(model.classes, roles)
    notes = []
    if model.temperature == 1 and not len(model.origin.validated):
        notes.append("This model had no validation frames, so its confidence is not calibrated.")
    if not used.tells_lesions:
        return None, notes
    if settings.command == "validate":
        reason = "The threshold was chosen on these frames, so it is not scored on them."
    elif own.named("lesion") != used.named("lesion"):
        reason = "The model's threshold was chosen for other roles than these, so it is not used."
    elif model.operating is None:
        reason = "This model has no threshold: it had no validation frames with lesions, or version 0.1.0 trained it."
    else:
        return model.operating, notes
    return None, [*notes, reason]


def _remarks(data: HeldOutDataModule) -> list[str]:
    remarks = list(data.held_out.notes)
    if (record := data.folder / RECORD).exists() and not read_json(record)["finished"]:
        remarks.append("Warning: this run has not finished. These are the scores of its last saved epoch.")
    present = set(data.model.classes if isinstance(data.held_out, HeldOutLabels) else data.frames["label"])
    if absent := [name for name in data.model.classes if name not in present]:
        remarks.append(f"The data has no frames of the model's {first_few(absent, 20)}.")
    return remarks


def _default_out(data: HeldOutDataModule) -> Path:
    named = data.run.is_file() and data.run.name != FILE_NAME
    folder = data.folder / f"{data.run.stem}-test" if named else data.folder
    if data.held_out.fold is not None or not data.root:
        return folder
    name = Path(data.root if isinstance(data.root, str) else data.root[0]).absolute().stem
    return folder / f"on-{re.sub(r'[^A-Za-z0-9_-]+', '_', name)}"
