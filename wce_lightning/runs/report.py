"""A run's report, with the words in which its tasks describe themselves."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wce_lightning.evaluation.frames.results import Results
from wce_lightning.reporting.run.report import write_report_page
from wce_lightning.training.tasks import Task


def write_report(results: Results, page: Path, with_frames: bool = True) -> None:
    """Write the page, and its figures as PDF in a folder beside it."""
    write_report_page(results, page, task_description, with_frames)


def task_description(class_path: str, settings: Mapping[str, Any]) -> str | None:
    """Return what the task of stored settings says of itself, or None if it is not imported or says nothing.

    A description is not inherited, since a subclass may change any part of the method. Nothing is imported here,
    since the settings may be a stranger's.
    """
    module, _, name = class_path.rpartition(".")
    task = getattr(sys.modules.get(module), name, None)
    if isinstance(task, type) and issubclass(task, Task) and "describe" in vars(task):
        return task.describe(settings)
    return None
