"""`wce fit`."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PathLike
from wce_lightning.runs.fitting import train
from wce_lightning.runs.python_values import Config, PythonValues, Section
from wce_lightning.runs.settings import FitSettings


def fit(
    *words: PathLike,
    config: Config | Sequence[Config] | None = None,
    model: Section | None = None,
    data: Section | PathLike | None = None,
    trainer: Mapping[str, Any] | None = None,
    wandb: Mapping[str, Any] | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    **settings: Any,
) -> Path:
    """Train a model, and return its run folder.

    Args:
        words: The words of a command line after `wce fit`. They win over `config`, and the other arguments over them.
        config: An experiment's file or a mapping like one, or a list of them in which later ones win.
        model: A task's class, or a mapping of its arguments, which may name the class as `class_path`.
        data: A mapping of the data's settings, or only its root, or a data module's class.
        trainer: A mapping of the arguments of Lightning's Trainer.
        wandb: A mapping of the settings of Weights & Biases, such as `{"mode": "offline"}`.
        seed: The seed of the weights and the batches.
        out: The run folder. By default, runs/ and the first config's name.
        resume: Continue from the last saved epoch.
        settings: Single settings, such as `data_root="frames"` or `trainer_max_epochs=3`.
    """
    sections = {"model": model, "data": data, "trainer": trainer, "wandb": wandb, "seed_everything": seed, "out": out}
    given = {name: value for name, value in sections.items() if value is not None} | settings
    if resume:
        given["resume"] = True
    if given or config:
        how_to_go_on = "To continue, call it again with resume=True."
    else:
        typed = [str(word) for word in words if word != "--resume"]
        how_to_go_on = f"Continue with:\n  {shlex.join(['wce', 'fit', *typed, '--resume'])}"
    with PythonValues() as values:
        checked = FitSettings(values.layers(words, config, given))
        run = train(checked, how_to_go_on)
    if checked.trainer.is_global_zero:
        print(f"Saved {checked.config.out}. Next:\n  {shlex.join(_next_command(checked))}")
    return run.path


def main(args: Sequence[str]) -> None:
    """Run the command with the words that follow its name."""
    fit(*args)


def _next_command(settings: FitSettings) -> list[str]:
    run = settings.config.out.rstrip("/")
    recipe = settings.model.followed_by
    if recipe:
        overlays = [str(layer.file) for layer in settings.layers if layer.file and layer.file.parent.name == "overlays"]
        configs = [word for file in (f"experiments/{recipe}", *overlays) for word in ("--config", file)]
        return ["wce", "fit", *configs, "--model.encoder", run, "--out", f"{run}-probe"]
    if not len(settings.datamodule.fold.rows("test")):
        return ["wce", "predict", run, "FRAMES"]
    if settings.tracking.mode == "disabled":
        return ["wce", "test", run]
    return ["wce", "test", run, "--wandb.mode", settings.tracking.mode]
