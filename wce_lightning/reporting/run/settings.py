"""What a page says of how a model was trained, without this machine's paths."""

from pathlib import Path
from typing import Any

from wce_lightning.evaluation.frames.results import Results
from wce_lightning.reporting.pages import without_folders
from wce_lightning.storage.private import PATH_SETTINGS
from wce_lightning.storage.run_folder import CONFIG, PRETRAINING_CONFIG, RunFolder

LOCAL = "a local file"  # stands for every path
_TRAINER = ("max_epochs", "precision", "devices", "num_nodes", "accumulate_grad_batches", "gradient_clip_val")


def run_settings(results: Results) -> dict[str, dict[str, Any]]:
    """Return the settings of each stage of training."""
    folder = RunFolder(_trained_in(results))
    shown = {}
    for title, file in (("Pretraining", PRETRAINING_CONFIG), ("Training", CONFIG)):
        if config := folder.settings(file):
            data = config["data"].get("init_args", config["data"])
            parts = {
                "seed": results.metrics.get("seeds", config["seed_everything"]),
                "model": {"class": config["model"]["class_path"].rpartition(".")[2], **config["model"]["init_args"]},
                "data": data | {"fold": results.metrics.get("folds", data.get("fold"))},
                "trainer": {name: config["trainer"][name] for name in _TRAINER},
            }
            shown[title] = _public(parts)
    return shown


def run_name(results: Results) -> str:
    """Return the name of the run's folder. The folder of a test on other data is named after that data."""
    trained_in = _trained_in(results)
    return f"{trained_in.name}, on other data" if trained_in == results.folder.parent else results.folder.name


def run_record(results: Results) -> dict[str, Any] | None:
    """Return the content of the run's `run.json`, or None if the results lie elsewhere."""
    return RunFolder(_trained_in(results)).record() or None


def _trained_in(results: Results) -> Path:
    """Scores on other data lie, by default, in a folder inside the run's."""
    folder = results.runs[0]
    return folder.parent if folder.name.startswith("on-") and not (folder / CONFIG).exists() else folder


def _public(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _public(one, key) for key, one in value.items()}
    if isinstance(value, list):
        return [_public(one, name) for one in value]
    if isinstance(value, str):
        is_backbone = name == "encoder" and "/" not in value and "\\" not in value  # a run is stored as a whole path
        is_path = (name in PATH_SETTINGS and not is_backbone) or without_folders(value) != value
        return LOCAL if is_path else value
    return value
