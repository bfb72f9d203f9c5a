"""Finding the frames on which a trained model may fairly be scored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes, by_class, require_known_roles
from wce_lightning.data.frames.identity import BY_NAME, with_identity
from wce_lightning.data.frames.lookalikes import thumbnails
from wce_lightning.data.labels.label_matrix import PRESENT
from wce_lightning.data.labels.label_sets import LabelSets
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.sources import read_table
from wce_lightning.data.sources.own_readers import read_as_trained
from wce_lightning.data.splits.groups import find_groups
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.origin import Origin
from wce_lightning.inference.trained_model import TrainedModel

Roots = str | Sequence[str] | None
Renaming = Mapping[str, str | None] | None


@dataclass(frozen=True)
class HeldOut:
    """Labelled frames that a model has not learnt from."""

    frames: pd.DataFrame  # the frame table, with `group`
    labels: LabelSets  # of those frames
    fold: int | None  # None for data that is not the run's own
    split: str
    verdict: str
    notes: tuple[str, ...] = ()
    left_out: int = 0  # frames that the model has seen
    stated_roles: Mapping[str, str] = field(default_factory=dict)  # those that the reader of the data knows
    titles: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_other_data(cls, data: LabelledFrames, frames: pd.DataFrame, new: np.ndarray, verdict: str) -> Self:
        """Group the `new` ones of `frames`, which are those of `data` with their identities."""
        frames, notes = frames[new], list(data.table.notes)
        if seen := int((~new).sum()):
            notes.append(f"{seen:,} frames that the model trained or validated on are left out.")
        groups = find_groups(frames, lambda rows: thumbnails(frames["file"].iloc[rows].tolist()))
        return cls(
            frames=frames.assign(group=groups.names),
            labels=data.labels[new],
            fold=None,
            split=f"{data.table.layout}, as other data",
            verdict=verdict,
            notes=tuple(notes),
            left_out=seen,
            stated_roles=data.table.roles,
            titles=data.table.titles,
        )

    @property
    def description(self) -> str:
        """The data, its split and the fold."""
        return self.split if self.fold is None else f"{self.split}, fold {self.fold}"

    @property
    def unit(self) -> str:
        """What every group is, where the data says so: `patient`, `video`, or else `group`."""
        if self.frames["group"].str.startswith("~").any():
            return "group"
        if (self.frames["patient"] == "").all():
            return "video"
        return "group" if self.frames["group"].str.startswith("video ").any() else "patient"

    def unmatched(self, classes: Classes) -> dict[str, int]:
        """Count the frames of each class or label that the model lacks."""
        counts = Counter(self.labels.counts())
        # With several labels, a model has no output for a normal frame, or for the data's only section.
        unlearnt = ("normal", "section") if classes.several_labels and not classes.named("section") else ("normal",)
        return {
            name: count
            for name, count in counts.most_common()
            if name not in classes and not (classes.several_labels and self.labels.roles[name] in unlearnt)
        }

    def roles(self, classes: Classes, given: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return the role of each class of the model and of the data: as `given`, else the model's, else the data's."""
        others = sorted(set(self.labels.counts()) - set(classes))
        given = by_class(given or {}, [*classes, *others], "data.roles")
        require_known_roles(given)
        roles = classes.as_dict() | {name: self.labels.roles[name] for name in others} | given
        if not (self.labels.marks(classes) == PRESENT).any():
            # Lesion or normal can still be scored, unless nothing says which of the data's classes is normal.
            guessed = [name for name in others if roles[name] == "lesion" and name not in {*self.stated_roles, *given}]
            if classes.several_labels or not classes.with_roles(roles).tells_lesions or len(guessed) == len(others) > 1:
                raise InputError(
                    f"None of the data's classes ({first_few(others, 20)}) is one of the model's "
                    f"({first_few(classes, 30)}). Rename them with --data.label_map, "
                    "or say which are normal and which are lesions with --data.roles."
                )
        return roles


