"""Training one run, from parsed settings to a finished folder."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import checkpoint_path, load_origin
from wce_lightning.runs.borrowed_calibration import mismatch
from wce_lightning.runs.callbacks.progress import Progress, ProgressBar, on_terminal
from wce_lightning.runs.callbacks.recorder import Recorder, WholeCheckpoints
from wce_lightning.runs.failures import explained
from wce_lightning.runs.resuming import nothing_left, stopped_early
from wce_lightning.runs.run_folder import is_used, provenance, read_record, refuse_changes, write_config
from wce_lightning.runs.settings import FitSettings
from wce_lightning.runs.tracking import RunLogger
from wce_lightning.storage.files import write_bytes, write_csv, write_json, writing
from wce_lightning.storage.run_folder import CHECKPOINT, CONFIG, RECORD
from wce_lightning.training.gathering import is_first_rank
from wce_lightning.training.hardware import keep_freed_memory


def train(settings: FitSettings, after_signal: str, logger: RunLogger | None = None) -> Path:
    """Everything that can be refused is checked before the run folder is made."""
    out, resume = settings.folder, settings.config.resume
    progress = Progress()
    recorder = Recorder(out, progress)
    if is_first_rank():
        _require_free(out, resume)
        if not logger:
            settings.tracking.require_account()
    logger = logger or settings.tracking.logger(out, "fit")
    bar = ProgressBar(progress) if on_terminal() else None
    settings.build(bar, callbacks=[progress, recorder], plugins=[WholeCheckpoints()], logger=[logger] if logger else [])
    trainer, task, data = settings.trainer, settings.model, settings.datamodule
    resolved = settings.resolved()
    checkpoint = out / CHECKPOINT if resume and (out / CHECKPOINT).exists() else None
    if earlier := checkpoint or settings.encoder_run or getattr(task, "teacher", None):
        data.continue_split(load_origin(earlier))
    if resume and (record := read_record(out)):
        refuse_changes(out, resolved, settings.defaults(), data.fold.fingerprints)
        if checkpoint and (reason := nothing_left(checkpoint, trainer)):
            if trainer.is_global_zero:
                with writing(out):
                    write_json(out / RECORD, record | {"finished": True})
                note(reason)
            return out
    data.serve(task.needs)
    task.prepare(data.info(), fresh=checkpoint is None)
    data.setup("fit")
    with ExitStack() as stack:
        if trainer.is_global_zero:
            stack.enter_context(writing(out))
            _require_free(out, resume)  # another process may have finished meanwhile
            for line in [*data.fold.summary(), *_remarks(settings, resolved)]:
                note(line)
            record = _start(out, settings, resolved, continued=checkpoint is not None)
            if logger:
                stack.enter_context(logger.running())
                logger.log_hyperparams(resolved)
        keep_freed_memory()
        started = time.monotonic()
        with explained(trainer, after_signal):
            trainer.fit(task, datamodule=data, ckpt_path=checkpoint, weights_only=True)
        if trainer.is_global_zero:
            seconds = round(record["training_seconds"] + time.monotonic() - started, 1)
            ending = {"finished": True, "stopped_early": stopped_early(trainer), "training_seconds": seconds}
            write_json(out / RECORD, record | ending)
    trainer.strategy.barrier()
    return out


def _require_free(out: Path, resume: bool) -> None:
    if is_used(out) and not read_record(out):
        raise InputError(f"{out} already exists and is not a run, so its files are kept. Choose another --out.")
    if is_used(out) and not resume:
        raise InputError(f"{out} already exists. Choose another --out, or add --resume to continue it.")


def _remarks(settings: FitSettings, resolved: dict[str, Any]) -> list[str]:
    remarks: list[str] = settings.model.remarks()
    if folder := settings.model.calibration_folder:
        data = settings.datamodule.fold.fingerprints["data"]
        remarks += mismatch(Path(folder).expanduser(), resolved, settings.defaults(), data)
    if settings.trainer.accumulate_grad_batches > 1 and settings.model.compares_frames:
        remarks.append(
            "Warning: gradient accumulation does not enlarge a contrastive batch; each loss still sees one batch. "
            "Use more devices, or model.checkpoint_activations with a larger data.batch_size."
        )
    if settings.deterministic_where_possible:
        remarks.append("On CUDA, an operation with no deterministic version still runs. --debug names any such.")
    return remarks


def _start(out: Path, settings: FitSettings, resolved: dict[str, Any], continued: bool) -> dict[str, Any]:
    trainer, fold = settings.trainer, settings.datamodule.fold
    before = read_record(out) if continued else {}
    record = {
        **provenance(trainer.strategy.root_device, trainer.world_size),
        "seed": settings.datamodule.seed,
        "fingerprints": fold.fingerprints,
        "split": fold.description,
        "verdict": before.get("verdict", settings.model.origin.verdict),
        "finished": False,
        "training_seconds": before.get("training_seconds", 0),
    }
    write_json(out / RECORD, record)  # first, since it is what marks the other files as this command's
    write_config(out / CONFIG, resolved)
    write_csv(out / "split.csv", fold.frames.loc[fold.frames["role"] != "", ["path", "label", "group", "role"]])
    if run := settings.encoder_run:  # so that this run's report can show its pretraining
        for name, copy in {
            "views.png": "views.png",
            "metrics.csv": "pretraining.csv",
            CONFIG: "pretraining.yaml",
        }.items():
            if (file := checkpoint_path(run).with_name(name)).exists():
                write_bytes(out / copy, file.read_bytes())
    return record
