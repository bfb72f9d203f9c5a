"""Choosing between the data's own split and a fresh one, and saying what became of the data's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wce_lightning.data.splits.across_sources import can_spare
from wce_lightning.data.splits.groups import Groups, by_chance
from wce_lightning.data.splits.leakage import find_leakage
from wce_lightning.data.splits.plan import SplitPlan, assign_folds, official_folds
from wce_lightning.errors import first_few
from wce_lightning.names import natural_key

PairsAcross = Callable[[np.ndarray], pd.DataFrame | None]  # from each frame's part to the look-alikes across parts


@dataclass(frozen=True)
class Division:
    """All the folds of a data set."""

    folds: np.ndarray  # [N], as `assign_folds` gives them
    plan: SplitPlan  # gives these folds again; it is `auto` only where that chose the data's own split
    notes: list[str]

    @property
    def kind(self) -> str:
        """The kind of split that was made: `grouped`, `official`, `random` or `source`."""
        return "official" if self.plan.kind == "auto" else self.plan.kind


def divide(frames: pd.DataFrame, groups: Groups, plan: SplitPlan, pairs_across: PairsAcross) -> Division:
    """Deal the frames into folds.

    An `auto` plan takes the data's own split unless it leaks. If test frames leak, the training frames that give them
    away are left out. Where that would cost too much, or the data has only folds, it makes a grouped split.
    """
    if plan.kind == "official":
        official = assign_folds(frames, groups, plan)
        return Division(official, plan, _on_official_split(frames, official, plan))
    if plan.kind != "auto":
        return _fresh(frames, groups, plan)
    grouped = replace(plan, kind="grouped")
    folds = _own_folds(frames["fold"], plan)
    if folds is None:
        return _fresh(frames, groups, grouped)

    pairs = pairs_across(folds)
    notes = ["The data's own split is used. For fresh folds, give --data.split grouped."]
    sides = np.where(folds == "val", "train", folds)
    leakage = find_leakage(frames, sides, pairs, groups)
    if leakage.leaks:
        fault = f"The data's own split leaks ({leakage.causes})"
        revealing = _revealing(frames, folds == "1", groups, pairs) & (sides == "train")
        if not _has_one_test_set(frames["fold"]) or not can_spare(frames["label"], sides == "train", revealing):
            return _fresh(frames, groups, grouped, f"{fault}, so a grouped split is made instead.")
        folds = np.where(revealing, "", folds)
        notes = [f"{fault}, so the {revealing.sum():,} training frames that give its test frames away are left out."]

    if find_leakage(frames, np.where(np.isin(folds, ("train", "val")), folds, ""), pairs, groups).leaks:
        folds = np.where(folds == "val", "train", folds)
        notes.append("Its validation frames share recordings with training, so others are held out for validation.")
    if plan.test_fraction or plan.folds != SplitPlan.folds:
        notes.append("data.folds and data.test_fraction are not used: the data has its own test frames.")
    return Division(folds, plan, notes + on_test_frames(frames, folds))


def on_test_frames(frames: pd.DataFrame, parts: np.ndarray) -> list[str]:
    """Return a note on the data's own test frames whose part is "", if there are any."""
    count = int(((frames["fold"] == "test") & (parts == "")).sum())
    return [f"The data's {count:,} test frames are left out, since they are never trained on."] if count else []


def _fresh(frames: pd.DataFrame, groups: Groups, plan: SplitPlan, reason: str = "") -> Division:
    folds = assign_folds(frames, groups, plan)
    parts = sorted(set(frames["fold"].unique()) - {""}, key=natural_key)
    if set(parts) <= {"train"}:
        return Division(folds, plan, [])
    if not reason:
        reason = (
            f"The data's official split ({first_few(parts, 10)}) is set aside. "
            "--data.split auto uses it unless it leaks."
        )
    return Division(folds, plan, [" ".join([reason, *on_test_frames(frames, folds)])])


def _own_folds(column: pd.Series, plan: SplitPlan) -> np.ndarray | None:
    """Return the data's own folds, or None if it has none or the settings ask for others. Unlisted frames train."""
    parts = set(column.unique())
    has_numbers = any(part.isdecimal() for part in parts)
    if plan.test_fraction == 0 or len(parts) < 2:
        return None
    if not _has_one_test_set(column):
        lists_most_frames = (column != "").mean() > 0.5
        if plan.test_fraction or not lists_most_frames or not (has_numbers or "val" in parts):
            return None
    elif parts == {"val", "test"}:
        column = column.replace("val", "train")
    column = column.replace("", "train")
    return official_folds(column.replace("test", "") if has_numbers else column)


def _has_one_test_set(column: pd.Series) -> bool:
    parts = column.unique()
    return "test" in parts and not any(part.isdecimal() for part in parts)


def _revealing(frames: pd.DataFrame, tested: np.ndarray, groups: Groups, pairs: pd.DataFrame | None) -> np.ndarray:
    """Return a mask of the frames that share a group with a test frame, or are the copy of one."""
    found = pd.Series(groups.names).isin(set(groups.names[tested])).to_numpy(copy=True)
    if pairs is not None:
        links = pairs[~by_chance(frames, pairs)][["first", "second"]].to_numpy(int)
        found[links[tested[links].any(axis=1)].ravel()] = True
    return np.asarray(found)


def _on_official_split(frames: pd.DataFrame, folds: np.ndarray, plan: SplitPlan) -> list[str]:
    notes = on_test_frames(frames, folds)
    outside = int(((folds == "") & (frames["fold"] != "test")).sum())
    if outside:
        notes.append(f"{outside:,} frames are not in the official split and are left out.")
    if plan.test_fraction:
        notes.append("data.test_fraction is not used: the official split has its own test frames.")
    return notes
