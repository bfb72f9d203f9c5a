"""Whether the cross-validation that calibrates a final model speaks for it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wce_lightning.errors import first_few
from wce_lightning.runs.cv_plan import PROBE
from wce_lightning.runs.run_folder import CHANGED_DATA, changed_settings, flatten, read_config
from wce_lightning.storage.files import read_json
from wce_lightning.storage.run_folder import CONFIG, PLAN

_RECIPE = (
    "model.",
    *(f"data.{name}" for name in ("image_size", "source_size", "batch_size", "balance", "augmentation")),
    *("trainer.max_epochs", "trainer.max_steps"),
)
# These leave the probabilities as they are, or name an earlier run, which differs from fold to fold.
_APART = (".calibration", ".compile", ".gallery_per_class", ".encoder", ".teacher")


def mismatch(folder: Path, settings: Mapping[str, Any], defaults: Mapping[str, Any], fingerprint: str) -> list[str]:
    """A warning if the run of these settings and this data is no sibling of the folder's folds."""
    theirs = read_config(folder, PROBE if (folder / PROBE).exists() else CONFIG)
    before, now, defaults = map(_recipe, (theirs, settings, defaults))
    if before["model.class_path"] != now["model.class_path"]:
        changes = [f"the method from {before['model.class_path']} to {now['model.class_path']}"]
    else:
        changes = changed_settings(before, now, defaults, strict=True)
    changes += [CHANGED_DATA] * (read_json(folder / PLAN)["data"] != fingerprint)
    warning = (
        f"Warning: the calibration of {folder} may not hold for this model, since this changed: {first_few(changes)}."
    )
    return [warning] * bool(changes)


def _recipe(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(settings)
    return {name: flat[name] for name in flat if name.startswith(_RECIPE) and not name.endswith(_APART)}
