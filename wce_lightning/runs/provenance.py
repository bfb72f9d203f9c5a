"""With which code and on which machine a run was made."""

import os
import platform
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer

from wce_lightning import __version__
from wce_lightning.inference.backends.devices import device_name

_LIBRARIES = ("torch", "torchvision", "pytorch-lightning", "torchmetrics", "timm", "albumentations", "numpy")


def provenance(trainer: Trainer) -> dict[str, Any]:
    """Return the time, the versions, the commit and the hardware, for a run's record."""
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
            "device": device_name(trainer.strategy.root_device),
            "devices": trainer.world_size,
            "precision": trainer.precision,
        },
    }


def _commit() -> str | None:
    """Return the commit of the checkout that this code runs from, or None when it is installed."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None
