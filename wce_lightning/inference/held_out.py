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
from wce_lightning.data.labels.label_matrix import UNKNOWN
from wce_lightning.data.labels.label_sets import LabelSets
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.labels.public_names import map_for_other_data
from wce_lightning.data.sources import read_table
from wce_lightning.data.sources.own_readers import read_as_trained
from wce_lightning.data.splits.groups import find_groups, recorded_groups
from wce_lightning.data.table import FrameTable
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.origin import Origin
from wce_lightning.inference.recordings import from_recordings, recordings_of
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.storage.private import is_pseudonym
from wce_lightning.text import counted
from wce_lightning.vocabulary import match_name

Roots = str | Sequence[str] | None
Renaming = Mapping[str, str | None] | None
_SAME_IDS = "If those ids stand for other people in this data, add --data.new_patients."
_USE_ITS_SPLIT = "To be tested on more, train with --data.keep_split set to the run that it started from."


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
    def of_other_data(cls, data: LabelledFrames, frames: pd.DataFrame, verdict: str) -> Self:
        """Group `frames`, which are those of `data` with their identities."""
        groups = find_groups(frames, lambda rows: thumbnails(frames["file"].iloc[rows].tolist()))
        return cls(
            frames=frames.assign(group=groups.names),
            labels=data.labels,
            fold=None,
            split=f"{data.table.layout}, as other data",
            verdict=verdict,
            notes=data.table.notes,
            stated_roles=data.table.roles,
            titles=data.table.titles,
        )

    def without(self, known: np.ndarray | pd.Series, which: str, remedy: str = "") -> Self:
        """Leave out some frames and count them. `which` completes "12 frames ...". Refuse if none would be left."""
        known = np.asarray(known)
        if not known.any():
            return self
        if known.all():
            advice = remedy or "Give frames that are new to it."
            raise InputError(f"The model has seen all of these frames: {len(known):,} frames {which}. {advice}")
        return replace(
            self,
            frames=self.frames[~known],
            labels=self.labels[~known],
            notes=(*self.notes, f"{counted(known.sum(), 'frame')} {which}, and are left out. {remedy}".strip()),
            left_out=self.left_out + int(known.sum()),
        )

    @property
    def description(self) -> str:
        """The data, its split and the fold."""
        return self.split if self.fold is None else f"{self.split}, fold {self.fold}"

    @property
    def unit(self) -> str:
        """What every group is, where the data says so: `patient`, `video`, or else `group`."""
        return _unit(self.frames)

    @property
    def source_units(self) -> dict[str, str]:
        """The same for each source by its name. It is empty for data of one source."""
        return {str(name): _unit(own) for name, own in self.frames.groupby("source_name") if name}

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
        if (self.labels.marks(classes) == UNKNOWN).all():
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
    if not root and any(map(is_pseudonym, np.atleast_1d(settings["root"]).tolist())):
        raise InputError("A checkpoint holds no path, and this machine does not know its data. Give --data.root.")
    try:
        table = read_as_trained(settings, root, columns)
        naming = (settings.get(name) for name in ("label_map", "roles", "sources"))
        data = LabelledFrames.of(table, model.classes.several_labels, *naming)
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
    model: TrainedModel,
    role: str,
    root: Roots = None,
    label_map: Renaming = None,
    columns: Renaming = None,
    new_patients: bool = False,
) -> HeldOut:
    """Return the run's own `val` or `test` frames, wherever they now are, or else those of other data.

    Frames and patients that the model has met are left out. `new_patients` says that an id which it knows stands for
    another person here.
    """
    try:
        own, others = _own(model, role, root, label_map, columns)
    except InputError as error:
        if not root or (role == "val" and not len(model.origin.held_out.get(role, ()))):
            raise
        if role == "val":
            raise InputError(
                f"{root} does not hold this run's validation frames. Use `wce test` for other data."
            ) from error
        return _other(model, root, label_map, columns, new_patients)

    origin = model.origin
    own = own.without(own.frames["digest"].isin(origin.enrolled), "were enrolled")
    # What the run's own training frames share with these is the split's leak, which its verdict reports.
    shown = origin.shown_before(others["digest"], own.frames)
    own = own.without(shown, "or others of their group shaped the starting weights", _USE_ITS_SPLIT)
    if new_patients or role == "val":
        return own
    met = from_recordings(own.frames, set(origin.trained_recordings) - recordings_of(others))
    return own.without(met, "are of patients or videos that shaped the starting weights", _SAME_IDS)


def _own(
    model: TrainedModel, role: str, root: Roots, label_map: Renaming, columns: Renaming
) -> tuple[HeldOut, pd.DataFrame]:
    """Return the run's frames of one role, and those of its data that it did not hold out."""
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
            f"{lost:,} of the run's {len(keys):,} {role} frames were removed, edited or relabelled, "
            "or this version reads their table differently. "
            "Restore them, or name the data with --data.root to score it as other data."
        )
    others = frames[~frames["key"].isin(np.concatenate(list(origin.held_out.values())))]
    tested = frames.iloc[rows].assign(group=origin.group_names(role, recorded_groups(frames)))
    return HeldOut(tested, data.labels[rows], origin.settings["fold"], origin.split, origin.verdict), others


def _other(
    model: TrainedModel, root: str | Sequence[str], label_map: Renaming, columns: Renaming, new_patients: bool
) -> HeldOut:
    origin = model.origin
    data = _in_the_models_names(model, read_table(root, columns), label_map)
    frames = _identified(data, origin)
    recordings = origin.known_recordings
    compared = not new_patients and recordings and recordings_of(frames)
    checked = (
        "Frames and patients that it has met are left out."
        if compared
        else ("Frames that it has met are left out; patients' ids could not be compared.")
    )
    other = HeldOut.of_other_data(data, frames, f"This is other data than the model's own. {checked}")

    # A patient is also known by any of their frames, under whichever id.
    trained_on = other.frames["digest"].isin(np.concatenate([origin.seen, origin.validated]))
    named = ~other.frames["group"].str.startswith("~")
    known_patients = set(other.frames["group"][trained_on & named])
    other = other.without(
        other.frames["digest"].isin(origin.known_digests), "were trained or validated on, or enrolled"
    )
    of_known = "are of patients or videos that the model trained or validated on"
    other = other.without(other.frames["group"].isin(known_patients), of_known)
    return other.without(from_recordings(other.frames, recordings), of_known, _SAME_IDS) if compared else other


def _unit(frames: pd.DataFrame) -> str:
    if frames["group"].str.startswith("~").any():
        return "group"
    if (frames["patient"] == "").all():
        return "video"
    return "group" if frames["group"].str.startswith("video ").any() else "patient"


def _in_the_models_names(model: TrainedModel, table: FrameTable, label_map: Renaming) -> LabelledFrames:
    """Apply the user's map to other data, and the shipped one to the rest if the model learnt under that."""
    given = dict(label_map or {})
    shipped = map_for_other_data(model.origin.settings["label_map"] or {}, model.classes.names, table)
    shipped = {old: new for old, new in shipped.items() if "*" not in given and match_name(old, given) is None}
    if shipped:
        changes = first_few((f"{old} as {new}" if new else f"{old} left out" for old, new in shipped.items()), 30)
        table = replace(table, notes=(*table.notes, f"The classes are read as in the model's training: {changes}."))
    return LabelledFrames.of(table, model.classes.several_labels, shipped | given).spelled_as(model.classes)


def _identified(data: LabelledFrames, origin: Origin) -> pd.DataFrame:
    return with_identity(data.table.frames, by_content=BY_NAME not in origin.fingerprints)
