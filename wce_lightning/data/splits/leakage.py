"""What crosses a split: shared patients or videos, and look-alike frames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wce_lightning.data.frames.lookalikes import COPY
from wce_lightning.data.sources.file_names import copied_from
from wce_lightning.data.splits.groups import recorded_groups


@dataclass(frozen=True)
class Leakage:
    """What the parts of a split have in common, and how fully that could be checked."""

    shared: list[str]  # patients or videos in more than one part
    unit: str  # "patients" or "videos"
    pairs: pd.DataFrame | None  # look-alikes across parts; None when no pixels were compared
    frames: int
    without_id: int  # frames that name no patient or video
    by_chance: int  # of the pairs, those that are no copies and come from two known patients or videos
    copied: list[str]  # frames whose Roboflow copies are in more than one part
    has_sides: bool  # whether the split has more than one part
    unseen: int = 0  # frames that could not be compared, being missing or unreadable

    @property
    def leaks(self) -> bool:
        """Whether patients, videos, copies, or look-alikes that chance does not explain, cross the split."""
        return bool(self.shared or self.copied) or (self.pair_count or 0) > self.by_chance

    @property
    def partly_checked(self) -> bool:
        """Whether some frames name their patient and others do not, which is easily taken for a full check."""
        return self.has_sides and 0 < self.without_id < self.frames

    @property
    def pair_count(self) -> int | None:
        """The number of look-alike pairs across the split, or None if no pixels were compared."""
        return None if self.pairs is None else len(self.pairs)

    @property
    def verdict(self) -> str:
        """A few sentences on whether the split leaks, and on what could not be checked."""
        if not self.has_sides:
            return "No frames are held out for testing, so there is no split to check."
        if self.leaks:
            return f"This split leaks ({'; '.join(self._causes())}), so its scores will not hold on new patients."
        passed = " and ".join(self._checks_passed())
        if not passed:
            return "This split could not be checked: the data names no patients or videos, and no frames were compared."
        if self.partly_checked:
            opening = (
                f"This split is only partly checked: {self.without_id:,} of {self.frames:,} frames name no patient or "
                f"video, so one may be on both sides. {passed[0].upper()}{passed[1:]}."
            )
        else:
            opening = f"No leak found: {passed}."
        return " ".join([opening, *self._caveats()])

    @property
    def _has_ids(self) -> bool:
        return self.without_id < self.frames

    def _causes(self) -> list[str]:
        causes = []
        if self.shared:
            causes.append(f"{self.unit} on both sides: {len(self.shared):,}")
        if self.copied:
            causes.append(f"frames with Roboflow copies on both sides: {len(self.copied):,}")
        if self.pair_count:
            causes.append(f"look-alike pairs across it: {self.pair_count:,}")
        return causes

    def _checks_passed(self) -> list[str]:
        passed = []
        if self._has_ids:
            units = f"named {self.unit}" if self.without_id else self.unit
            passed.append(f"no {units} are on both sides")
        if self.pairs is not None:
            passed.append("no copies cross it" if self.by_chance else "no look-alikes cross it")
        return passed

    def _caveats(self) -> list[str]:
        caveats = []
        names_patients = self._has_ids and self.unit != "videos"
        if not names_patients and not self.partly_checked:
            caveats.append("The data names no patients, so one may still be on both sides.")
        if self.pairs is None:
            caveats.append("Look-alikes were not searched for.")
        if self.unseen:
            caveats.append(f"Missing or unreadable frames, which were not compared: {self.unseen:,}.")
        if self.by_chance:
            caveats.append(f"Look-alike pairs from different {self.unit}: {self.by_chance:,}.")
        return caveats


def find_leakage(frames: pd.DataFrame, parts: np.ndarray, pairs: pd.DataFrame | None) -> Leakage:
    """Return what crosses a split. `parts` names each frame's side, and `pairs` are the look-alikes across sides."""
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
    """Return a mask of the look-alike pairs that are no copies, and come from two known patients or videos."""
    recorded = recorded_groups(frames).to_numpy()
    first, second = (recorded[pairs[side]] for side in ("first", "second"))
    return np.asarray((first != "") & (second != "") & (first != second) & (pairs["similarity"] < COPY))


def _in_several(names: np.ndarray, parts: np.ndarray) -> list[str]:
    """Return the names, other than "", that occur in more than one part."""
    named = names != ""
    sides = pd.Series(parts[named]).groupby(names[named]).nunique()
    return [str(name) for name in sides.index[sides > 1]]
