"""Weights & Biases. Nothing is imported, written or sent unless a mode is chosen."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.runs.run_folder import flatten
from wce_lightning.storage.files import read_json, write_json

_IDENTITY = ".wandb.json"
_PATHS = (
    *("data.root", "data.keep_split", "data.unlabelled", "trainer.default_root_dir", "trainer.logger"),
    *(f"model.init_args.{name}" for name in ("encoder", "weights", "teacher", "calibration")),
)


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
        if self.mode == "online":
            import wandb

            with _explained():
                wandb.login(force=True)


@dataclass(frozen=True)
class Tracker:
    """Logs to one W&B run, or nowhere."""

    run: Any = None
    frames: bool = False
    prefix: str = ""

    def settings(self, settings: Mapping[str, Any]) -> None:
        if self.run:
            public = {
                self.prefix + key: value for key, value in flatten(settings).items() if not key.startswith(_PATHS)
            }
            self.run.config.update(public, allow_val_change=True)

    def epoch(self, row: Mapping[str, float], views: Path) -> None:
        if self.run:
            import wandb

            picture = {"views": wandb.Image(str(views))} if self.frames and views.exists() else {}
            self.run.log({self.prefix + name: value for name, value in {**row, **picture}.items()})

    def scores(self, scores: Scores) -> None:
        if not self.run:
            return
        values: dict[str, Any] = dict(scores.flat())
        if exclusive := scores.classes[scores.classes.independent :]:
            values["confusion"] = _confusion_chart(exclusive, scores.metrics["confusion"])
        self.run.log({f"test/{name}": value for name, value in values.items()})


def _confusion_chart(classes: Sequence[str], counts: Sequence[Sequence[int]]) -> Any:
    import wandb

    cells = [
        [true, called, count]
        for true, row in zip(classes, counts, strict=True)
        for called, count in zip(classes, row, strict=True)
    ]
    fields = {name: name for name in ("Actual", "Predicted", "nPredictions")}
    return wandb.plot_table("wandb/confusion_matrix/v1", wandb.Table(list(fields), cells), fields)


@contextmanager
def tracked(tracking: Tracking, folder: Path, job_type: str, within: Path | None = None) -> Iterator[Tracker]:
    """Log to the W&B run of `folder`, which later commands continue. A fold keeps its files `within` its cv."""
    if tracking.mode == "disabled":
        yield Tracker()
        return
    import wandb

    # By default W&B also records the host, the console, the code and the installed packages.
    private = wandb.Settings(
        host="",
        console="off",
        disable_git=True,
        disable_code=True,
        x_disable_meta=True,
        x_disable_machine_info=True,
        x_disable_stats=True,
        x_save_requirements=False,
        silent=True,
    )
    home, identity = within or folder, _identity(tracking, folder, job_type, within or folder)
    with _explained():
        run = wandb.init(mode=tracking.mode, dir=home, settings=private, reinit="create_new", **identity)
    exit_code = 1
    try:
        write_json(folder / _IDENTITY, identity | {"id": run.id})
        for prefix in ("", "pretrain/"):
            for kind in ("train", "val"):
                run.define_metric(f"{prefix}{kind}/*", step_metric=f"{prefix}epoch")
        yield Tracker(run, tracking.frames)
        exit_code = 0
    finally:
        run.finish(exit_code)  # `with run:` would print a traceback
    if tracking.mode == "offline" and not within:
        note(f"To upload to W&B: wandb sync {shlex.quote(str(folder / 'wandb'))}/offline-run-*")


def _identity(tracking: Tracking, folder: Path, job_type: str, home: Path) -> dict[str, Any]:
    """The folder's earlier run, unless another project or account is named now."""
    group = tracking.group or home.name
    name = job_type if job_type == "summary" else folder.name
    own = {"project": tracking.project, "entity": tracking.entity, "group": group, "name": name, "job_type": job_type}
    stored = read_json(folder / _IDENTITY) if (folder / _IDENTITY).exists() else {}
    if stored and all(own[key] in (stored.get(key), getattr(Tracking, key)) for key in ("project", "entity")):
        return {key: stored.get(key) for key in (*own, "id")} | {"resume": "allow"}
    return own


@contextmanager
def _explained() -> Iterator[None]:
    import wandb

    try:
        yield
    except wandb.Error as error:
        raise InputError(f"W&B did not start ({error}). Run `wandb login`, or use --wandb.mode offline.") from error
