"""What crosses a split: shared patients or videos, and look-alike frames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wce_lightning.data.frames.lookalikes import CLOSE
from wce_lightning.data.sources.file_names import copied_from
from wce_lightning.data.splits.groups import Groups, by_chance, recorded_groups

_CHANCE_SHARE = 0.005  # of the frames; no more than these have a weak look-alike in another recording
_FEWEST_NEIGHBOURS = 20  # pairs across the split, to tell a split by frame from one between recordings


@dataclass(frozen=True)
class Leakage:
    """What the parts of a split have in common, and how fully that could be checked."""

    shared: list[str]  # patients or videos in more than one part
    unit: str  # "patients" or "videos"
    pairs: pd.DataFrame | None  # look-alikes across parts; None when no pixels were compared
    frames: int
    without_id: int  # frames that name no patient or video
    by_chance: int  # of the pairs, those that chance explains
    copied: list[str]  # frames whose Roboflow copies are in more than one part
    has_sides: bool  # whether the split has more than one part
    neighbours: int = 0  # frames of one recording, next to each other by number, that a split by frame parts
    parts_groups: bool = False  # whether the split cuts through groups, which a grouped split would not
    unseen: int = 0  # frames that could not be compared, being missing or unreadable

    @property
    def leaks(self) -> bool:
        """Whether patients, videos, copies, neighbours, or look-alikes that chance does not explain, cross it."""
        return bool(self.shared or self.copied or self.neighbours) or (self.pair_count or 0) > self.by_chance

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
            return f"This split leaks ({self.causes}), so its scores will not hold on new patients. {self._remedy()}"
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

    @property
    def causes(self) -> str:
        """What crosses the split, with counts."""
        causes = []
        if self.shared:
            causes.append(f"{self.unit} on both sides: {len(self.shared):,}")
        if self.copied:
            causes.append(f"frames with Roboflow copies on both sides: {len(self.copied):,}")
        unexplained = (self.pair_count or 0) - self.by_chance
        if unexplained:
            causes.append(f"look-alike pairs across it: {unexplained:,}")
        if self.neighbours:
            causes.append(f"neighbours by file number on opposite sides: {self.neighbours:,} pairs")
        return "; ".join(causes)

    def _remedy(self) -> str:
        if self.parts_groups:
            return "Train with --data.split grouped, which keeps them together."
        if self.shared:
            return f"Add frames from other {self.unit}."
        return "Give the two frames of each pair one patient, or remove one of them."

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
            caveats.append(f"Look-alike pairs that chance explains, such as bare mucosa: {self.by_chance:,}.")
        return caveats


def find_leakage(frames: pd.DataFrame, parts: np.ndarray, pairs: pd.DataFrame | None, groups: Groups) -> Leakage:
    """Return what crosses a split. `parts` names each frame's side, or is "" for a frame that is left out.

    `pairs` are look-alikes among the frames, and must include those across sides.
    """
    used = parts != ""
    if pairs is not None:
        pairs = pairs[_across(parts, pairs[["first", "second"]].to_numpy(int))]
    recorded = recorded_groups(frames).to_numpy()[used]
    return Leakage(
        shared=_in_several(recorded, parts[used]),
        unit="patients" if (frames["patient"][used] != "").any() else "videos",
        pairs=pairs,
        frames=int(used.sum()),
        without_id=int((recorded == "").sum()),
        by_chance=0 if pairs is None else _count_by_chance(frames, pairs, int(used.sum())),
        copied=_in_several(copied_from(frames["path"])[used], parts[used]),
        has_sides=len(pd.unique(parts[used])) > 1,
        neighbours=_count_parted_neighbours(parts, groups.neighbours),
        parts_groups=bool(_in_several(groups.names[used], parts[used])),
    )


def _across(parts: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return a mask of the pairs of positions `[K, 2]` whose frames are on two sides."""
    first, second = parts[links].T
    return np.asarray((first != "") & (second != "") & (first != second))


def _count_by_chance(frames: pd.DataFrame, pairs: pd.DataFrame, frame_count: int) -> int:
    """Count the pairs from two recordings or sources. If the others are all weak and few, they count too."""
    explained = by_chance(frames, pairs)
    others = pairs[~explained]
    involved = len({*others["first"], *others["second"]})
    if (others["similarity"] < CLOSE).all() and involved <= _CHANCE_SHARE * frame_count:
        return len(pairs)
    return int(explained.sum())


def _count_parted_neighbours(parts: np.ndarray, neighbours: np.ndarray) -> int:
    """Count the neighbours on two sides, or return 0 if they are as few as where one recording ends and one begins."""
    neighbours = neighbours[(parts[neighbours] != "").all(axis=1)]
    parted = int(_across(parts, neighbours).sum())
    shares = pd.Series(parts[neighbours].ravel()).value_counts(normalize=True)
    at_random = len(neighbours) * (1 - (shares**2).sum())
    return parted if parted >= max(_FEWEST_NEIGHBOURS, at_random / 2) else 0


def _in_several(names: np.ndarray, parts: np.ndarray) -> list[str]:
    """Return the names, other than "", that occur in more than one part."""
    named = names != ""
    sides = pd.Series(parts[named]).groupby(names[named]).nunique()
    return [str(name) for name in sides.index[sides > 1]]
