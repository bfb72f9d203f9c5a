"""`wce doubts`: the labels that are most likely to be wrong."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.console import note
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.sources.own_readers import read_as_trained
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.doubts import calibrated, doubtful_labels
from wce_lightning.evaluation.frames.results import Results, read_results
from wce_lightning.inference.checkpoint import load_origin
from wce_lightning.reporting.doubts import MANIFEST, PAGE, conflicting_pairs, manifest, write_doubts_page
from wce_lightning.reporting.run.recipes import read_splits
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.storage.run_folder import CHECKPOINT
from wce_lightning.text import counted
from wce_lightning.vocabulary import match_name


def doubts(
    folders: Sequence[PathLike],
    *,
    out: PathLike | None = None,
    data_root: Sequence[PathLike] = (),
    count: int = 60,
    overwrite: bool = False,
) -> pd.DataFrame:
    """List the labels most likely to be wrong, and look-alikes with different labels, as a page and a manifest.

    Args:
        folders: Folders of `wce cv` on the same data, whose opinions are averaged. A tested run judges its test frames.
        out: The folder to write to. By default, doubts/ in the first folder.
        data_root: Where the data now is, if it has moved.
        count: How many frames, and how many pairs, the page shows. The manifest has all frames.
        overwrite: Replace an earlier list, unless it was edited.
    """
    if count < 1:
        raise InputError(f"--count is {count}. Use 1 or more.")
    results = [one for folder in as_paths(folders) for one in read_results(folder).seeds()]
    folder = as_paths(out or as_paths(folders)[0] / "doubts")[0]
    own = OwnedFiles(folder, "doubts")
    own.check(PAGE, MANIFEST, overwrite=overwrite)
    data = _frames(results[0], as_paths(data_root))
    ranked = doubtful_labels([_opinion(one, data) for one in results])
    frames = ranked.merge(data, on=["path", "label"])
    frames = pd.concat([frames, data[~data["path"].isin(ranked["path"])].assign(suggested="")], ignore_index=True)
    notes = []
    if unscored := len(frames) - len(ranked):
        notes.append(
            f"{counted(unscored, 'frame')} had no prediction from a model that held them out and had learnt their "
            "class, and come last."
        )
        note(notes[-1])
    pairs = conflicting_pairs(frames)
    table = manifest(frames, pairs)
    with own.replacing() as stage:
        write_csv(stage / MANIFEST, table)
        write_doubts_page(stage / PAGE, frames, pairs, results[0].scores.classes, count, notes=notes)
    print(f"The models would relabel {(ranked['label'] != ranked['suggested']).sum():,} of {len(ranked):,} frames.")
    if pairs is not None:
        print(f"Look-alike pairs with different labels: {len(pairs):,}.")
    print(f"Open {folder / PAGE}, and correct the labels in {MANIFEST} beside it.")
    return table


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(doubts, args)


def _frames(results: Results, roots: Sequence[Path]) -> pd.DataFrame:
    run = results.runs[0]
    settings: dict[str, Any] = {"label_map": None}
    if (run / CHECKPOINT).exists():
        settings = load_origin(run).settings
    elif not roots:
        raise InputError(f"{run} holds no {CHECKPOINT} that says where the data is. Give --data.root.")
    try:
        table = read_as_trained(settings, [str(root) for root in roots])
        frames = LabelledFrames.of(table, label_map=settings["label_map"]).table.frames
    except InputError as error:
        raise InputError(f"The data cannot be read. If it has moved, give --data.root. {error}") from error
    label_map = settings["label_map"] or {}

    def mapped(name: str) -> str | None:
        return label_map.get(match_name(name, label_map) or "*", name)

    other_labels = [
        [*sorted({new for name in labels if (new := mapped(name))} - {label}), *(f"{name}?" for name in unknown)]
        for label, labels, unknown in frames[["label", "labels", "unknown"]].itertuples(index=False)
    ]
    return frames.assign(other_labels=other_labels)


def _learnt(results: Results) -> np.ndarray:
    """Return a mask of the frames whose fold had training frames of their class. No other fold can judge a label."""
    predictions = results.predictions
    labels = predictions.frames["label"]
    learnt = predictions.matched.copy()
    for rows in predictions.folds.values():  # a fold without an output for a class gives it exactly 0
        learnt[rows] &= labels[rows].isin(np.array(predictions.classes.names)[predictions.probabilities[rows].any(0)])
    folds = [str(fold) for fold in results.scores.folds.finished] if results.scores.folds else list(predictions.folds)
    for fold, split in zip(folds, read_splits(results.runs), strict=False):
        rows = predictions.folds[fold]
        learnt[rows] &= labels[rows].isin(split["label"][split["role"] == "train"])
    return learnt


def _opinion(results: Results, data: pd.DataFrame) -> pd.DataFrame:
    if results.scores.classes.several_labels or not results.predictions.matched.any():
        raise InputError(f"{results.folder} has no frames with one label that its model knows. Name another folder.")
    opinion = calibrated(results.predictions[_learnt(results)])
    if (gone := ~opinion.index.isin(pd.MultiIndex.from_frame(data[["path", "label"]]))).any():
        raise InputError(
            f"{gone.sum():,} frames that {results.folder} scored, such as {opinion.index[gone][0][0]}, are no "
            "longer in the data with the same label. Name the data as it was with --data.root, or run `wce cv` again."
        )
    return opinion
