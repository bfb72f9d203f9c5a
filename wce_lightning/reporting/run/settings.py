"""What a page says of a model's settings, without this machine's paths."""

from collections.abc import Sequence
from typing import Any

from wce_lightning.evaluation.frames.results import Results
from wce_lightning.models.hub import PREFIX
from wce_lightning.reporting.pages import without_folders
from wce_lightning.reporting.run.recipes import Recipe, headed_stages, trained_in
from wce_lightning.storage.private import PATH_SETTINGS

LOCAL = "a local file"  # stands for every path
_TRAINER = ("max_epochs", "precision", "devices", "num_nodes", "accumulate_grad_batches", "gradient_clip_val")


def run_settings(results: Results, recipes: Sequence[Recipe]) -> dict[str, dict[str, Any]]:
    """Return the settings of each stage of training, by its heading."""
    shown = {}
    for heading, _, stage in headed_stages(recipes):
        config, fold = stage.config, stage.data.get("fold") if len(stage.curves) < 2 else "each"
        parts = {
            "seed": results.metrics.get("seeds", config["seed_everything"]),
            "model": {"class": stage.task, **config["model"].get("init_args", {})},
            "data": {**stage.data, "fold": results.metrics.get("folds", fold)},
            "trainer": {name: config["trainer"][name] for name in _TRAINER},
        }
        shown[heading] = public(parts)
    return shown


def run_name(results: Results) -> str:
    """Return the name of the run's folder. The folder of a test on other data is named after that data."""
    home = trained_in(results)
    return home.name if home == results.folder else f"{home.name}, on other data"


def public(value: Any, name: str = "") -> Any:
    """Return settings with `LOCAL` in place of each path."""
    if isinstance(value, dict):
        return {key: public(one, key) for key, one in value.items()}
    if isinstance(value, list):
        return [public(one, name) for one in value]
    if isinstance(value, str):
        # A run is stored as a whole path.
        is_backbone = name == "encoder" and (value.startswith(PREFIX) or not {"/", "\\"} & set(value))
        is_path = (name in PATH_SETTINGS and not is_backbone) or without_folders(value) != value
        return LOCAL if is_path else value
    return value
