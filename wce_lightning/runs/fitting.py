"""Training one run, from checked settings to a finished folder."""

import time
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer

from wce_lightning.console import note
from wce_lightning.data.boxes import unlearnt_places
from wce_lightning.inference.backends.devices import device_name, gpu_count, require_usable_gpu
from wce_lightning.inference.checkpoint import checkpoint_path, load_classes, load_origin
from wce_lightning.runs.borrowed_calibration import mismatch
from wce_lightning.runs.callbacks.progress import Progress, ProgressBar, on_terminal
from wce_lightning.runs.callbacks.recorder import Recorder
from wce_lightning.runs.failures import explained
from wce_lightning.runs.forecast import seconds_on_cpu
from wce_lightning.runs.memory import within_free_memory
from wce_lightning.runs.provenance import provenance
from wce_lightning.runs.resuming import nothing_left, refuse_changes, stopped_early, what_is_saved
from wce_lightning.runs.settings import FitSettings
from wce_lightning.runs.tracking import RunLogger
from wce_lightning.runs.trainer import ON_CPU
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.run_folder import CvFolder, RunFolder
from wce_lightning.training.gathering import is_first_rank
from wce_lightning.training.hardware import keep_freed_memory


def train(
    settings: FitSettings, how_to_go_on: str = "", logger: RunLogger | None = None, sibling: Path | None = None
) -> RunFolder:
    """Train a run, or continue it. Everything that can be refused is checked before its folder is made.

    Args:
        settings: What to train.
        how_to_go_on: What to tell a user who stops it.
        logger: The W&B run of a fold, which all its stages share. By default, the run has its own.
        sibling: A checkpoint of the same cross-validation, whose classes' roles hold for this run too.
    """
    run, resume = settings.folder, settings.config.resume
    if is_first_rank():
        run.require_free(resume)
        if not logger:
            settings.tracking.require_account()
    logger = logger or settings.tracking.logger(run.path, "fit")
    progress = Progress()
    settings.build([progress, Recorder(run, progress)], logger, ProgressBar(progress) if on_terminal() else None)
    trainer, task, data = settings.trainer, settings.model, settings.datamodule
    resolved = settings.resolved()

    checkpoint = run.checkpoint if resume and run.checkpoint.exists() else None
    earlier = checkpoint or settings.encoder_run or getattr(task, "teacher", None)
    if earlier:
        data.continue_split(load_origin(earlier))
    if roles_from := checkpoint or sibling:
        data.keep_roles(load_classes(roles_from))
    if resume and run.record():
        refuse_changes(run, resolved, data.fold.fingerprints)
        reason = nothing_left(run, trainer) if checkpoint else None
        if reason:
            if trainer.is_global_zero:
                with run.writing():
                    run.write_record(run.record() | {"finished": True})
                note(reason)
            return run

    device = trainer.strategy.root_device
    if device.type == "cuda":
        require_usable_gpu(ON_CPU, device)
    data.serve(task.needs)
    task.prepare(data.info(), fresh=checkpoint is None)
    if trainer.is_global_zero:
        note(_devices_line(trainer))
        if device.type == "cpu" and not checkpoint:
            progress.warn_if_long(trainer, seconds_on_cpu(trainer, task, data))
    data.setup("fit")
    with ExitStack() as stack:
        if trainer.is_global_zero:
            stack.enter_context(run.writing())
            run.require_free(resume)  # another process may have finished meanwhile
            for line in [*data.fold.summary(), *_remarks(settings, resolved)]:
                note(line)
            record = _start(run, settings, resolved, continued=checkpoint is not None)
            if logger:
                stack.enter_context(logger.running())
                logger.log_hyperparams(resolved)
        keep_freed_memory()
        started = time.monotonic()
        # A GPU reports a lack of memory itself, and its driver reserves far more addresses than it uses.
        memory = within_free_memory(trainer.num_devices) if device.type == "cpu" else nullcontext()
        with explained(trainer, lambda: f"{what_is_saved(run)} {how_to_go_on}".strip()), memory:
            trainer.fit(task, datamodule=data, ckpt_path=checkpoint, weights_only=True)
        if trainer.is_global_zero:
            seconds = round(record["training_seconds"] + time.monotonic() - started, 1)
            ending = {"finished": True, "stopped_early": stopped_early(trainer), "training_seconds": seconds}
            run.write_record(record | ending)
    trainer.strategy.barrier()
    return run


def _devices_line(trainer: Trainer) -> str:
    """Say where and in which precision the run trains, and whether it leaves GPUs idle."""
    device = trainer.strategy.root_device
    line = f"Training on {trainer.world_size} x {device_name(device)}, in {trainer.precision}."
    if device.type == "cuda" and trainer.num_devices < gpu_count():
        line += f" To use all {gpu_count()} GPUs, add --config experiments/overlays/ddp.yaml."
    return line


def _remarks(settings: FitSettings, resolved: dict[str, Any]) -> list[str]:
    """Return what the user should know before training starts."""
    task = settings.model
    remarks: list[str] = [*unlearnt_places(settings.datamodule.fold.frames), *task.remarks()]
    if task.calibration_folder:
        data = settings.datamodule.fold.fingerprints["data"]
        if warning := mismatch(CvFolder.at(task.calibration_folder), resolved, data):
            remarks.append(warning)
    if settings.trainer.accumulate_grad_batches > 1 and task.compares_frames:
        remarks.append(
            "Warning: gradient accumulation does not enlarge a contrastive batch; each loss still sees one batch. "
            "Use more devices, or model.checkpoint_activations with a larger data.batch_size."
        )
    if settings.deterministic_where_possible:
        remarks.append("On CUDA, an operation with no deterministic version still runs. --debug names any such.")
    return remarks


def _start(run: RunFolder, settings: FitSettings, resolved: dict[str, Any], continued: bool) -> dict[str, Any]:
    """Write what is known before the first step, and return the run's record."""
    trainer, fold = settings.trainer, settings.datamodule.fold
    before = run.record() if continued else {}
    record = {
        **provenance(trainer),
        "seed": settings.datamodule.seed,
        "fingerprints": fold.fingerprints,
        "split": fold.description,
        "verdict": before.get("verdict", settings.model.origin.verdict),
        "finished": False,
        "stopped_early": False,
        "training_seconds": before.get("training_seconds", 0),
    }
    run.write_record(record)  # first, since it is what marks the other files as this command's
    run.write_settings(resolved)
    write_csv(run.split, fold.split_table())
    if settings.encoder_run:
        run.copy_pretraining(RunFolder(checkpoint_path(settings.encoder_run).parent))
    return record
