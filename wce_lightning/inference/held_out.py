"""Finding the frames on which a trained model may fairly be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wce_lightning.data.groups import find_groups
from wce_lightning.data.identity import with_identity
from wce_lightning.data.lookalikes import thumbnails
from wce_lightning.data.sources import read_frames
from wce_lightning.errors import InputError, some
from wce_lightning.inference.checkpoint import Origin, TrainedModel

Roots = str | Sequence[str] | None


@dataclass(frozen=True)
class HeldOut:
    frames: pd.DataFrame  # the frame table, with `group`
    fold: int | None  # None for data that is not the run's own
    description: str
    verdict: str
    notes: tuple[str, ...] = ()


def own_data(origin: Origin, root: Roots = None) -> pd.DataFrame:
    """The frame table that a model was trained on, from `root` if it has moved."""
    stored = origin.settings["root"]
    try:
        return with_identity(read_frames(root or stored, origin.settings["label_map"]).frames)
    except InputError as error:
        if root:
            raise
        raise InputError(f"The run's data cannot be read. If it has moved, give --data.root. {error}") from error


def training_frames(origin: Origin, root: Roots = None) -> pd.DataFrame:
    frames = own_data(origin, root)
    held = np.concatenate(list(origin.held_out.values()))
    frames = frames[frames["digest"].isin(origin.seen.numpy()) & ~frames["key"].isin(held)]
    if frames.empty:
        raise InputError("This needs the run's training frames, and the data has none of them. Correct --data.root.")
    return frames


def held_out(
    model: TrainedModel, role: str, root: Roots = None, label_map: Mapping[str, str | None] | None = None
) -> HeldOut:
    """The run's own `val` or `test` frames, wherever they now are; else all frames of other data."""
    origin = model.origin
    keys = origin.held_out[role].numpy()
    try:
        frames = own_data(origin, root)
    except InputError:
        if not root:
            raise
        return _other(model, role, root, label_map)  # the run's label map does not fit it
    rows = pd.Index(frames["key"]).get_indexer(keys)
    if (rows >= 0).all() and not label_map:
        frames, notes = frames.iloc[rows].assign(group=origin.groups[role]), []
        if (enrolled := frames["digest"].isin(origin.enrolled)).any():
            notes.append(f"{enrolled.sum():,} enrolled frames are left out.")
        return HeldOut(frames[~enrolled], origin.settings["fold"], origin.description, origin.verdict, tuple(notes))
    if not root:
        raise InputError(
            "--data.label_map applies to other data. Give --data.root too."
            if label_map
            else f"{(rows < 0).sum():,} of the run's {len(keys):,} {role} frames were removed, edited or relabelled. "
            "Restore them, or name the data with --data.root to score it as other data."
        )
    return _other(model, role, root, label_map)


def _other(
    model: TrainedModel, role: str, root: str | Sequence[str], label_map: Mapping[str, str | None] | None
) -> HeldOut:
    if role == "val":
        raise InputError(f"{root} does not hold this run's validation frames. Use `wce test` for other data.")
    table, origin = read_frames(root, label_map), model.origin
    frames, notes = with_identity(table.frames), list(table.notes)
    known = frames["digest"].isin(np.concatenate([origin.seen, origin.validated, np.array(origin.enrolled, np.int64)]))
    if known.all():
        raise InputError(f"The model has seen all {len(frames):,} frames of {root}. Give frames that are new to it.")
    if known.any():
        notes.append(f"{known.sum():,} frames that the model trained or validated on are left out.")
    frames = frames[~known]
    spelling = {name.casefold(): name for name in model.classes} | {name: name for name in model.classes}
    labels = [spelling.get(name, spelling.get(name.casefold(), name)) for name in frames["label"]]
    groups = find_groups(frames, lambda rows: thumbnails(frames["file"].iloc[rows].tolist()))
    verdict = "This is other data than the model's own. Exact copies are left out; patients were not compared."
    return HeldOut(
        frames.assign(label=labels, group=groups.names), None, f"{table.layout}, as other data", verdict, tuple(notes)
    )


def known_classes_only(frames: pd.DataFrame, classes: Sequence[str]) -> tuple[pd.DataFrame, dict[str, int]]:
    """The frames of the model's classes, and how many each other class has."""
    known = frames["label"].isin(classes)
    if not known.any():
        raise InputError(
            f"None of the data's classes ({some(frames['label'].unique(), 20)}) is one of the model's "
            f"({some(classes, 20)}). Rename them with --data.label_map."
        )
    return frames[known], {str(name): int(count) for name, count in frames["label"][~known].value_counts().items()}
