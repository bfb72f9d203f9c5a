"""How the models behind some scores were trained, as far as their folders still say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from wce_lightning.evaluation.frames.results import Results
from wce_lightning.storage.files import digest, read_json
from wce_lightning.storage.run_folder import (
    CHECKPOINT,
    CONFIG,
    CURVES,
    METRICS,
    PRETRAINING_CONFIG,
    PRETRAINING_CURVES,
    SOURCES,
    SPLIT,
    RunFolder,
)
from wce_lightning.text import from_cells

_STAGES = {"Pretraining": (PRETRAINING_CONFIG, PRETRAINING_CURVES), "Training": (CONFIG, CURVES)}


@dataclass(frozen=True)
class Stage:
    """One `wce fit`, or the same stage of several folds."""

    title: str
    config: Mapping[str, Any]  # as stored, with this machine's paths
    curves: Sequence[pd.DataFrame]  # of each fold

    @property
    def task(self) -> str:
        """The name of the task's class."""
        return str(self.config["model"]["class_path"].rpartition(".")[2])

    @property
    def data(self) -> Mapping[str, Any]:
        """The data module's settings."""
        data = dict(self.config["data"])
        return {**data.pop("init_args", {}), **data}


@dataclass(frozen=True)
class Recipe:
    """Runs with the same settings: one run, or the folds of a cross-validation."""

    stages: Sequence[Stage]
    splits: Sequence[pd.DataFrame]  # each run's `split.csv`, or none if one is missing
    record: Mapping[str, Any]  # the first run's `run.json`


def read_recipes(results: Results) -> list[Recipe]:
    """Return one recipe, or those that an ensemble joins. It is empty unless all of them are known."""
    home = trained_in(results)
    if (home / SOURCES).is_file():
        each = [_runs_in(home / source) for source in read_json(home / SOURCES)["sources"]]
    else:
        each = [results.runs if home == results.folder else _runs_in(home)]
    members = results.metrics["model"].get("members")
    if members and members != sum(map(len, each)):  # more folds have finished since the test
        return []
    recipes = [_recipe(runs) for runs in each if runs and (runs[0] / CONFIG).is_file()]
    return recipes if len(recipes) == len(each) else []


def headed_stages(recipes: Sequence[Recipe]) -> list[tuple[str, Recipe, Stage]]:
    """Return every stage, after its heading and its recipe."""
    return [
        (f"{stage.title} of recipe {number}" if len(recipes) > 1 else stage.title, recipe, stage)
        for number, recipe in enumerate(recipes, 1)
        for stage in recipe.stages
    ]


def trained_in(results: Results) -> Path:
    """Return the folder of the model that was scored. Scores on other data lie, by default, in a folder inside it."""
    folder = results.folder
    if not folder.name.startswith("on-") or (folder / CONFIG).exists():
        return folder
    checkpoint, tested = folder.parent / CHECKPOINT, results.scores.provenance.checkpoint
    has_changed = tested and checkpoint.exists() and digest(checkpoint) != tested
    return folder if has_changed else folder.parent


def read_splits(runs: Sequence[Path]) -> list[pd.DataFrame]:
    """Return each run's `split.csv`, or nothing if one is missing."""
    files = [run / SPLIT for run in runs]
    if not all(file.exists() for file in files):
        return []
    return [from_cells(pd.read_csv(file, dtype=str, keep_default_na=False)) for file in files]


def _runs_in(folder: Path) -> list[Path]:
    tested = [*folder.glob(f"fold-*/{METRICS}"), *folder.glob(f"seed-*/fold-*/{METRICS}")]
    return sorted(file.parent for file in tested) or [folder]


def _recipe(runs: Sequence[Path]) -> Recipe:
    first = RunFolder(runs[0])
    stages = [
        Stage(title, config, [pd.read_csv(run / curves) for run in runs if (run / curves).exists()])
        for title, (file, curves) in _STAGES.items()
        if (config := first.settings(file))
    ]
    return Recipe(stages, read_splits(runs), first.record())
