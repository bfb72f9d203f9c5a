"""The settings and records of runs and cross-validations of earlier formats.

These are `config.yaml`, `probe.yaml`, `run.json` and `cv.json`. Neither release put a format number in them, and
format 1 differs from format 2 only by gaps, so the same step fills both.
"""

from collections.abc import Mapping
from typing import Any

from wce_lightning.storage.migrations import Record, defaults, migrated

_SECTIONS = {"seed_everything", "trainer", "model", "data", "wandb"}
_OURS = "wce_lightning."


def is_stored_config(content: Mapping[str, Any]) -> bool:
    """Tell the settings that a run stored from an experiment that a person wrote, which names only some."""
    if "format" in content:
        return True
    trainer = content.get("trainer")
    names_all = isinstance(trainer, Mapping) and {"barebones", "use_distributed_sampler"} <= trainer.keys()
    return names_all and content.keys() >= _SECTIONS


def migrated_config(config: Record, name: object) -> Record:
    """Return stored settings as they are written today, without their format number."""
    return _up_to_date(config, _config_2_to_3, name)


def migrated_record(record: Record, name: object) -> Record:
    """Return the content of a `run.json` in today's format, without its format number."""
    return _up_to_date(record, lambda old: {"stopped_early": False, **old}, name)


def migrated_plan(plan: Record, name: object) -> Record:
    """Return the content of a `cv.json` in today's format, without its format number."""
    return _up_to_date(plan, lambda old: {"seeds": None, **old}, name)


def released_defaults(config: Record) -> Record:
    """Return the defaults that the task and the data module of these settings had in releases 0.1.0 and 0.2.0."""
    model, data = config["model"], config["data"]
    return {
        "model": {"init_args": _defaults_of(model["class_path"], model.get("init_args", {}), defaults.TASKS, "Task")},
        "data": _defaults_of(data.get("class_path"), data, defaults.DATA_MODULES, "FrameDataModule"),
    }


def _defaults_of(class_path: str | None, stored: Record, known: Mapping[str, Record], base: str) -> Record:
    if not class_path or class_path.startswith(_OURS):
        return known.get((class_path or base).rpartition(".")[2], {})
    # A user's class may not take every setting of its base, so only the groups that it stored can have gaps.
    return {name: default for name, default in known[base].items() if name in stored}


def _config_2_to_3(config: Record) -> Record:
    result = defaults.filled(config, released_defaults(config))
    # `false` was the default, with which a terminal still showed progress.
    result["trainer"] = {**config["trainer"], "enable_progress_bar": True}
    return result


def _up_to_date(content: Record, from_2: Any, name: object) -> Record:
    entries = {key: value for key, value in content.items() if key != "format"}
    return migrated(entries, content.get("format", 2), {2: from_2}, name)
