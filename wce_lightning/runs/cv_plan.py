"""The settings that all folds of a cross-validation share, checked once and stored for the folds' processes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from wce_lightning.arguments.mistakes import parameters
from wce_lightning.arguments.words import CONFIG_FLAGS, option_values, read_config_file
from wce_lightning.errors import InputError, first_few
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.runs.run_folder import CHANGED_DATA, changed_settings, is_used, read_config, write_config
from wce_lightning.runs.settings import FitSettings
from wce_lightning.storage.files import read_json, write_json
from wce_lightning.storage.run_folder import CONFIG, PLAN
from wce_lightning.training.tasks import Task

PROBE = "probe.yaml"
Tree = Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    configs: Mapping[str, Tree]  # the settings of each stage, by file name
    defaults: Tree
    folds: Sequence[int]
    data: str  # its fingerprint

    def with_seed(self, seed: int | None, experiment: str = "") -> "Plan":
        """In W&B, the folds of each seed form a group of their own."""
        wandb = dict(self.configs[CONFIG]["wandb"])
        if experiment:
            wandb["group"] = f"{wandb['group'] or experiment}-seed-{seed}"
        own = {"seed_everything": seed, "wandb": wandb}
        return replace(self, configs={name: {**config, **own} for name, config in self.configs.items()})

    def store(self, out: Path, seeds: Sequence[int] = ()) -> None:
        """With `seeds`, the folder holds a cross-validation for each. They add to its earlier ones."""
        with exclusively(out):
            stored = _read_plan(out)
            if stored:
                self._refuse_mixing(out, stored, bool(seeds))
            several = {"seeds": sorted({*stored.get("seeds", ()), *seeds})} if seeds else {}
            # First, since it is what marks the other files as this command's.
            write_json(out / PLAN, {"folds": list(self.folds), "data": self.data, **several})
            for name, config in self.configs.items():
                write_config(out / name, config)

    def _refuse_mixing(self, out: Path, stored: Tree, with_seeds: bool) -> None:
        if with_seeds != ("seeds" in stored):
            how = "without" if with_seeds else "with"
            raise InputError(f"{out} was made {how} --seeds. Run it {how} that flag again, or use a new --out.")
        changes: list[str] = []
        for name, config in self.configs.items():
            if not changes and (out / name).exists():
                whose, defaults = ("the probe's ", {}) if name == PROBE else ("", self.defaults)
                changes = [whose + one for one in changed_settings(read_config(out, name), config, defaults, True)]
        if changes := changes or [CHANGED_DATA] * (stored["data"] != self.data):
            raise InputError(
                f"{out} holds folds with other settings; this changed: {first_few(changes)}. Use a new --out."
            )


def exclusively(out: Path) -> FileLock:
    """Folds that run at the same time take turns at the files that they share."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from error
    return FileLock(out / ".cv.lock")


def stored_seeds(out: Path) -> list[int]:
    return list(_read_plan(out)["seeds"])


def make_plan(out: Path, args: Sequence[str], probe_configs: Sequence[str], folds: Sequence[int]) -> Plan:
    """Do all that would fail every fold. Nothing is written."""
    if option_values(args, "--data.fold"):
        raise InputError("`wce cv` chooses the fold itself. Use --folds K to run only some.")
    settings, is_new = FitSettings(args, command="cv"), not _read_plan(out)
    if settings.config.data.test_fraction == 0:
        raise InputError("With data.test_fraction 0 there is nothing to test on. Remove it, or use `wce fit`.")
    settings.tracking.require_account()
    settings.build()
    config, fold = settings.resolved(), settings.datamodule.fold
    config["data"]["fold"] = None
    configs: dict[str, Mapping[str, Any]] = {CONFIG: config}
    if recipe := settings.model.followed_by:
        configs[PROBE] = probe_settings(config, recipe, option_values(args, *CONFIG_FLAGS)[:1], probe_configs)
    elif probe_configs:
        raise InputError("--probe sets the second stage of DSCL, and this experiment has one stage. Remove it.")
    if unknown := set(folds) - set(fold.numbers):
        raise InputError(
            f"The split has no fold {first_few(sorted(unknown))}. Its folds are {first_few(fold.numbers, 20)}."
        )
    if is_new:
        settings.model.initialise()  # the weights may not be there to be had
    return Plan(configs, settings.defaults(), fold.numbers, fold.fingerprints["data"])


def probe_settings(pretraining: Tree, recipe: str, experiment: Sequence[str], configs: Sequence[str]) -> Tree:
    """Pretraining's settings, then the probe's recipe except where overlays and flags spoke, then `configs`."""
    own = read_config_file(str(EXPERIMENTS / recipe))
    as_written = FitSettings(["--config", *experiment]).resolved() if experiment else {}
    shared = parameters(Task, "model")
    carried = {
        **pretraining,
        "data": {**pretraining["data"], "augmentation": {**pretraining["data"]["augmentation"], "simclr": False}},
        "model": {
            "class_path": own["model"].pop("class_path"),
            "init_args": {
                name: one for name, one in pretraining["model"]["init_args"].items() if f"model.{name}" in shared
            },
        },
    }
    layers = [json.dumps(_overlaid(carried, own, as_written)), *configs]
    # Any timm name passes the parser; each fold gives its own run instead.
    words = [word for layer in layers for word in ("--config", layer)]
    settings = FitSettings([*words, "--model.encoder", "resnet18"]).resolved()
    del settings["model"]["init_args"]["encoder"]
    return settings


def _overlaid(values: Tree, own: Tree, as_written: Tree) -> Tree:
    """`values`, with those of `own` in place of the ones that still are as the experiment has them."""
    result = dict(values)
    for name, value in own.items():
        if isinstance(value, Mapping) and isinstance(values.get(name), Mapping):
            result[name] = _overlaid(values[name], value, as_written.get(name) or {})
        elif name not in values or values[name] == as_written.get(name):
            result[name] = value
    return result


def _read_plan(out: Path) -> Tree:
    """Empty for a free folder. A folder of other files is refused."""
    if not is_used(out):
        return {}
    stored = read_json(out / PLAN) if (out / PLAN).is_file() else None
    if not (isinstance(stored, dict) and {"folds", "data"} <= set(stored)):
        raise InputError(f"{out} already exists and is not from `wce cv`. Choose another --out.")
    return stored