def own_data(model: TrainedModel, root: Roots = None, columns: Renaming = None) -> tuple[LabelledFrames, pd.DataFrame]:
    """Read the data that a model was trained on, from `root` if it has moved, and identify its frames."""
    settings = model.origin.settings
    try:
        table = read_as_trained(settings, root, columns)
        data = LabelledFrames.of(table, model.classes.several_labels, settings["label_map"], settings.get("roles"))
        return data, _identified(data, model.origin)
    except InputError as error:
        if root:
            raise
        raise InputError(f"The run's data cannot be read. If it has moved, give --data.root. {error}") from error


def training_frames(model: TrainedModel, root: Roots = None) -> pd.DataFrame:
    """Return the rows of the frames that a model was trained on."""
    origin = model.origin
    _, frames = own_data(model, root)
    held = np.concatenate([np.zeros(0, np.int64), *origin.held_out.values()])
    frames = frames[frames["digest"].isin(origin.seen.numpy()) & ~frames["key"].isin(held)]
    if frames.empty:
        raise InputError("This needs the run's training frames, and the data has none of them. Correct --data.root.")
    return frames


def held_out(
    model: TrainedModel, role: str, root: Roots = None, label_map: Renaming = None, columns: Renaming = None
) -> HeldOut:
    """Return the run's own `val` or `test` frames, wherever they now are, or else all new frames of other data."""
    try:
        return _own(model, role, root, label_map, columns)
    except InputError as error:
        if not root or (role == "val" and not len(model.origin.held_out.get(role, ()))):
            raise
        if role == "val":
            raise InputError(
                f"{root} does not hold this run's validation frames. Use `wce test` for other data."
            ) from error
    return _other(model, root, label_map, columns)


def _own(model: TrainedModel, role: str, root: Roots, label_map: Renaming, columns: Renaming) -> HeldOut:
    origin = model.origin
    keys = np.asarray(origin.held_out.get(role, ()))
    if not len(keys):
        raise InputError(
            f"This model has no {'validation' if role == 'val' else 'test'} frames of its own: it learned from them "
            "too, as a final model or an ensemble of folds does. Score it on other data with `wce test --data.root`, "
            "or read the report of its cross-validation."
        )
    if label_map:
        raise InputError("--data.label_map applies to other data. Give --data.root too.")
    data, frames = own_data(model, root, columns)
    rows = pd.Index(frames["key"]).get_indexer(keys)
    if lost := int((rows < 0).sum()):
        raise InputError(
            f"{lost:,} of the run's {len(keys):,} {role} frames were removed, edited or relabelled. "
            "Restore them, or name the data with --data.root to score it as other data."
        )
    frames = frames.iloc[rows].assign(group=origin.groups[role])
    enrolled = frames["digest"].isin(origin.enrolled).to_numpy()
    own = HeldOut(
        frames[~enrolled], data.labels[rows[~enrolled]], origin.settings["fold"], origin.split, origin.verdict
    )
    if not enrolled.any():
        return own
    return replace(own, notes=(f"{enrolled.sum():,} enrolled frames are left out.",), left_out=int(enrolled.sum()))


def _other(model: TrainedModel, root: str | Sequence[str], label_map: Renaming, columns: Renaming) -> HeldOut:
    classes = model.classes
    data = LabelledFrames.of(read_table(root, columns), classes.several_labels, label_map).spelled_as(classes)
    frames = _identified(data, model.origin)
    new = ~frames["digest"].isin(model.origin.known_digests).to_numpy()
    if not new.any():
        raise InputError(f"The model has seen all {len(frames):,} frames of {root}. Give frames that are new to it.")
    verdict = "This is other data than the model's own. Exact copies are left out; patients were not compared."
    return HeldOut.of_other_data(data, frames, new, verdict)


def _identified(data: LabelledFrames, origin: Origin) -> pd.DataFrame:
    return with_identity(data.table.frames, by_content=BY_NAME not in origin.fingerprints)
