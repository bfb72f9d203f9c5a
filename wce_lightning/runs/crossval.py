"""Running a fold of a cross-validation, in a process of its own if it can be."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch.distributed as dist

from wce_lightning.console import note
from wce_lightning.errors import InputError, Stopped, WCEError
from wce_lightning.inference.predictor import BATCH
from wce_lightning.runs.fitting import train
from wce_lightning.runs.layers import Values
from wce_lightning.runs.settings import FitSettings
from wce_lightning.runs.testing import test_run
from wce_lightning.runs.tracking import PRETRAINING, RunLogger, Tracking
from wce_lightning.storage.run_folder import CONFIG, PROBE, CvFolder, RunFolder
from wce_lightning.training.gathering import is_first_rank
from wce_lightning.training.hardware import device_type

FOLD_VARIABLE = "WCE_CV_FOLD"  # marks a fold's process, and the ranks that Lightning starts from it
_TIED_VARIABLE = "WCE_CV_TIED"  # its standard input is a pipe that only `wce cv` holds open
_SIGKILL = 9  # which Windows does not define


def attempt_fold(out: CvFolder, fold: int, in_this_process: bool) -> bool:
    """Run a fold, and tell whether it finished. If it did not, the cause has been printed."""
    if in_this_process:
        try:
            run_fold(out, fold)
        except Stopped:
            raise
        except WCEError as error:
            note(f"Error: {error}")
            return False
        return True
    code = spawn_fold(out.path, fold)
    if code - 128 in (signal.SIGINT, signal.SIGTERM):
        raise Stopped("", code - 128)
    if code < 0:
        note(_why_killed(fold, -code))
    return code == 0


def spawn_fold(out: Path, fold: int) -> int:
    """Run a fold in a new process, and return its exit code. A crash, or a kill for memory, costs only that fold."""
    command = [sys.executable, "-m", "wce_lightning", "cv", "--out", str(out)]
    # A notebook may have added the folder of its task's module to the path.
    modules = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    marks = {FOLD_VARIABLE: str(fold), _TIED_VARIABLE: "1", "PYTHONPATH": modules}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | marks) as process:
        try:
            return process.wait()
        finally:
            process.terminate()
            process.wait()


def run_fold(out: CvFolder, fold: int) -> None:
    """Pretrain if the method does, then train and test, continuing from wherever the fold stopped."""
    if _TIED_VARIABLE in os.environ:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    config, probe = out.settings(), out.settings(PROBE)
    if config is None:
        raise InputError(f"{out} has lost its {CONFIG}. Run the same `wce cv` again.")
    run = out.fold(fold)
    logger = Tracking(**config["wandb"]).logger(run.path, "fold", within=out.path)
    with ExitStack() as stack:
        if logger:
            stack.enter_context(logger.running())
        if probe:
            _train_stage(out, out.pretraining(fold), config, fold, logger, PRETRAINING)
            probe["model"]["init_args"]["encoder"] = str(out.pretraining(fold))
        _train_stage(out, run, probe or config, fold, logger)
        if dist.is_available() and dist.is_initialized():  # the other ranks end here, and the first tests alone
            dist.destroy_process_group()
        if not is_first_rank():
            return
        # A fold that trained in small batches for lack of memory is tested in small ones too.
        batch_size = min(config["data"].get("batch_size") or BATCH, BATCH)
        device = device_type(config["trainer"]["accelerator"])
        root = config["data"].get("root")
        _, scores = test_run(run.path, root=root, out=run.path, device=device, batch_size=batch_size)
        if logger:
            logger.log_scores(scores)
    metrics = scores.metrics
    accuracy = f"accuracy {metrics['accuracy']:.3f} on " if metrics.get("accuracy") is not None else ""
    note(f"Fold {fold}: {accuracy}{metrics['frames']:,} test frames.")


def _train_stage(
    out: CvFolder, run: RunFolder, config: dict[str, Any], fold: int, logger: RunLogger | None, prefix: str = ""
) -> None:
    if logger:
        logger.set_stage(prefix)
    if not run.is_trained:
        place = Values({"data": {"fold": fold}, "out": str(run), "resume": True})
        settings = FitSettings([Values(config, is_config=True), place], command="cv")
        train(settings, logger=logger, sibling=out.any_checkpoint())


def _why_killed(fold: int, number: int) -> str:
    """A process that a signal ends has no chance to say why itself."""
    ended = f"Fold {fold} was ended by signal {number} ({signal.strsignal(number)})."
    if number != _SIGKILL:
        return ended
    return (
        f"{ended} The system does that when memory runs out. Free some and run the same command again, "
        "or start in a new folder with a lower --data.batch_size."
    )


def _end_with_parent() -> None:
    """The system closes the pipe however `wce cv` ends. Files are written whole, so there is nothing to tidy."""
    os.read(0, 1)
    os._exit(1)
