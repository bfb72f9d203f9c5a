"""Weights & Biases, through Lightning's logger. Nothing is imported, written or sent unless a mode is chosen."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning.loggers import WandbLogger

from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.runs.changes import flatten
from wce_lightning.storage.files import read_json, write_json
from wce_lightning.training.gathering import is_first_rank

PRETRAINING = "pretrain"  # starts the keys of a fold's first stage
_IDENTITY = ".wandb.json"
_PATH_SETTINGS = {
    "root",
    "keep_split",
    "unlabelled",
    "default_root_dir",
    "weights",
    "encoder",
    "teacher",
    "calibration",
}
# By default W&B also records the host, the console, the code and the installed packages.
_PRIVATE = {
    "host": "",
    "console": "off",
    "disable_git": True,
    "disable_code": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
    "silent": True,
}


@dataclass(frozen=True)
class Tracking:
    """Tracking in Weights & Biases.

    Args:
        mode: `offline` needs no account and sends nothing; `online` uploads.
        project: The W&B project.
        entity: The W&B user or team.
        group: Shared by the folds of one experiment. By default, the output folder's name.
        frames: Also log the picture of the five views, which shows your frames.
    """

    mode: Literal["disabled", "offline", "online"] = "disabled"
    project: str = "wce-lightning"
    entity: str | None = None
    group: str | None = None
    frames: bool = False

    def require_account(self) -> None:
        """Refuse to go online without a key."""
        if self.mode == "online":
            import wandb

            with _explained():
                wandb.login(force=True)

    def logger(self, folder: Path, job_type: str, within: Path | None = None) -> "RunLogger | None":
        """Return the logger of a folder's W&B run, or None if tracking is off. A fold's files lie `within` its cv."""
        return None if self.mode == "disabled" else RunLogger(self, folder, job_type, within)

    def log_scores(self, scores: Scores, folder: Path, job_type: str) -> None:
        """Add a test's scores to a folder's W&B run, if tracking is on."""
        if logger := self.logger(folder, job_type):
            with logger.running():
                logger.log_scores(scores)


class RunLogger(WandbLogger):
    """Lightning's logger, for the one W&B run of a folder, which later commands continue. It logs no path."""

    LOGGER_JOIN_CHAR = "/"

    def __init__(self, tracking: Tracking, folder: Path, job_type: str, within: Path | None = None) -> None:
        home = within or folder
        self.tracking = tracking
        self._folder = folder
        self._home = home
        self._identity = _identity(tracking, folder, job_type, home)
        super().__init__(
            save_dir=home,
            mode=tracking.mode,
            settings=dict(_PRIVATE),
            reinit="create_new",
            resume="allow" if "id" in self._identity else None,
            **self._identity,
        )
        del self._wandb_init["anonymous"]  # W&B warns of this setting, whatever its value

    @property
    def save_dir(self) -> str:
        """The run's folder, where Lightning's callbacks write by default."""
        return str(self._folder)

    def set_stage(self, prefix: str) -> None:
        """Start all keys with `prefix` from now on."""
        self._prefix = prefix

    @contextmanager
    def running(self) -> Iterator[None]:
        """Open the W&B run for the length of the block, on the first rank, unless it is open already."""
        if self._experiment is not None or not is_first_rank():
            yield
            return
        run = self._start()
        exit_code = 1
        try:
            write_json(self._folder / _IDENTITY, self._identity | {"id": run.id})
            yield
            exit_code = 0
        finally:
            run.finish(exit_code)  # `with run:` would print a traceback
        if self.tracking.mode == "offline" and self._home == self._folder:
            note(f"To upload to W&B: wandb sync {shlex.quote(str(self._home / 'wandb'))}/offline-run-*")

    def log_hyperparams(self, params: Any) -> None:
        """Log the settings that hold no path. Lightning calls this with the task's arguments too."""
        settings = flatten(params if isinstance(params, Mapping) else vars(params))
        prefix = f"{self._prefix}/" if self._prefix else ""
        super().log_hyperparams({prefix + name: one for name, one in settings.items() if not _holds_path(name, one)})

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Log values, with epochs counted from 1 as in `metrics.csv`. Lightning counts them from 0."""
        if "epoch" in metrics:
            metrics = {**metrics, "epoch": metrics["epoch"] + 1}
        super().log_metrics(metrics, step)

    def log_epoch(self, epoch: int, step: int, scores: Mapping[str, float], views: Path) -> None:
        """Log scores that were computed outside Lightning's validation, and the views if they were asked for."""
        values: dict[str, Any] = dict(scores)
        if self.tracking.frames and views.exists():
            import wandb

            values["views"] = wandb.Image(str(views))
        if values:
            super().log_metrics({"epoch": epoch, **values}, step)

    def log_scores(self, scores: Scores) -> None:
        """Log a test's scores and its confusion matrix."""
        values: dict[str, Any] = dict(scores.flat())
        if exclusive := scores.classes[scores.classes.independent :]:
            values["confusion"] = _confusion_chart(exclusive, scores.metrics["confusion"])
        self.log_metrics({f"test/{name}": value for name, value in values.items()})

    def _start(self) -> Any:
        import wandb

        # Lightning would log to a run that the user's own program has open, whose settings may not be private.
        users_run = wandb.run
        wandb.run = None
        try:
            with _explained():
                return self.experiment
        finally:
            wandb.run = users_run


def _holds_path(name: str, value: Any) -> bool:
    """A user's own classes may take paths under any name, so the values are looked at too."""
    leaf = name.rpartition(".")[2]
    if leaf in _PATH_SETTINGS or name.startswith("trainer.logger"):
        return True
    if isinstance(value, Mapping):
        return any(_holds_path(str(key), inner) for key, inner in value.items())
    if isinstance(value, list | tuple):
        return any(_holds_path(name, inner) for inner in value)
    if not isinstance(value, str | os.PathLike):
        return False
    text = os.fspath(value)
    may_have_slash = leaf == "monitor" or text.startswith("hf-hub:")
    return os.path.isfile(text) or (not may_have_slash and ("/" in text or "\\" in text))


def _confusion_chart(classes: Sequence[str], counts: Sequence[Sequence[int]]) -> Any:
    import wandb

    cells = [
        [true, called, count]
        for true, row in zip(classes, counts, strict=True)
        for called, count in zip(classes, row, strict=True)
    ]
    fields = {name: name for name in ("Actual", "Predicted", "nPredictions")}
    return wandb.plot_table("wandb/confusion_matrix/v1", wandb.Table(list(fields), cells), fields)


def _identity(tracking: Tracking, folder: Path, job_type: str, home: Path) -> dict[str, Any]:
    """Return what names the folder's earlier run, or a new one if another project or account is named now."""
    group = tracking.group or home.name
    name = job_type if job_type == "summary" else folder.name
    own = {"project": tracking.project, "entity": tracking.entity, "group": group, "name": name, "job_type": job_type}
    stored = read_json(folder / _IDENTITY) if (folder / _IDENTITY).exists() else {}
    if stored and all(own[key] in (stored.get(key), getattr(Tracking, key)) for key in ("project", "entity")):
        return {key: stored.get(key) for key in (*own, "id")}
    return own


@contextmanager
def _explained() -> Iterator[None]:
    import wandb

    try:
        yield
    except wandb.Error as error:
        raise InputError(f"W&B did not start ({error}). Run `wandb login`, or use --wandb.mode offline.") from error
