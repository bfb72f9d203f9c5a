"""Comparing the settings that a folder has stored with those that are asked for now."""

from collections.abc import Mapping
from typing import Any

from wce_lightning.arguments.config_text import NAMES
from wce_lightning.storage.migrations.settings import released_defaults

CHANGED_DATA = "the data (a frame or label was added, removed or edited, or this version reads its table differently)"
# These change where or how fast a run goes, not what it computes. Fingerprints guard the data.
_FREE_TO_CHANGE = (
    "wandb.",
    "data.root",
    "data.num_workers",
    "data.cache_gb",
    "trainer.logger",
    "trainer.log_every_n_steps",
    "trainer.default_root_dir",
    "trainer.enable_progress_bar",
    "model.init_args.checkpoint_activations",
    "model.init_args.winograd",
)
# A resumed run may go on for longer, and takes all its weights from its own checkpoint.
_FREE_ON_RESUME = (
    "trainer.max_epochs",
    "trainer.max_steps",
    "trainer.max_time",
    "model.init_args.encoder",
    "model.init_args.weights",
    "model.init_args.teacher",
)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings by dotted name. A mapping of class or column names stays one value."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping) and value and name not in NAMES:
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def changed_settings(before: Mapping[str, Any], now: Mapping[str, Any], resuming: bool = False) -> list[str]:
    """Describe each change that matters. A setting that only `now` has came with a library or a user's class."""
    old = {"data.class_path": None, **flatten(before)}
    new = flatten(now)
    free: tuple[str, ...] = _FREE_TO_CHANGE + _FREE_ON_RESUME if resuming else _FREE_TO_CHANGE
    if None in (old.get("trainer.precision"), new.get("trainer.precision")):  # then it follows the machine
        free += ("trainer.precision",)
    for name in old.keys() - new.keys():  # one that was empty may have gained settings of its own
        inner = {key.removeprefix(f"{name}."): value for key, value in new.items() if key.startswith(f"{name}.")}
        new[name] = inner or None
    return [
        f"{name.replace('.init_args', '')} from {value} to {new[name]}"
        for name, value in old.items()
        if value != new[name] and not name.startswith(free)
    ]


def defaults_in_use(stored: dict[str, Any]) -> dict[str, Any]:
    """Return, by dotted name, the stored settings that are an earlier release's defaults.

    The command that made a folder did not have to name them, so it continues with them whatever today's are.
    """
    values = flatten(stored)
    released = flatten(released_defaults(stored))
    return {name: default for name, default in released.items() if name in values and values[name] == default}
