"""Finding the frames on which a trained model may fairly be scored."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.frames.lookalikes import thumbnails
from wce_lightning.data.sources import read_frames
from wce_lightning.data.sources.own_readers import read_as_trained
from wce_lightning.data.splits.groups import find_groups
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.trained_model import Origin, TrainedModel
from wce_lightning.names import folded

Roots = str | Sequence[str] | None
_NO_LESION = re.compile(r"n|healthy|negative|control|clean|non?[-_ ]?(lesion|finding|bleed(ing)?)s?", re.IGNORECASE)


@dataclass(frozen=True)
class HeldOut:
    frames: pd.DataFrame  # the frame table, with `group`
    fold: int | None  # None for data that is not the run's own
    description: str
    verdict: str
    notes: tuple[str, ...] = ()
    left_out: int = 0  # frames that the model has seen
    roles: dict[str, str] = field(default_factory=dict)  # as far as the reader of other data knows them
    titles: dict[str, str] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        """What every group is, where the data says so."""
        if self.frames["group"].str.startswith("~").any():
            return "group"
        if (self.frames["patient"] == "").all():
            return "video"
        return "group" if self.frames["group"].str.startswith("video ").any() else "patient"


def own_data(origin: Origin, root: Roots = None, columns: Mapping[str, str | None] | None = None) -> pd.DataFrame:
    """The frame table that a model was trained on, from `root` if it has moved."""
    try:
        return with_identity(read_as_trained(origin.settings, root, columns).frames)
    except InputError as error:
        if root:
            raise
        raise InputError(f"The run's data cannot be read. If it has moved, give --data.root. {error}") from error


def training_frames(origin: Origin, root: Roots = None) -> pd.DataFrame:
    frames = own_data(origin, root)
    held = np.concatenate([np.zeros(0, np.int64), *origin.held_out.values()])
    frames = frames[frames["digest"].isin(origin.seen.numpy()) & ~frames["key"].isin(held)]
    if frames.empty:
        raise InputError("This needs the run's training frames, and the data has none of them. Correct --data.root.")
    return frames


def held_out(
    model: TrainedModel,
    role: str,
    root: Roots = None,
    label_map: Mapping[str, str | None] | None = None,
    columns: Mapping[str, str | None] | None = None,
) -> HeldOut:
    """The run's own `val` or `test` frames, wherever they now are; else all frames of other data."""
    origin = model.origin
    if not len(origin.held_out.get(role, ())):
        if root and role == "test":
            return _other(model, role, root, label_map, columns)
        raise InputError(
            f"This model has no {'validation' if role == 'val' else 'test'} frames of its own: it learned from them "
            "too, as a final model or an ensemble of folds does. Score it on other data with `wce test --data.root`, "
            "or read the report of its cross-validation."
        )
    keys = origin.held_out[role].numpy()
    try:
        frames = own_data(origin, root, columns)
    except InputError:
        if not root:
            raise
        return _other(model, role, root, label_map, columns)  # the run's label map or columns do not fit it
    rows = pd.Index(frames["key"]).get_indexer(keys)
    if (rows >= 0).all() and not label_map:
        frames, notes = frames.iloc[rows].assign(group=origin.groups[role]), []
        if (enrolled := frames["digest"].isin(origin.enrolled)).any():
            notes.append(f"{enrolled.sum():,} enrolled frames are left out.")
        fold = origin.settings["fold"]
        return HeldOut(frames[~enrolled], fold, origin.description, origin.verdict, tuple(notes), int(enrolled.sum()))
    if not root:
        raise InputError(
            "--data.label_map applies to other data. Give --data.root too."
            if label_map
            else f"{(rows < 0).sum():,} of the run's {len(keys):,} {role} frames were removed, edited or relabelled. "
            "Restore them, or name the data with --data.root to score it as other data."
        )
    return _other(model, role, root, label_map, columns)


def roles_for(model: TrainedModel, data: HeldOut, given: Mapping[str, str] | None = None) -> dict[str, str]:
    """The role of each class of the model and of the data: as `given`, else the model's, else the reader's."""
    labels = sorted(set(data.frames["label"]) - set(model.classes))
    names = [*model.classes, *labels]
    spelling = _spelling(names)
    given = {spelling(name): role for name, role in (given or {}).items()}
    if unknown := set(given) - set(names):
        raise InputError(
            f"data.roles names {first_few(sorted(unknown))}, but the classes are {first_few(names, 20)}. "
            "Correct the spelling or remove the entry."
        )
    stated = model.roles | data.roles
    usual = {name: "normal" for name in labels if _NO_LESION.fullmatch(name)}
    roles = Classes.of(names, usual | stated | Classes.of(model.classes, model.roles).as_dict() | given)
    if not data.frames["label"].isin(model.classes).any():
        guessed = [name for name in labels if name in roles.named("lesion") and name not in stated | given]
        if not Classes.of(model.classes, roles.as_dict()).tells_lesions or len(guessed) == len(labels) > 1:
            raise InputError(
                f"None of the data's classes ({first_few(labels, 20)}) is one of the model's "
                f"({first_few(model.classes, 20)}). "
                "Rename them with --data.label_map, or say which are normal and which are lesions with --data.roles."
            )
    return roles.as_dict()


def _other(
    model: TrainedModel,
    role: str,
    root: str | Sequence[str],
    label_map: Mapping[str, str | None] | None,
    columns: Mapping[str, str | None] | None,
) -> HeldOut:
    if role == "val":
        raise InputError(f"{root} does not hold this run's validation frames. Use `wce test` for other data.")
    table, origin = read_frames(root, label_map, columns), model.origin
    frames, notes = with_identity(table.frames), list(table.notes)
    known = frames["digest"].isin(np.concatenate([origin.seen, origin.validated, np.array(origin.enrolled, np.int64)]))
    if known.all():
        raise InputError(f"The model has seen all {len(frames):,} frames of {root}. Give frames that are new to it.")
    if known.any():
        notes.append(f"{known.sum():,} frames that the model trained or validated on are left out.")
    frames = frames[~known]
    groups = find_groups(frames, lambda rows: thumbnails(frames["file"].iloc[rows].tolist()))
    return HeldOut(
        frames.assign(label=frames["label"].map(_spelling(model.classes)), group=groups.names),
        None,
        f"{table.layout}, as other data",
        "This is other data than the model's own. Exact copies are left out; patients were not compared.",
        tuple(notes),
        int(known.sum()),
        table.roles,
        table.titles,
    )


def _spelling(names: Sequence[str]) -> Callable[[str], str]:
    """From a name to the one of `names` that differs from it only in letter case, spacing or how accents are stored."""
    exact, loose = set(names), {folded(name): name for name in names}
    return lambda name: name if name in exact else loose.get(folded(name), name)
