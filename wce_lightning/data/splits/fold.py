"""One fold of a data set, ready to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.frames.cache import DEFAULT_GB
from wce_lightning.data.frames.identity import fingerprint, with_identity
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.frames.lookalikes import MAX_FRAMES, find_lookalikes, thumbnails
from wce_lightning.data.splits.groups import beyond_search, find_groups
from wce_lightning.data.splits.kept_split import KeptSplit
from wce_lightning.data.splits.leakage import Leakage, find_leakage
from wce_lightning.data.splits.plan import SplitPlan, assign_folds, assign_roles, fold_numbers, split_notes
from wce_lightning.data.table import ROLES, FrameTable
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import composed


@dataclass(frozen=True)
class Fold:
    """`frames` is the whole frame table plus `digest`, `key`, `group` and `role`."""

    frames: pd.DataFrame
    classes: list[str]
    number: int
    numbers: list[int]
    description: str
    notes: tuple[str, ...]
    cache_gb: float
    roles: dict[str, str] = field(default_factory=dict)  # of the classes, as in the frame table
    titles: dict[str, str] = field(default_factory=dict)

    def rows(self, role: str) -> np.ndarray:
        return np.flatnonzero(self.frames["role"] == role)

    def column(self, name: str, role: str) -> np.ndarray:
        return self.frames[name].to_numpy()[self.rows(role)]

    def lacking(self, role: str) -> list[str]:
        present = set(self.column("label", role))
        return [name for name in self.classes if name not in present]

    @property
    def fingerprints(self) -> dict[str, str]:
        return {
            "data": fingerprint(self.frames["key"]),
            "split": _split_fingerprint(self.frames["key"], self.frames["role"]),
        }

    @cached_property
    def leakage(self) -> Leakage:
        """What the test frames share with the training and validation frames."""
        used = (self.frames["role"] != "").to_numpy()
        searchable = len(self.frames) <= MAX_FRAMES and len(self.rows("test"))
        tested, pairs = (self.frames["role"] == "test").to_numpy()[used], None
        if searchable:
            pairs = find_lookalikes(thumbnails(self.frames["file"].tolist(), self.cache_gb)[used], tested)
        return find_leakage(self.frames[used], tested, pairs)

    def summary(self) -> list[str]:
        counts = ", ".join(f"{len(self.rows(role)):,} {role}" for role in ROLES)
        lines = [*self.notes, f"{self.description}: {counts} frames."]
        if len(self.rows("test")) and (untested := self.lacking("test")):
            lines.append(f"This fold cannot test {first_few(untested, 20)}: it has no test frames of them.")
        if untrained := self.lacking("train"):
            lines.append(f"This fold cannot learn {first_few(untrained, 20)}: it has no training frames of them.")
        unvalidated = [name for name in self.lacking("val") if name not in untrained]
        if len(self.rows("val")) and unvalidated:
            single = len(set(self.column("label", "val"))) == 1
            lines.append(
                f"{'Warning: validation has a single class. ' * single}This fold cannot validate "
                f"{first_few(unvalidated, 20)}: it has no validation frames of them. Add some from more patients."
            )
        if self.leakage.leaks or self.leakage.partly_checked:
            lines.append(f"Warning: {self.leakage.verdict} See `wce audit`.")
        return lines


def make_fold(
    table: FrameTable,
    plan: SplitPlan,
    number: int | None = None,
    unseen: Sequence[str] = (),
    cache_gb: float = DEFAULT_GB,
    keep: str | Path | None = None,
    earlier: str | None = None,
) -> Fold:
    """Split `table`. Frames of `unseen` classes keep only their place in the test fold.

    `keep` is an earlier run, whose split takes the place of `plan`. `earlier` is the split fingerprint of a run
    that this one continues: if version 0.1.0 chose other validation groups for it, they are chosen again.
    """
    spelling = {composed(name): name for name in table.classes}
    unseen = [spelling.get(composed(name), name) for name in unseen]
    _require_two_classes(table, unseen)
    too_many = beyond_search(table.frames, needs_groups=plan.kind == "grouped" and not keep)
    frames = table.frames if {"digest", "key"} <= set(table.frames) else with_identity(table.frames)
    labels, notes = frames["label"].to_numpy(), list(table.notes)

    def thumbs(rows: np.ndarray | slice = slice(None)) -> Pixels:
        return thumbnails(frames["file"].iloc[rows].tolist(), cache_gb)

    groups = find_groups(frames, None if too_many else thumbs)
    if keep:
        kept = KeptSplit.find(keep, number)
        number, numbers, how = kept.number, kept.numbers, "kept from an earlier run"
        roles, said = kept.roles(frames, thumbs)
        notes += said
    else:
        folds = assign_folds(frames, groups, plan)
        numbers = fold_numbers(folds)
        number = numbers[0] if number is None else number
        how = f"grouped by {groups.basis}" if plan.kind == "grouped" else plan.kind
        roles = assign_roles(labels, folds, number, groups, plan)
        if earlier:
            plain = assign_roles(labels, folds, number, groups, plan, cover=False)
            if _split_fingerprint(frames["key"], _without(unseen, labels, plain)) == earlier:
                roles = plain
        notes += split_notes(frames, folds, plan)
    shown = _without(unseen, labels, roles)
    if hidden := int((shown != roles).sum()):
        notes.append(f"{hidden:,} frames of {first_few(unseen)} are kept out of training and validation.")
    used = set(labels[shown != ""]) - set(unseen)
    fold = Fold(
        frames.assign(group=groups.names, role=shown),
        [name for name in table.classes if name in used],
        number,
        numbers,
        f"{table.layout}, split {how}, fold {number}",
        tuple(notes),
        cache_gb,
        table.roles,
        table.titles,
    )
    validates = len(fold.rows("val")) or not plan.val_fraction or keep
    if len(fold.classes) - len(fold.lacking("train")) < 2 or not validates:
        raise InputError(
            f"{fold.description} leaves fewer than two classes to train on, or no validation frames. "
            "Add frames of each class from more patients, or try another --data.fold."
        )
    return fold


def _require_two_classes(table: FrameTable, unseen: Sequence[str]) -> None:
    sizes = table.frames["label"].value_counts()
    listing = first_few((f"{name} ({sizes[name]:,} frames)" for name in table.classes), 20)
    if unknown := [name for name in unseen if name not in sizes]:
        raise InputError(f"data.unseen names {first_few(unknown)}, but the classes are {listing}. Pick from those.")
    if len(set(table.classes) - set(unseen)) < 2:
        besides = " besides the unseen ones" if unseen else ""
        raise InputError(f"Training needs two classes or more{besides}, and the data has {listing}. Add a class.")


def _without(unseen: Sequence[str], labels: np.ndarray, roles: np.ndarray) -> np.ndarray:
    return np.where(pd.Index(labels).isin(unseen) & (roles != "test"), "", roles)


def _split_fingerprint(keys: pd.Series, roles: np.ndarray | pd.Series) -> str:
    return fingerprint(*(keys[roles == role] for role in ROLES))
