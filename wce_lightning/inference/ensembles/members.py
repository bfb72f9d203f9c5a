"""Which runs make up the ensemble that a folder stands for."""

from pathlib import Path
from typing import Any

from wce_lightning.console import note
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.summary import METRICS
from wce_lightning.names import natural_key
from wce_lightning.storage.files import read_json

FILE_NAME = "last.ckpt"
PLAN = "cv.json"
SOURCES = "ensemble.json"  # the cross-validations that `wce ensemble` joined, relative to its folder


def is_ensemble(folder: Path) -> bool:
    return not (folder / FILE_NAME).exists() and any((folder / name).is_file() for name in (PLAN, SOURCES))


def member_runs(folder: Path) -> list[Path]:
    """The finished folds of a cross-validation, over all its seeds, or those of all that were joined."""
    if not (folder / SOURCES).is_file():
        return _finished_folds(folder)
    sources = [(folder / source).resolve() for source in read_json(folder / SOURCES)["sources"]]
    if lost := [source for source in sources if not any((source / name).is_file() for name in (PLAN, FILE_NAME))]:
        raise InputError(f"{folder} needs the checkpoints in {first_few(lost)}. Put them back, or join the runs again.")
    return [run for source in sources for run in (_finished_folds(source) if is_ensemble(source) else [source])]


def pooled_choices(folder: Path) -> dict[str, Any]:
    """The thresholds that the out-of-fold predictions chose."""
    metrics = read_json(folder / METRICS) if (folder / METRICS).is_file() else {}
    return {name: metrics.get(name) for name in ("operating", "label_thresholds")}


def _finished_folds(folder: Path) -> list[Path]:
    seeds = [seed for seed in folder.glob("seed-*") if seed.is_dir()]
    homes = seeds + [folder] * (not seeds or any(folder.glob(f"fold-*/{FILE_NAME}")))
    planned = [home / f"fold-{fold}" for home in homes for fold in read_json(folder / PLAN)["folds"]]
    finished = [run for run in planned if (run / METRICS).is_file()]
    if not finished:
        raise InputError(f"{folder} has no finished fold. Run the same `wce cv` again to finish them.")
    if lost := [run for run in finished if not (run / FILE_NAME).is_file()]:
        raise InputError(f"{first_few(lost)} has no {FILE_NAME}, so {folder} is not a model. Restore it.")
    if waiting := [run.relative_to(folder).as_posix() for run in planned if run not in finished]:
        note(f"The ensemble of {folder} leaves out what is not finished: {first_few(waiting)}.")
    return sorted(finished, key=lambda run: natural_key(str(run)))
