import shlex
from collections.abc import Sequence
from pathlib import Path

from wce_lightning.arguments import PathLike
from wce_lightning.arguments.words import CONFIG_FLAGS, option_values
from wce_lightning.runs.fitting import train
from wce_lightning.runs.settings import FitSettings


def fit(*args: PathLike) -> Path:
    """Train a model and return its run folder. `args` are the words of the command line after `wce fit`."""
    words = [str(word) for word in args]
    settings = FitSettings(words)
    again = shlex.join(["wce", "fit", *(word for word in words if word != "--resume"), "--resume"])
    out = train(settings, f"The run is saved up to its last validation. Continue with:\n  {again}")
    if settings.trainer.is_global_zero:
        print(f"Saved {settings.config.out}. Next:\n  {shlex.join(_next_command(settings, words))}")
    return out


def main(args: Sequence[str]) -> None:
    fit(*args)


def _next_command(settings: FitSettings, words: Sequence[str]) -> list[str]:
    run = settings.config.out.rstrip("/")
    if not (recipe := settings.model.followed_by):
        if not len(settings.datamodule.fold.rows("test")):
            return ["wce", "predict", run, "FRAMES"]
        mode = settings.tracking.mode
        return ["wce", "test", run, *(["--wandb.mode", mode] if mode != "disabled" else [])]
    overlays = [file for file in option_values(words, *CONFIG_FLAGS) if Path(file).parent.name == "overlays"]
    configs = [word for file in (f"experiments/{recipe}", *overlays) for word in ("--config", file)]
    return ["wce", "fit", *configs, "--model.encoder", run, "--out", f"{run}-probe"]
