"""One fold of a data set, ready to train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from wce_lightning.data.cache import DEFAULT_GB
from wce_lightning.data.groups import find_groups
from wce_lightning.data.identity import fingerprint, with_identity
from wce_lightning.data.leakage import Leakage, find_leakage
from wce_lightning.data.lookalikes import MAX_FRAMES, thumbnails
from wce_lightning.data.splits import SplitPlan, assign_folds, assign_roles, fold_numbers
from wce_lightning.data.table import ROLES, FrameTable
from wce_lightning.errors import InputError, some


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
            "split": fingerprint(*(self.column("key", role) for role in ROLES)),
        }

    @cached_property
    def leakage(self) -> Leakage:
        """What the test frames share with the training and validation frames."""
        used = (self.frames["role"] != "").to_numpy()
        searchable = len(self.frames) <= MAX_FRAMES
        thumbs = thumbnails(self.frames["file"].tolist(), self.cache_gb)[used] if searchable else None
        return find_leakage(self.frames[used], (self.frames["role"] == "test").to_numpy()[used], thumbs)

    def summary(self) -> list[str]:
        counts = ", ".join(f"{len(self.rows(role)):,} {role}" for role in ROLES)
        lines = [*self.notes, f"{self.description}: {counts} frames."]
        if untested := self.lacking("test"):
            lines.append(f"This fold cannot test {some(untested, 20)}: it has no test frames of them.")
        if untrained := self.lacking("train"):
            lines.append(f"This fold cannot learn {some(untrained, 20)}: it has no training frames of them.")
        if self.leakage.leaks:
            lines.append(f"Warning: {self.leakage.verdict} See `wce audit`.")
        return lines


def make_fold(
    table: FrameTable,
    plan: SplitPlan,
    number: int | None = None,
    unseen: Sequence[str] = (),
    cache_gb: float = DEFAULT_GB,
) -> Fold:
    """Split `table`. Frames of `unseen` classes keep only their place in the test fold."""
    sizes = table.frames["label"].value_counts()
    listing = some((f"{name} ({sizes[name]:,} frames)" for name in table.classes), 20)
    if unknown := [name for name in unseen if name not in sizes]:
        raise InputError(f"data.unseen names {some(unknown)}, but the classes are {listing}. Pick from those.")
    if len(set(table.classes) - set(unseen)) < 2:
        besides = " besides the unseen ones" if unseen else ""
        raise InputError(f"Training needs two classes or more{besides}, and the data has {listing}. Add a class.")

    frames = with_identity(table.frames)
    groups = find_groups(frames, lambda rows: thumbnails(frames["file"].iloc[rows].tolist(), cache_gb))
    folds = assign_folds(frames, groups, plan)
    numbers = fold_numbers(folds)
    number = numbers[0] if number is None else number
    roles = assign_roles(frames["label"].to_numpy(), folds, number, groups, plan)
    notes = list(table.notes)
    if outside := int((roles == "").sum()):
        notes.append(f"{outside:,} frames are not in the official split and are left out.")
    if (hidden := frames["label"].isin(unseen).to_numpy() & np.isin(roles, ("train", "val"))).any():
        notes.append(f"{hidden.sum():,} frames of {some(unseen)} are kept out of training and validation.")
        roles[hidden] = ""
    used = set(frames["label"][roles != ""]) - set(unseen)
    how = f"grouped by {groups.basis}" if plan.kind == "grouped" else plan.kind
    fold = Fold(
        frames.assign(group=groups.names, role=roles),
        [name for name in table.classes if name in used],
        number,
        numbers,
        f"{table.layout}, split {how}, fold {number}",
        tuple(notes),
        cache_gb,
    )
    if len(fold.classes) - len(fold.lacking("train")) < 2 or not len(fold.rows("val")):
        raise InputError(
            f"{fold.description} leaves fewer than two classes to train on, or no validation frames. "
            "Add frames of each class from more patients, or try another --data.fold."
        )
    return fold
