"""Running a fold of a cross-validation, in a process of its own."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from wce_lightning.console import note
from wce_lightning.inference.predictor import BATCH
from wce_lightning.runs.cv_plan import PROBE
from wce_lightning.runs.fitting import train
from wce_lightning.runs.run_folder import read_config, read_record
from wce_lightning.runs.settings import FitSettings
from wce_lightning.runs.testing import test_run
from wce_lightning.runs.tracking import PRETRAINING, Tracking
from wce_lightning.storage.run_folder import CONFIG, METRICS
from wce_lightning.training.gathering import is_first_rank
from wce_lightning.training.hardware import device_type

FOLD_VARIABLE = "WCE_CV_FOLD"  # marks a fold's process, and the ranks that Lightning starts from it
_TIED_VARIABLE = "WCE_CV_TIED"  # its standard input is a pipe that only `wce cv` holds open


def fold_folder(out: Path, fold: int) -> Path:
    return out / f"fold-{fold}"


def is_finished(out: Path, fold: int) -> bool:
    return (fold_folder(out, fold) / METRICS).exists()


def spawn_fold(out: Path, fold: int) -> int:
    """Run a fold and return its exit code. A crash, or a kill for memory, then costs only that fold."""
    command = [sys.executable, "-m", "wce_lightning", "cv", "--out", str(out)]
    marks = {FOLD_VARIABLE: str(fold), _TIED_VARIABLE: "1"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | marks) as process:
        try:
            return process.wait()
        finally:
            process.terminate()
            process.wait()


def why_killed(fold: int, number: int) -> str:
    """A process that a signal ends has no chance to say why itself."""
    ended = f"Fold {fold} was ended by signal {number} ({signal.strsignal(number)})."
    if number != 9:  # SIGKILL, which Windows does not define
        return ended
    return (
        f"{ended} The system does that when memory runs out. Free some and run the same command again, "
        "or start in a new folder with a lower --data.batch_size."
    )


def run_fold(out: Path, fold: int) -> None:
    """Pretrain if the method does, then train and test, continuing from wherever the fold stopped."""
    if _TIED_VARIABLE in os.environ:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    folder, pretraining = fold_folder(out, fold), out / "pretrain" / f"fold-{fold}"
    stages: list[tuple[Path, Path, list[str]]] = [(folder, out / CONFIG, [])]
    if (out / PROBE).exists():
        stages = [(pretraining, out / CONFIG, []), (folder, out / PROBE, ["--model.encoder", str(pretraining)])]
    config = read_config(out)
    with ExitStack() as stack:
        logger = Tracking(**config["wandb"]).logger(folder, "fold", within=out)
        if logger:
            stack.enter_context(logger.running())
        for run, file, extra in stages:
            if not read_record(run).get("finished"):
                args = ["--config", str(file), *extra, "--data.fold", str(fold), "--out", str(run), "--resume"]
                if logger:
                    logger.set_stage(PRETRAINING if run == pretraining else "")
                train(FitSettings(args), f"Fold {fold} is saved up to its last validation.", logger)
        if not is_first_rank():
            return
        # A fold that trained in small batches for lack of memory is tested in small ones too.
        batch_size = min(config["data"].get("batch_size") or BATCH, BATCH)
        device = device_type(config["trainer"]["accelerator"])
        _, scores = test_run(folder, root=config["data"].get("root"), out=folder, device=device, batch_size=batch_size)
        if logger:
            logger.log_scores(scores)
    metrics = scores.metrics
    accuracy = f"accuracy {metrics['accuracy']:.3f} on " if metrics.get("accuracy") is not None else ""
    note(f"Fold {fold}: {accuracy}{metrics['frames']:,} test frames.")


def _end_with_parent() -> None:
    """The system closes the pipe however `wce cv` ends. Files are written whole, so there is nothing to tidy."""
    os.read(0, 1)
    os._exit(1)
