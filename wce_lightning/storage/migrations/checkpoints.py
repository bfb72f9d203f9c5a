"""Checkpoints and exports of earlier formats."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from wce_lightning.storage.migrations import Record, defaults, migrated
from wce_lightning.storage.migrations.meanings import calibration_record, classes_record
from wce_lightning.storage.private import recording_pseudonym

_NO_MEANING: Record = {"roles": {}, "operating": None, "titles": {}, "label_thresholds": {}}


def migrated_checkpoint(content: Record, file: Path | None = None) -> Record:
    """Return a checkpoint's content in today's format. `file` is where it lies, if that is known."""
    stored = content["wce"]["format"]
    settings = _task_settings(file) if stored == 1 and file else {}
    groups = _recorded_groups(file) if stored < 3 and file else {}
    steps = {1: partial(_checkpoint_1_to_2, settings=settings), 2: partial(_checkpoint_2_to_3, groups=groups)}
    return migrated(content, stored, steps, file or "The checkpoint")


def migrated_export(record: Record, name: str) -> Record:
    """Return the record inside an ONNX file in today's format."""
    return migrated(record, record["format"], {1: _export_1_to_2, 2: _export_2_to_3}, name)


def _task_settings(checkpoint: Path) -> Record:
    """Format 1 kept the task's arguments only in the run's config.yaml."""
    try:
        return dict(yaml.safe_load(checkpoint.with_name("config.yaml").read_bytes())["model"]["init_args"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # a checkpoint also works alone
        return {}


def _recorded_groups(checkpoint: Path) -> dict[str, list[str]]:
    """Both formats kept the patients that a run trained on only in its split.csv."""
    if checkpoint.name != "last.ckpt":
        return {}
    try:
        split = pd.read_csv(checkpoint.with_name("split.csv"), usecols=["group", "role"], dtype=str, na_filter=False)
    except (OSError, ValueError):
        return {}
    named = split[~split["group"].str.startswith("~")].drop_duplicates()
    return {role: rows["group"].str.removeprefix("video ").tolist() for role, rows in named.groupby("role")}


def _checkpoint_1_to_2(content: Record, settings: Record) -> Record:
    record = content["wce"]
    added = {"familiarity": None, "built_by": None, "network": None, "layout": None, "hub": {}, **_NO_MEANING}
    if "augmentor" in record:
        record = record | {"augmentor": record["augmentor"] | {"as_authors": False}}
    from_network = {name: record["architecture"][name] for name in ("backbone", "image_size")}
    arguments = {**settings, **from_network, "classes": record["classes"]}
    return content | {"wce": added | record | {"format": 2}, "hyper_parameters": arguments}


def _checkpoint_2_to_3(content: Record, groups: Record) -> Record:
    record = content["wce"]
    result = content | {"wce": _model_2_to_3(record, groups)}
    is_ours = not record["built_by"] or record["built_by"][0].startswith("wce_lightning.")
    if "hyper_parameters" in content and is_ours:
        result["hyper_parameters"] = defaults.filled(
            content["hyper_parameters"], defaults.TASKS.get(record["method"], {})
        )
    return result


def _model_2_to_3(record: Record, groups: Record) -> Record:
    if "members" in record:
        members = [_model_2_to_3(member, {}) for member in record["members"]]
        return {"format": 3, "members": members, "calibration": calibration_record(record)}

    origin = _origin(record["origin"], groups)
    gallery = record["gallery"] and dict(record["gallery"])
    reject_distance, example_names = None, {}
    if gallery:
        reject_distance = gallery.pop("threshold")
        example_names = {f"example {number}": name for number, name in enumerate(gallery.pop("names"), 1)}
        gallery["ids"] = list(example_names)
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
        "example_names": example_names,
        "origin": origin,
    }


def _origin(stored: Record, groups: Record) -> Record:
    origin = dict(stored)
    origin["split"] = origin.pop("description").removesuffix(f", fold {origin['settings']['fold']}")
    for field, role in (("trained_recordings", "train"), ("validated_recordings", "val")):
        origin[field] = tuple(recording_pseudonym(name) for name in groups.get(role, ()))
    if origin["verdict"].startswith("This test leaks: the starting weights"):  # a test now leaves those frames out
        own = origin["verdict"].partition("will not hold on new patients.")[2].strip()
        origin |= {"verdict": own or "The check of this split found no leak.", "leaks": bool(own)}
    return origin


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
