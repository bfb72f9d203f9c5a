"""Whether the cross-validation that calibrates a final model speaks for it."""

from collections.abc import Mapping
from typing import Any

from wce_lightning.errors import first_few
from wce_lightning.runs.changes import CHANGED_DATA, changed_settings, flatten
from wce_lightning.storage.run_folder import PROBE, CvFolder

_RECIPE = (
    "model.",
    "data.image_size",
    "data.source_size",
    "data.batch_size",
    "data.balance",
    "data.augmentation",
    "trainer.max_epochs",
    "trainer.max_steps",
)
# These leave the probabilities as they are, or name an earlier run, which differs from fold to fold.
_APART = (".calibration", ".compile", ".gallery_per_class", ".encoder", ".teacher")


def mismatch(folder: CvFolder, settings: Mapping[str, Any], fingerprint: str) -> str | None:
    """Return a warning if the run of these settings and this data is no sibling of the folder's folds."""
    now = _recipe(settings)
    before = _recipe(folder.settings(PROBE) or folder.settings() or settings)
    if before["model.class_path"] != now["model.class_path"]:
        changes = [f"the method from {before['model.class_path']} to {now['model.class_path']}"]
    else:
        changes = changed_settings(before, now)
    if folder.plan()["data"] != fingerprint:
        changes.append(CHANGED_DATA)
    if not changes:
        return None
    return (
        f"Warning: the calibration of {folder} may not hold for this model, since this changed: {first_few(changes)}."
    )


def _recipe(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(settings)
    return {name: flat[name] for name in flat if name.startswith(_RECIPE) and not name.endswith(_APART)}
