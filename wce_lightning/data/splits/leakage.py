"""What crosses a split: shared patients or videos, and look-alike frames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wce_lightning.data.frames.lookalikes import COPY
from wce_lightning.data.sources.file_names import copied_from
from wce_lightning.data.splits.groups import recorded_groups


@dataclass(frozen=True)
class Leakage:
    shared: list[str]  # patients or videos in more than one part
    unit: str  # "patients" or "videos"
    pairs: pd.DataFrame | None  # look-alikes across parts; None when no pixels were compared
    frames: int
    without_id: int  # frames that name no patient or video
    by_chance: int  # of the pairs, those that are no copies and come from two known patients or videos
    copied: list[str]  # frames whose Roboflow copies are in more than one part
    has_sides: bool
    unseen: int = 0  # frames that could not be compared, being missing or unreadable

    @property
    def leaks(self) -> bool:
        return bool(self.shared or self.copied) or (self.pair_count or 0) > self.by_chance

    @property
    def partly_checked(self) -> bool:
        """Whether some frames name their patient and others do not, which is easily taken for a full check."""
        return self.has_sides and 0 < self.without_id < self.frames

    @property
    def pair_count(self) -> int | None:
        return None if self.pairs is None else len(self.pairs)

    @property
    def verdict(self) -> str:
        if not self.has_sides:
            return "No frames are held out for testing, so there is no split to check."
        causes = [f"{self.unit} on both sides: {len(self.shared):,}"] if self.shared else []
        causes += [f"frames with Roboflow copies on both sides: {len(self.copied):,}"] if self.copied else []
        causes += [f"look-alike pairs across it: {self.pair_count:,}"] if self.pair_count else []
        if self.leaks:
            return f"This split leaks ({'; '.join(causes)}), so its scores will not hold on new patients."
        has_ids = self.without_id < self.frames
        named = "named " if self.without_id else ""
        checked = [f"no {named}{self.unit} are on both sides"] if has_ids else []
        checked += [] if self.pairs is None else [f"no {'copies' if self.by_chance else 'look-alikes'} cross it"]
        if not checked:
            return "This split could not be checked: the data names no patients or videos, and no frames were compared."
        found = " and ".join(checked)
        if self.partly_checked:
            found = (
                f"This split is only partly checked: {self.without_id:,} of {self.frames:,} frames name no patient or "
                f"video, so one may be on both sides. {found[0].upper()}{found[1:]}."
            )
        else:
            found = f"No leak found: {found}."
            if not has_ids or self.unit == "videos":
                found += " The data names no patients, so one may still be on both sides."
        found += " Look-alikes were not searched for." if self.pairs is None else ""
        found += f" Missing or unreadable frames, which were not compared: {self.unseen:,}." if self.unseen else ""
        return found + (f" Look-alike pairs from different {self.unit}: {self.by_chance:,}." if self.by_chance else "")


def find_leakage(frames: pd.DataFrame, parts: np.ndarray, pairs: pd.DataFrame | None) -> Leakage:
    """`parts` names each frame's side of the split, and `pairs` are the look-alikes that cross it."""
    recorded = recorded_groups(frames).to_numpy()
    return Leakage(
        shared=_in_several(recorded, parts),
        unit="patients" if (frames["patient"] != "").any() else "videos",
        pairs=pairs,
        frames=len(frames),
        without_id=int((recorded == "").sum()),
        by_chance=0 if pairs is None else int(by_chance(frames, pairs).sum()),
        copied=_in_several(copied_from(frames["path"]), parts),
        has_sides=len(pd.unique(parts)) > 1,
    )


def by_chance(frames: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Which look-alike pairs are no copies, and come from two known patients or videos."""
    recorded = recorded_groups(frames).to_numpy()
    first, second = (recorded[pairs[side]] for side in ("first", "second"))
    return np.asarray((first != "") & (second != "") & (first != second) & (pairs["similarity"] < COPY))


def _in_several(names: np.ndarray, parts: np.ndarray) -> list[str]:
    sides = pd.Series(parts[names != ""]).groupby(names[names != ""]).nunique()
    return [str(name) for name in sides.index[sides > 1]]
