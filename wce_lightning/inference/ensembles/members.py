"""Which runs make up the ensemble that a folder stands for."""

from pathlib import Path

from wce_lightning.calibration import Calibration
from wce_lightning.console import note
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.names import natural_key
from wce_lightning.storage.files import read_json
from wce_lightning.storage.run_folder import CHECKPOINT, METRICS, PLAN, SOURCES


def is_ensemble(folder: Path) -> bool:
    """Tell whether `wce cv` or `wce ensemble` wrote this folder."""
    return not (folder / CHECKPOINT).exists() and any((folder / name).is_file() for name in (PLAN, SOURCES))


def member_runs(folder: Path) -> list[Path]:
    """Return the finished folds of a cross-validation, over all its seeds, or those of all that were joined."""
    if not (folder / SOURCES).is_file():
        return _finished_folds(folder)
    sources = [(folder / source).resolve() for source in read_json(folder / SOURCES)["sources"]]
    if lost := [source for source in sources if not any((source / name).is_file() for name in (PLAN, CHECKPOINT))]:
        raise InputError(f"{folder} needs the checkpoints in {first_few(lost)}. Put them back, or join the runs again.")
    return [run for source in sources for run in (_finished_folds(source) if is_ensemble(source) else [source])]


def pooled_calibration(folder: Path) -> Calibration:
    """Return the temperature and the thresholds that the folder's out-of-fold predictions chose."""
    if not (folder / METRICS).is_file():
        raise InputError(f"{folder} has no {METRICS}, which holds its thresholds. Run the same command again.")
    return Scores.read_calibration(folder)


def _finished_folds(folder: Path) -> list[Path]:
    seeds = [seed for seed in folder.glob("seed-*") if seed.is_dir()]
    has_own_folds = not seeds or any(folder.glob(f"fold-*/{CHECKPOINT}"))
    homes = [*seeds, folder] if has_own_folds else seeds
    planned = [home / f"fold-{fold}" for home in homes for fold in read_json(folder / PLAN)["folds"]]
    finished = [run for run in planned if (run / METRICS).is_file()]
    if not finished:
        raise InputError(f"{folder} has no finished fold. Run the same `wce cv` again to finish them.")
    if lost := [run for run in finished if not (run / CHECKPOINT).is_file()]:
        raise InputError(f"{first_few(lost)} has no {CHECKPOINT}, so {folder} is not a model. Restore it.")
    if waiting := [run.relative_to(folder).as_posix() for run in planned if run not in finished]:
        note(f"The ensemble of {folder} leaves out what is not finished: {first_few(waiting)}.")
    return sorted(finished, key=lambda run: natural_key(str(run)))
