import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.out_of_fold import mean_predictions
from wce_lightning.evaluation.frames.summary import METRICS, PREDICTIONS, over_folds, summarise
from wce_lightning.inference.ensembles.members import FILE_NAME, PLAN, SOURCES
from wce_lightning.names import natural_key
from wce_lightning.reporting.run.results import Results, read_results, write_scores
from wce_lightning.reporting.tables import summary_text
from wce_lightning.storage.files import write_json
from wce_lightning.storage.owned_files import OwnedFiles


def ensemble(runs: Sequence[PathLike], *, out: PathLike, overwrite: bool = False) -> dict[str, Any]:
    """Average cross-validations that share a split, and score them out of fold. This reads only their predictions.

    Args:
        runs: Folders of `wce cv`. Each seed of one is a member.
        out: The folder for the scores. While the folds keep their checkpoints, it is also a model.
        overwrite: Replace an earlier ensemble.
    """
    folder, sources = Path(out).expanduser().resolve(), list(dict.fromkeys(path.resolve() for path in as_paths(runs)))
    if any((folder / name).exists() for name in (PLAN, FILE_NAME)):
        raise InputError(f"{folder} holds a run of its own. Choose another --out.")
    if nested := [source for source in sources if (source / SOURCES).exists()]:
        raise InputError(f"{first_few(nested)} is itself an ensemble. Name the cross-validations that it joins.")
    own = OwnedFiles(folder, "ensemble")
    own.check(SOURCES, METRICS, PREDICTIONS, overwrite=overwrite)
    members = [seed for source in sources for seed in read_results(source).seeds()]
    if len(members) < 2:
        raise InputError("An ensemble needs two or more different cross-validations, or one with several seeds.")
    if several := [member.folder for member in members if member.several_labels]:
        raise InputError(
            f"{first_few(several)} learnt several labels a frame, "
            "and predictions alone cannot set an ensemble's thresholds "
            "for those. Use one cross-validation's folder as the model."
        )
    frames, metrics = _scored(members)
    with own.replacing() as stage:
        write_scores(stage, frames, metrics)
        write_json(stage / SOURCES, {"sources": [Path(os.path.relpath(one, folder)).as_posix() for one in sources]})
    print(f"{summary_text(metrics)}\n\nSaved the ensemble of {len(members)} in {folder}.")
    if metrics.get("missing_folds"):
        print(
            "These scores are incomplete: not every member has finished fold "
            f"{first_few(metrics['missing_folds'], 20)}."
        )
    return metrics


def _scored(members: Sequence[Results]) -> tuple[pd.DataFrame, dict[str, Any]]:
    each = [member.metrics for member in members]
    first, classes = each[0], sorted({name for one in each for name in one["classes"]}, key=natural_key)
    roles = {name: role for one in each for name, role in one["roles"].items()}
    if differing := {name for one in each for name, role in one["roles"].items() if role != roles[name]}:
        raise InputError(f"The members give {first_few(sorted(differing))} different roles. Use the same data.roles.")
    frames = mean_predictions({str(member.folder): member.frames for member in members}, classes)
    folds = {str(fold): rows for fold, rows in frames.groupby("fold", sort=False)}

    def scores(rows: pd.DataFrame) -> dict[str, Any]:
        return summarise(rows, classes, dict.fromkeys(rows["fold"].unique(), 1.0), roles, None, first["unit"])

    metrics = scores(frames) | {
        name: first[name] for name in ("device", "split", "unmatched", "titles") if name in first
    }
    metrics |= {
        "method": f"Ensemble of {len(members)} ({first_few(dict.fromkeys(one['method'] for one in each))})",
        "ms_per_frame": sum(one["ms_per_frame"] for one in each),
        "leaks": any(one["leaks"] for one in each),
        "verdict": next((one for one in each if one["leaks"]), first)["verdict"],
    }
    if "folds" in first:
        planned = sorted({fold for one in each for key in ("folds", "missing_folds") for fold in one.get(key, ())})
        done = [fold for fold in planned if str(fold) in folds]
        metrics |= {
            "folds": done,
            "missing_folds": [fold for fold in planned if fold not in done],
            "over_folds": over_folds([scores(folds[str(fold)]) for fold in done]),
            "split": f"{first['split'].rpartition(', fold')[0]}, fold{'s' * (len(done) > 1)} {first_few(done, 20)}",
        }
    return frames, metrics


def main(args: Sequence[str]) -> None:
    call_with(ensemble, args)
