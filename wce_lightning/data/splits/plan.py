"""Giving each frame its role: `train`, `val`, `test`, or "" when the split leaves it out."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from wce_lightning.data.splits.across_sources import source_folds
from wce_lightning.data.splits.groups import Groups
from wce_lightning.data.splits.validation_groups import cover_classes
from wce_lightning.errors import InputError, first_few

SplitKind = Literal["auto", "grouped", "official", "random", "source"]


@dataclass(frozen=True)
class SplitPlan:
    """The settings that decide a split. `auto` is the data's own split unless that leaks, and else `grouped`."""

    kind: SplitKind = "auto"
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

    @property
    def keeps_groups(self) -> bool:
        """Whether this kind of split keeps inferred groups whole too."""
        return self.kind in ("auto", "grouped", "source")


def assign_folds(frames: pd.DataFrame, groups: Groups, plan: SplitPlan) -> np.ndarray:
    """Return for each frame, as text, the fold that tests it, `train` or `val` if none does, or "".

    The data's own test frames are never trained on: any split but the official one leaves them out.
    """
    if plan.kind == "official" and plan.test_fraction != 0:
        return official_folds(frames["fold"])
    free = (frames["fold"] != "test").to_numpy()
    if not free.any():
        raise InputError("All of these frames are test frames, which are never trained on. Add the training frames.")
    folds = np.full(len(frames), "", object)
    if plan.test_fraction == 0:
        folds[free] = np.where((frames["fold"][free] == "val") & (plan.kind == "official"), "val", "train")
    elif plan.kind == "source":
        folds[free] = source_folds(frames["source_name"][free])
    else:
        by_group = plan.kind != "random" and groups.basis != "frame"
        names = groups.names[free] if by_group else None
        folds[free] = _fresh_folds(frames["label"].to_numpy()[free], names, groups.basis, plan)
    return folds.astype(str)


def _fresh_folds(labels: np.ndarray, groups: np.ndarray | None, basis: str, plan: SplitPlan) -> np.ndarray:
    if plan.test_fraction is not None:
        return np.where(_hold_out(labels, groups, plan.test_fraction, plan.seed), "1", "train")
    count = len(labels) if groups is None else len(set(groups))
    if count < plan.folds:
        unit = "frames" if groups is None else f"groups (by {basis})"
        raise InputError(
            f"The data has {count} {unit}, too few for {plan.folds} folds. Lower --data.folds, or add data. "
            "If folders were wrongly taken for patients, give --data.columns '{\"patient\": null}'."
        )
    return (_partition(labels, groups, plan.folds, plan.seed) + 1).astype(str)


def fold_numbers(folds: np.ndarray) -> list[int]:
    """Return the numbers of the folds. A split that tests nothing is fold 1."""
    return sorted(int(fold) for fold in pd.unique(folds) if fold.isdecimal()) or [1]


def require_fold(folds: np.ndarray, fold: int, plan: SplitPlan) -> None:
    """Refuse the number of a fold that the split does not have."""
    if fold not in fold_numbers(folds):
        kind = "data's own" if plan.kind == "auto" else plan.kind
        other_way = ", or give --data.split grouped" if plan.kind == "auto" else ""
        raise InputError(
            f"The {kind} split has no fold {fold}. "
            f"Set --data.fold to one of {first_few(fold_numbers(folds), 20)}{other_way}."
        )


def assign_roles(labels: np.ndarray, folds: np.ndarray, fold: int, groups: Groups, plan: SplitPlan) -> np.ndarray:
    """Return each frame's role in one fold. Validation frames are taken from the training frames."""
    require_fold(folds, fold, plan)
    validates = (folds == "val") & (plan.val_fraction > 0)
    roles = np.select([folds == str(fold), validates, folds != ""], ["test", "val", "train"], "")
    training = np.flatnonzero(roles == "train")
    if len(training) < 2:
        raise InputError(f"Fold {fold} of the {plan.kind} split leaves {len(training)} frames to train on. Add data.")
    if plan.val_fraction and "val" not in roles:
        by_group = (groups.recorded or plan.keeps_groups) and len(set(groups.names[training])) > 1
        names = groups.names[training] if by_group else None
        held = _hold_out(labels[training], names, plan.val_fraction, plan.seed)
        if names is not None:
            held = cover_classes(labels[training], names, held, plan.val_fraction)
        roles[training[held]] = "val"
    return roles


def official_folds(folds: pd.Series) -> np.ndarray:
    """Return the column `fold` in the form of `assign_folds`. Without test frames, the validation frames are tested."""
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
