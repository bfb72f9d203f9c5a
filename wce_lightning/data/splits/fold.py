"""One fold of a data set, ready to train on, whether a frame has one class or several labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.data.frames.cache import DEFAULT_GB
from wce_lightning.data.frames.identity import BY_NAME, fingerprint, frame_id, with_identity
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.frames.lookalikes import MAX_FRAMES, find_lookalikes, thumbnails
from wce_lightning.data.labels.label_matrix import PRESENT, UNKNOWN, rarest
from wce_lightning.data.labels.label_sets import LabelSets
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.splits.across_sources import hold_source_out, on_holding_sources_out, one_sided
from wce_lightning.data.splits.division import divide, on_test_frames
from wce_lightning.data.splits.groups import Groups, beyond_search, find_groups
from wce_lightning.data.splits.kept_split import KeptSplit, OriginOf
from wce_lightning.data.splits.leakage import Leakage, find_leakage
from wce_lightning.data.splits.plan import SplitPlan, assign_roles, fold_numbers, require_fold
from wce_lightning.data.table import ROLES
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import natural_key
from wce_lightning.text import as_cells
from wce_lightning.vocabulary import match_name


@dataclass(frozen=True)
class Fold:
    """The whole frame table, with these columns added:

    digest, key: what a frame is known by again, from its content and from its whole row.
    stratum: the frame's class, or its rarest label. Splits and batches are balanced by it.
    group: the patient, video or cluster that stays on one side.
    role: `train`, `val`, `test`, or "" for a frame that is left out.
    """

    frames: pd.DataFrame
    labels: LabelSets
    classes: Classes
    number: int
    numbers: list[int]  # of all folds of this split
    split: str  # the data and how it was divided
    notes: tuple[str, ...]
    cache_gb: float
    plan: SplitPlan  # gives this split again
    groups: Groups
    known_by_name: bool = False  # instead of by content, for data that is too large to read

    @property
    def description(self) -> str:
        """The data, its split and the fold."""
        return f"{self.split}, fold {self.number}"

    def rows(self, role: str) -> np.ndarray:
        """Return the positions of the frames with this role."""
        return np.flatnonzero(self.frames["role"] == role)

    def column(self, name: str, role: str) -> np.ndarray:
        """Return one column, for the frames with this role."""
        return self.frames[name].to_numpy()[self.rows(role)]

    def lacking(self, role: str) -> list[str]:
        """Return the classes that no frame with this role has."""
        present = self.labels[self.rows(role)].counts()
        return [name for name in self.classes if name not in present]

    @property
    def fingerprints(self) -> dict[str, str]:
        """Short names for the `data` and for the `split`, by which a run notices that either has changed."""
        keys, roles = self.frames["key"], self.frames["role"]
        found = {"data": fingerprint(keys), "split": fingerprint(*(keys[roles == role] for role in ROLES))}
        return found | {BY_NAME: "name and size"} if self.known_by_name else found

    @cached_property
    def leakage(self) -> Leakage:
        """What the test frames share with the training and validation frames."""
        roles = self.frames["role"].to_numpy()
        sides = np.where(roles == "val", "train", roles)
        pairs = _pairs_across(self.frames, sides, self.cache_gb) if (sides == "test").any() else None
        return find_leakage(self.frames, sides, pairs, self.groups)

    def as_before(
        self, held_out: Mapping[str, np.ndarray], groups: Mapping[str, Sequence[str]], seen: np.ndarray | None = None
    ) -> Self:
        """Return this fold with the validation and test frames of an earlier run on the same frames.

        `held_out` has their keys by role, and `groups` their groups. Frames that this fold leaves out stay out, unless
        `seen` has the digests of that run's training frames.
        """
        usable = self.frames["role"] != "" if seen is None else self.frames["digest"].isin(seen)
        trained = self.classes.several_labels | self.frames["label"].isin(self.classes.names)
        roles = np.where(usable & trained, "train", "").astype(object)
        names = self.frames["group"].to_numpy(object, copy=True)
        for role, keys in held_out.items():
            rows = pd.Index(self.frames["key"]).get_indexer(np.asarray(keys))
            roles[rows] = role
            names[rows] = groups[role]
        # The notes on this fold's own split no longer hold.
        outdated = on_test_frames(self.frames, self.frames["role"].to_numpy())
        notes = [note for note in self.notes if not note.endswith(tuple(outdated))]
        notes.append("The split is that of the earlier run, which these settings would not give today.")
        return replace(self, frames=self.frames.assign(role=roles, group=names), notes=tuple(notes))

    def split_table(self) -> pd.DataFrame:
        """Return the rows of `split.csv`: the frames that have a role."""
        rows = self.frames[self.frames["role"] != ""]
        table = as_cells(rows[["path", "label", "group", "role"]])
        return table.assign(digest=[frame_id(digest) for digest in rows["digest"].tolist()])

    def summary(self) -> list[str]:
        """Return what a user should read before training: the split, what it cannot do, and any leak."""
        counts = ", ".join(f"{len(self.rows(role)):,} {role}" for role in ROLES)
        lines = [*self.notes, self.classes.in_words(), f"{self.description}: {counts} frames."]
        untested = self.lacking("test")
        if len(self.rows("test")) and untested:
            lines.append(f"This fold cannot test {first_few(untested, 20)}: it has no test frames of them.")
        untrained = self.lacking("train")
        if untrained:
            lines.append(f"This fold cannot learn {first_few(untrained, 20)}: it has no training frames of them.")
        unvalidated = [name for name in self.lacking("val") if name not in untrained]
        if len(self.rows("val")) and unvalidated:
            warning = "Warning: validation has a single class. " if len(set(self.column("label", "val"))) == 1 else ""
            lines.append(
                f"{warning}This fold cannot validate {first_few(unvalidated, 20)}: it has no validation frames of "
                "them. Add some from more patients."
            )
        if self.leakage.leaks or self.leakage.partly_checked:
            lines.append(f"Warning: {self.leakage.verdict} See `wce audit`.")
        return lines


def make_fold(
    data: LabelledFrames,
    plan: SplitPlan,
    number: int | None = None,
    unseen: Sequence[str] = (),
    cache_gb: float = DEFAULT_GB,
    keep: str | Path | None = None,
    origin_of: OriginOf | None = None,
) -> Fold:
    """Split the frames. Those of `unseen` classes keep only their place in the test fold.

    `keep` is an earlier run, whose split takes the place of `plan`. `origin_of` opens its checkpoint, which is needed
    if its split.csv has no digests.
    """
    table, classes = data.table, data.classes()
    strata, label_notes = _strata(data, classes)
    unseen = [match_name(name, classes.names) or name for name in unseen]
    _require_two_classes(strata, unseen)
    too_many = beyond_search(table.frames, needs_groups=plan.keeps_groups and not keep)
    known_by_name = classes.several_labels and len(strata) > MAX_FRAMES
    frames = with_identity(table.frames, by_content=not known_by_name).assign(stratum=strata)
    by_stratum = frames.assign(label=strata)

    def thumbs(rows: np.ndarray | slice = slice(None)) -> Pixels:
        return thumbnails(frames["file"].iloc[rows].tolist(), cache_gb)

    def one_sided_among(learning: np.ndarray) -> tuple[np.ndarray, list[str]]:
        if (frames["source_name"] == "").all():
            return np.zeros(len(frames), bool), []
        return one_sided(frames, data.labels.lesion_marks(classes), learning & ~pd.Index(strata).isin(unseen))

    groups = find_groups(by_stratum, None if too_many else thumbs)
    if keep:
        kept = KeptSplit.find(keep, number)
        number, numbers = kept.number, kept.numbers
        how = "kept from an earlier run"
        roles, notes = kept.roles(frames, groups.names, thumbs, origin_of)
        notes += on_test_frames(frames, roles)
        barred, warnings = one_sided_among(roles == "train")
        roles = np.where(barred, "", roles)
        plan = replace(plan, kind="grouped") if plan.kind == "auto" else plan
    else:
        division = divide(by_stratum, groups, plan, lambda parts: _pairs_across(frames, parts, cache_gb))
        plan, notes = division.plan, division.notes
        numbers = fold_numbers(division.folds)
        number = numbers[0] if number is None else number
        how = f"grouped by {groups.basis}" if division.kind == "grouped" else division.kind
        folds = division.folds
        require_fold(folds, number, plan)
        if plan.kind == "source" and plan.test_fraction != 0:
            how = "by source"
            folds, on_sources = hold_source_out(frames, folds, number, groups.names)
            notes += on_sources
            if plan.test_fraction:
                notes.append("data.test_fraction is not used: each source is a fold.")
        else:
            notes += on_holding_sources_out(frames["source_name"])
        barred, warnings = one_sided_among(~np.isin(folds, ("", "val", str(number))))
        roles = assign_roles(strata, np.where(barred, "", folds), number, groups, plan)
    notes += warnings

    hidden = pd.Index(strata).isin(unseen) & np.isin(roles, ("train", "val"))
    if hidden.any():
        roles = np.where(hidden, "", roles)
        notes.append(f"{hidden.sum():,} frames of {first_few(unseen)} are kept out of training and validation.")
    if not classes.several_labels:
        # A source that is held out stands for the next hospital, whose own classes a model has no output for.
        learnt = np.isin(roles, ("train", "val")) if plan.kind == "source" else roles != ""
        classes = classes.only(set(strata[learnt]) - set(unseen))
        if new := sorted(set(strata[roles == "test"]) - set(classes) - set(unseen), key=natural_key):
            notes.append(f"Only the held-out source has {first_few(new, 20)}, so the model has no such class.")
    fold = Fold(
        frames=frames.assign(group=groups.names, role=roles),
        labels=data.labels,
        classes=classes,
        number=number,
        numbers=numbers,
        split=f"{table.layout}, split {how}",
        notes=(*table.notes, *notes, *label_notes),
        cache_gb=cache_gb,
        plan=plan,
        groups=groups,
        known_by_name=known_by_name,
    )
    validates = len(fold.rows("val")) or not plan.val_fraction or keep
    if len(set(fold.column("stratum", "train"))) < 2 or not validates:
        raise InputError(
            f"{fold.description} leaves fewer than two classes to train on, or no validation frames. "
            "Add frames of each class from more patients, or try another --data.fold."
        )
    return fold


def _pairs_across(frames: pd.DataFrame, parts: np.ndarray, cache_gb: float) -> pd.DataFrame | None:
    """Return the look-alikes between the parts other than "", or None if the frames are too many to compare."""
    if len(frames) > MAX_FRAMES:
        return None
    rows = np.flatnonzero(parts != "")
    pairs = find_lookalikes(thumbnails(frames["file"].tolist(), cache_gb)[rows], parts[rows])
    return pairs.assign(first=rows[pairs["first"]], second=rows[pairs["second"]])


def _strata(data: LabelledFrames, classes: Classes) -> tuple[np.ndarray, list[str]]:
    """Return each frame's class or rarest label, and notes on the labels that are not learnt or not known."""
    if not data.several_labels:
        return data.table.frames["label"].to_numpy(), []
    if not classes.independent:
        raise InputError(
            "The data has no finding, landmark or poor view to learn; its labels are "
            f"{first_few(data.labels.roles, 20)}. "
            "Use fast.yaml where a frame has one class, or correct data.roles."
        )
    marks = data.labels.marks(classes)
    notes = []
    unlearned = [name for name in data.labels.roles if name not in classes]
    if unlearned:
        notes.append(f"Not learned, since they only mark a normal frame or the only section: {first_few(unlearned)}.")
    counts = zip(classes, (marks == UNKNOWN).sum(0).tolist(), strict=True)
    unknown = [f"{name} in {count:,}" for name, count in counts if count]
    if unknown:
        notes.append(f"Unknown labels count neither as present nor as absent: {first_few(unknown, 10)} frames.")
    return rarest(marks == PRESENT, classes.names, otherwise=""), notes


def _require_two_classes(strata: np.ndarray, unseen: Sequence[str]) -> None:
    sizes = pd.Series(strata).value_counts()
    listing = first_few((f"{name} ({sizes[name]:,} frames)" for name in sorted(sizes.index, key=natural_key)), 20)
    unknown = [name for name in unseen if name not in sizes]
    if unknown:
        raise InputError(f"data.unseen names {first_few(unknown)}, but the classes are {listing}. Pick from those.")
    if len(set(sizes.index) - set(unseen)) < 2:
        besides = " besides the unseen ones" if unseen else ""
        raise InputError(f"Training needs two classes or more{besides}, and the data has {listing}. Add a class.")
