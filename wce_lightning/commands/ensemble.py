"""`wce ensemble`: average several cross-validations."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.pooling import average_members
from wce_lightning.evaluation.frames.results import read_results
from wce_lightning.reporting.run.score_tables import summary_text
from wce_lightning.storage.files import write_json
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.storage.run_folder import CHECKPOINT, METRICS, PLAN, PREDICTIONS, SOURCES


def ensemble(runs: Sequence[PathLike], *, out: PathLike, overwrite: bool = False) -> dict[str, Any]:
    """Average cross-validations that share a split, and score them out of fold. This reads only their predictions.

    Args:
        runs: Folders of `wce cv`. Each seed of one is a member.
        out: The folder for the scores. While the folds keep their checkpoints, it is also a model.
        overwrite: Replace an earlier ensemble.
    """
    folder, sources = Path(out).expanduser().resolve(), list(dict.fromkeys(path.resolve() for path in as_paths(runs)))
    if any((folder / name).exists() for name in (PLAN, CHECKPOINT)):
        raise InputError(f"{folder} holds a run of its own. Choose another --out.")
    if nested := [source for source in sources if (source / SOURCES).exists()]:
        raise InputError(f"{first_few(nested)} is itself an ensemble. Name the cross-validations that it joins.")
    own = OwnedFiles(folder, "ensemble")
    own.check(SOURCES, METRICS, PREDICTIONS, overwrite=overwrite)
    members = [seed for source in sources for seed in read_results(source).seeds()]
    if len(members) < 2:
        raise InputError("An ensemble needs two or more different cross-validations, or one with several seeds.")
    scores = average_members({str(member.folder): member.scores for member in members})
    with own.replacing() as stage:
        scores.write(stage)
        write_json(stage / SOURCES, {"sources": [Path(os.path.relpath(one, folder)).as_posix() for one in sources]})
    print(f"{summary_text(scores)}\n\nSaved the ensemble of {len(members)} in {folder}.")
    if scores.folds and scores.folds.missing:
        print(f"These scores are incomplete: not every member has finished fold {first_few(scores.folds.missing, 20)}.")
    return scores.metrics


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(ensemble, args)
