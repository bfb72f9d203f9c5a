"""Checkpoints and exports of earlier formats."""

from functools import partial
from pathlib import Path
from typing import Any

import yaml

from wce_lightning.storage.migrations import Record, defaults, migrated
from wce_lightning.storage.migrations.meanings import calibration_record, classes_record

_NO_MEANING: Record = {"roles": {}, "operating": None, "titles": {}, "label_thresholds": {}}


def migrated_checkpoint(content: Record, file: Path | None = None) -> Record:
    """Return a checkpoint's content in today's format. `file` is where it lies, if that is known."""
    stored = content["wce"]["format"]
    settings = _task_settings(file) if stored == 1 and file else {}
    steps = {1: partial(_checkpoint_1_to_2, settings=settings), 2: _checkpoint_2_to_3}
    return migrated(content, stored, steps, file or "The checkpoint")  # type: ignore[arg-type]


def migrated_export(record: Record, name: str) -> Record:
    """Return the record inside an ONNX file in today's format."""
    return migrated(record, record["format"], {1: _export_1_to_2, 2: _export_2_to_3}, name)


def _task_settings(checkpoint: Path) -> Record:
    """Format 1 kept the task's arguments only in the run's config.yaml."""
    try:
        return dict(yaml.safe_load(checkpoint.with_name("config.yaml").read_bytes())["model"]["init_args"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # a checkpoint also works alone
        return {}


def _checkpoint_1_to_2(content: Record, settings: Record) -> Record:
    record = content["wce"]
    added = {"familiarity": None, "built_by": None, "network": None, "layout": None, "hub": {}, **_NO_MEANING}
    from_network = {name: record["architecture"][name] for name in ("backbone", "image_size")}
    arguments = {**settings, **from_network, "classes": record["classes"]}
    return content | {"wce": added | record | {"format": 2}, "hyper_parameters": arguments}


def _checkpoint_2_to_3(content: Record) -> Record:
    record = content["wce"]
    result = content | {"wce": _model_2_to_3(record)}
    is_ours = not record["built_by"] or record["built_by"][0].startswith("wce_lightning.")
    if "hyper_parameters" in content and is_ours:
        result["hyper_parameters"] = defaults.filled(
            content["hyper_parameters"], defaults.TASKS.get(record["method"], {})
        )
    return result


def _model_2_to_3(record: Record) -> Record:
    if "members" in record:
        members = [_model_2_to_3(member) for member in record["members"]]
        return {"format": 3, "members": members, "calibration": calibration_record(record)}

    origin = dict(record["origin"])
    origin["split"] = origin.pop("description").removesuffix(f", fold {origin['settings']['fold']}")
    gallery = record["gallery"] and dict(record["gallery"])
    reject_distance = gallery.pop("threshold") if gallery else None
    independent = record["architecture"].get("independent", 0)
    listed = origin["settings"].get("roles") or ()
    unchanged = ("method", "preprocessing", "familiarity", "built_by", "layout", "hub", "augmentor")
    return {
        **{name: record[name] for name in unchanged if name in record},
        "format": 3,
        "architecture": _architecture(record["architecture"]),
        "network": _with_architectures(record["network"]),
        "classes": classes_record(record["classes"], record, independent, listed),
        "calibration": calibration_record(record, float(record["temperature"]), reject_distance),
        "gallery": gallery,
        "origin": origin,
    }


def _architecture(stored: Record) -> Record:
    """Which outputs are independent labels is now said by the classes alone."""
    return defaults.ARCHITECTURE | {name: value for name, value in stored.items() if name != "independent"}


def _with_architectures(value: Any) -> Any:
    """The arguments of a user's own network may hold an architecture at any depth."""
    if isinstance(value, dict):
        return {
            key: _architecture(inner) if key == "wce.Architecture" else _with_architectures(inner)
            for key, inner in value.items()
        }
    return type(value)(map(_with_architectures, value)) if isinstance(value, list | tuple) else value


def _export_1_to_2(record: Record) -> Record:
    return record | {"format": 2, "meaning": _NO_MEANING | {"independent": 0}, "seal": None}


def _export_2_to_3(record: Record) -> Record:
    meaning = record["meaning"]
    return {
        "format": 3,
        **classes_record(record["classes"], meaning, meaning["independent"]),
        "calibration": calibration_record(meaning, reject_distance=record["threshold"]),
        **{name: record[name] for name in ("preprocessing", "examples", "seal")},
    }
