"""One fold of a data set whose frames have several labels."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.classes import CLASS_ROLES, Classes
from wce_lightning.console import progress
from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.frames.lookalikes import MAX_FRAMES
from wce_lightning.data.labels.label_matrix import PRESENT, UNKNOWN, rarest
from wce_lightning.data.labels.label_sets import LabelSets, label_sets
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits.fold import Fold
from wce_lightning.data.table import FrameTable, several_labels_note
from wce_lightning.errors import InputError, first_few

BY_NAME = "frames_known_by"  # among the fingerprints of data that was too large to read
_TITLES = {"lesion": "Findings", "landmark": "Landmarks", "poor_view": "Poor views", "section": "Sections"}


@dataclass(frozen=True)
class MultiLabelFold(Fold):
    """In `frames`, `label` lists all of a frame's labels, and `stratum` numbers the rarest of them."""

    marks: np.ndarray = field(kw_only=True, repr=False)  # [N, classes]

    @property
    def fingerprints(self) -> dict[str, str]:
        return super().fingerprints | ({BY_NAME: "name and size"} if len(self.frames) > MAX_FRAMES else {})

    def lacking(self, role: str) -> list[str]:
        present = (self.marks[self.rows(role)] == PRESENT).any(0)
        return [name for name, has in zip(self.classes, present, strict=True) if not has]


def read_labelled(
    root: str | Path | Sequence[str | Path],
    label_map: Mapping[str, str | None] | None = None,
    columns: Mapping[str, str | None] | None = None,
    roles: Mapping[str, str] | None = None,
) -> tuple[FrameTable, LabelSets]:
    """A frame table whose `label` lists all of a frame's labels. The label map renames or drops labels, not frames."""
    return with_all_labels(read_frames(root, None, columns), is_joined(root), label_map, roles)


def is_joined(root: str | Path | Sequence[str | Path]) -> bool:
    return not isinstance(root, str | Path) and len(root) > 1


def with_all_labels(
    table: FrameTable, joined: bool, label_map: Mapping[str, str | None] | None, roles: Mapping[str, str] | None
) -> tuple[FrameTable, LabelSets]:
    labels = label_sets(table, joined, label_map, roles)
    rarest_only = several_labels_note(0).removeprefix("0")
    notes = tuple(note for note in table.notes if not note.endswith(rarest_only))
    return replace(table, frames=table.frames.assign(label=labels.texts()), notes=notes), labels


def identified(frames: pd.DataFrame, by_content: bool) -> pd.DataFrame:
    """Add `digest` and `key`. Reading all of Galar would take hours, so large data goes by name and size."""
    if by_content:
        return with_identity(frames)
    digests, missing = np.zeros(len(frames), np.int64), []
    for row, file in enumerate(progress(frames["file"].tolist(), "Finding frames", len(frames))):
        try:
            digests[row] = _hash(*file.rsplit("/", 2)[1:], str(os.stat(file).st_size))
        except OSError:
            missing.append(file)
    if missing:
        raise InputError(
            f"{len(missing):,} of {len(frames):,} listed frames are missing: {first_few(missing, 3)}. "
            "Restore the files or remove their rows."
        )
    names = np.fromiter(map(_hash, frames["path"].tolist(), frames["label"].tolist()), np.int64, len(frames))
    return frames.assign(digest=digests, key=digests ^ names)


def make_multilabel_fold(table: FrameTable, labels: LabelSets, split: Callable[[FrameTable], Fold]) -> MultiLabelFold:
    """`split` divides the frames as it would single labels, with each frame's rarest label standing in for all."""
    classes = labels.outputs()
    if all(role == "section" for role in classes.roles):
        raise InputError(
            f"The data has no finding, landmark or poor view to learn; its labels are {first_few(labels.roles, 20)}. "
            "Use fast.yaml where a frame has one class, or correct data.roles."
        )
    marks = labels.marks(classes)
    strata = rarest(marks == PRESENT, classes.names, otherwise="")
    frames = identified(table.frames, by_content=len(marks) <= MAX_FRAMES)
    fold = split(replace(table, frames=frames.assign(label=strata)))
    changed = {
        "frames": fold.frames.assign(label=frames["label"], stratum=pd.factorize(strata)[0]),
        "classes": list(classes.names),
        "roles": classes.as_dict(),
        "notes": (*fold.notes, *_notes(labels, classes, marks)),
    }
    return MultiLabelFold(**{one.name: getattr(fold, one.name) for one in fields(fold)} | changed, marks=marks)


def _notes(labels: LabelSets, classes: Classes, marks: np.ndarray) -> list[str]:
    named = {role: [name for name, its in classes.as_dict().items() if its == role] for role in CLASS_ROLES}
    notes = [" ".join(f"{title}: {first_few(named[role], 30)}." for role, title in _TITLES.items() if named[role])]
    if unlearned := [name for name in labels.roles if name not in classes.names]:
        notes.append(f"Not learned, since they only mark a normal frame or the only section: {first_few(unlearned)}.")
    counts = zip(classes.names, (marks == UNKNOWN).sum(0).tolist(), strict=True)
    if unknown := [f"{name} in {count:,}" for name, count in counts if count]:
        notes.append(f"Unknown labels count neither as present nor as absent: {first_few(unknown, 10)} frames.")
    return notes


def _hash(*parts: str) -> int:
    content = "\0".join(parts).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little", signed=True)
