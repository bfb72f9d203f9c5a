"""Giving each frame its role: `train`, `val`, `test`, or "" when the split leaves it out."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from wce_lightning.data.splits.groups import Groups
from wce_lightning.data.splits.validation_groups import cover_classes
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import natural_key

SplitKind = Literal["grouped", "official", "random"]


@dataclass(frozen=True)
class SplitPlan:
    """The settings that decide a split."""

    kind: SplitKind = "grouped"
    folds: int = 5
    test_fraction: float | None = None
    val_fraction: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise InputError(f"data.folds is {self.folds}. Use 2 or more.")
        if not 0 <= self.val_fraction <= 0.5:
            raise InputError(f"data.val_fraction is {self.val_fraction}. Use a share from 0 to 0.5.")
        if self.test_fraction is not None and not 0 <= self.test_fraction < 1:
            raise InputError(f"data.test_fraction is {self.test_fraction}. Use a share from 0 to below 1.")


def assign_folds(frames: pd.DataFrame, groups: Groups, plan: SplitPlan) -> np.ndarray:
    """Return for each frame, as text, the fold that tests it, `train` or `val` if none does, or ""."""
    if plan.test_fraction == 0:
        return np.where((frames["fold"] == "val") & (plan.kind == "official"), "val", "train")
    if plan.kind == "official":
        return _official(frames["fold"])
    labels = frames["label"].to_numpy()
    names = groups.names if plan.kind == "grouped" and groups.basis != "frame" else None
    if plan.test_fraction is not None:
        return np.where(_hold_out(labels, names, plan.test_fraction, plan.seed), "1", "train")
    if (count := len(labels) if names is None else len(set(names))) < plan.folds:
        unit = "frames" if names is None else f"groups (by {groups.basis})"
        raise InputError(
            f"The data has {count} {unit}, too few for {plan.folds} folds. "
            "Lower --data.folds, add data, or accept leakage with --data.split random."
        )
    return (_partition(labels, names, plan.folds, plan.seed) + 1).astype(str)


def split_notes(frames: pd.DataFrame, folds: np.ndarray, plan: SplitPlan) -> list[str]:
    """Say what the data or the settings offer, and the split does not use."""
    if plan.kind != "official":
        parts = sorted(set(frames["fold"].unique()) - {""}, key=natural_key)
        if set(parts) <= {"train"}:
            return []
        return [
            f"The data's official split ({first_few(parts, 10)}) is set aside, and its frames are split afresh. "
            "To use it, give --data.split official."
        ]
    notes = []
    if outside := int((folds == "").sum()):
        notes.append(f"{outside:,} frames are not in the official split and are left out.")
    if plan.test_fraction:
        notes.append("data.test_fraction is not used: the official split has its own test frames.")
    return notes


def fold_numbers(folds: np.ndarray) -> list[int]:
    """Return the numbers of the folds. A split that tests nothing is fold 1."""
    return sorted(int(fold) for fold in pd.unique(folds) if fold.isdecimal()) or [1]


def assign_roles(labels: np.ndarray, folds: np.ndarray, fold: int, groups: Groups, plan: SplitPlan) -> np.ndarray:
    """Return each frame's role in one fold. Validation frames are taken from the training frames."""
    if fold not in fold_numbers(folds):
        raise InputError(
            f"The {plan.kind} split has no fold {fold}. Set --data.fold to one of {first_few(fold_numbers(folds), 20)}."
        )
    validates = (folds == "val") & (plan.val_fraction > 0)
    roles = np.select([folds == str(fold), validates, folds != ""], ["test", "val", "train"], "")
    training = np.flatnonzero(roles == "train")
    if len(training) < 2:
        raise InputError(f"Fold {fold} of the {plan.kind} split leaves {len(training)} frames to train on. Add data.")
    if plan.val_fraction and "val" not in roles:
        by_group = (groups.recorded or plan.kind == "grouped") and len(set(groups.names[training])) > 1
        names = groups.names[training] if by_group else None
        held = _hold_out(labels[training], names, plan.val_fraction, plan.seed)
        if names is not None:
            held = cover_classes(labels[training], names, held, plan.val_fraction)
        roles[training[held]] = "val"
    return roles


def _official(folds: pd.Series) -> np.ndarray:
    present = set(folds.unique())
    numbered = any(fold.isdecimal() for fold in present)
    if numbered and "test" in present:
        raise InputError("The official split has both numbered folds and a test set. Keep one kind in `fold`.")
    if not numbered:
        if not present & {"val", "test"}:
            raise InputError(
                "This data has no official split: no `fold` column, and no val/ or test/ folder. "
                "Use --data.split grouped."
            )
        folds = folds.replace("test" if "test" in present else "val", "1")
    return folds.to_numpy(str)


def _partition(labels: np.ndarray, groups: np.ndarray | None, parts: int, seed: int) -> np.ndarray:
    """Deal frames, or whole groups, into parts that have about the same share of each class."""
    rng = np.random.default_rng(seed)
    classes = pd.factorize(labels, sort=True)[0]
    result = np.zeros(len(labels), int)
    if groups is None:
        shuffled = rng.permutation(len(labels))
        result[shuffled[np.argsort(classes[shuffled], kind="stable")]] = np.arange(len(labels)) % parts
        return result
    codes = pd.factorize(groups, sort=True)[0]
    codes = rng.permutation(codes.max() + 1)[codes]
    if np.bincount(classes).max() >= parts:
        with warnings.catch_warnings(action="ignore"):  # a run itself names the classes that are too rare
            for part, (_, held) in enumerate(StratifiedGroupKFold(parts).split(codes, classes, codes)):
                result[held] = part
    return result if len(set(result)) == parts else codes % parts


def _hold_out(labels: np.ndarray, groups: np.ndarray | None, fraction: float, seed: int) -> np.ndarray:
    """A mask of about `fraction` of the frames that, if it can, leaves every class some others."""
    units = len(labels) if groups is None else len(set(groups))
    if units < 2:
        raise InputError("The data is a single group, so nothing can be held out. Add data from other patients.")
    parts = min(units, next((n for n in range(2, 21) if abs(n * fraction - round(n * fraction)) < 1e-6), 20))
    taken = int(np.clip(round(parts * fraction), 1, parts - 1))
    part = _partition(labels, groups, parts, seed)
    classes = pd.factorize(labels)[0]

    def cost(held: np.ndarray) -> tuple[int, float]:
        share = np.bincount(classes, held) / np.bincount(classes)
        return int((share == 1).sum()), float(np.abs(share - fraction).mean())

    return min(((part - first) % parts < taken for first in range(parts)), key=cost)
