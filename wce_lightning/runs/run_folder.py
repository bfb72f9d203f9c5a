"""A run folder: who may write it, and the record of what was run."""

import os
import platform
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import yaml

from wce_lightning import __version__
from wce_lightning.arguments.config_text import NAMES, load
from wce_lightning.console import note
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.backends.devices import device_name
from wce_lightning.storage.files import read_json, write_text
from wce_lightning.storage.run_folder import CONFIG, RECORD

CHANGED_DATA = "the data (a frame or label was added, removed or edited)"
_LIBRARIES = ("torch", "torchvision", "pytorch-lightning", "torchmetrics", "timm", "albumentations", "numpy")
# These change where or how fast a run goes, not what it computes. Fingerprints guard the data.
_FREE_TO_CHANGE = (
    *("wandb.", "data.root", "data.num_workers", "data.cache_gb"),
    *("trainer.logger", "trainer.log_every_n_steps", "trainer.default_root_dir", "trainer.enable_progress_bar"),
    *("model.init_args.checkpoint_activations", "model.init_args.winograd"),
)
# A resumed run may go on for longer, and takes all its weights from its own checkpoint.
_FREE_ON_RESUME = (
    *("trainer.max_epochs", "trainer.max_steps", "trainer.max_time"),
    *("model.init_args.encoder", "model.init_args.weights", "model.init_args.teacher"),
)


def is_used(folder: Path) -> bool:
    return folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*"))


def read_record(folder: Path) -> dict[str, Any]:
    """The content of `run.json`, which marks the folder as a run. Empty for any other folder."""
    record = read_json(folder / RECORD) if (folder / RECORD).is_file() else None
    return record if isinstance(record, dict) and "fingerprints" in record else {}


def read_config(folder: Path, name: str = CONFIG) -> dict[str, Any]:
    """The stored settings as plain values. Nothing that they name is imported."""
    try:
        return dict(load((folder / name).read_text(encoding="utf-8")))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{folder / name} is damaged. Restore it, or choose another --out.") from error


def write_config(file: Path, settings: Mapping[str, Any]) -> None:
    """A file that a person has laid out or annotated is kept."""
    text = file.read_text(encoding="utf-8") if file.exists() else ""
    if text and text != _as_yaml(yaml.safe_load(text)):
        note(f"{file} was edited by hand, so it is kept as it is.")
    else:
        write_text(file, _as_yaml(dict(settings)))


def changed_settings(
    before: Mapping[str, Any], now: Mapping[str, Any], defaults: Mapping[str, Any], strict: bool = False
) -> list[str]:
    """A setting that only `now` has came with a later version, whose default keeps the old behaviour."""
    old, new = {**defaults, **flatten(before)}, flatten(now)
    free = _FREE_TO_CHANGE if strict else _FREE_TO_CHANGE + _FREE_ON_RESUME
    for name in old.keys() - new.keys():  # one that was empty may have gained settings of its own
        inner = {key.removeprefix(f"{name}."): value for key, value in new.items() if key.startswith(f"{name}.")}
        new[name] = inner or defaults.get(name)
    return [
        f"{name.replace('.init_args', '')} from {value} to {new[name]}"
        for name, value in old.items()
        if value != new[name] and not name.startswith(free)
    ]


def refuse_changes(
    folder: Path, settings: Mapping[str, Any], defaults: Mapping[str, Any], fingerprints: Mapping[str, str]
) -> None:
    stored = read_record(folder)["fingerprints"]
    changes = changed_settings(read_config(folder), settings, defaults) if (folder / CONFIG).exists() else []
    causes = {"data": CHANGED_DATA, "split": "the split"}
    if changes := changes or [cause for name, cause in causes.items() if stored[name] != fingerprints[name]][:1]:
        raise InputError(
            f"Cannot resume {folder}, since this changed: {first_few(changes)}. Undo it, or use a new --out."
        )


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        nested = isinstance(value, Mapping) and value and name not in NAMES
        flat |= flatten(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return flat


def provenance(device: torch.device, devices: int) -> dict[str, Any]:
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {
            "wce-lightning": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
        "commit": _commit(),
        "hardware": {
            "system": platform.platform(),
            "processor": f"{platform.machine()}, {os.cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}",
            "device": device_name(device),
            "devices": devices,
        },
    }


def _as_yaml(settings: Any) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def _commit() -> str | None:
    """The commit of the checkout that this code runs from, or None when it is installed."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None
