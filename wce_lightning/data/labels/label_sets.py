"""From the labels that a frame table lists for each frame to a model's outputs and their marks."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes, by_class, require_few_classes
from wce_lightning.data.labels.label_matrix import ABSENT, PRESENT, UNKNOWN
from wce_lightning.data.labels.public_names import fitted_to
from wce_lightning.data.table import FrameTable
from wce_lightning.names import natural_key
from wce_lightning.vocabulary import SECTIONS, means_no_lesion, plain_name, role_by_name


class Judged(NamedTuple):
    """The labels of one frame. Those in none of the three sets, its data set never uses: they are unknown too."""

    present: frozenset[str]
    absent: frozenset[str]
    unknown: frozenset[str]


@dataclass(frozen=True)
class LabelSets:
    """Millions of frames have a few thousand sets of labels, so each frame only points to its own."""

    sets: list[Judged]
    kinds: np.ndarray  # [N], positions in `sets`
    roles: dict[str, str]  # of every label that some frame has

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, kinds=self.kinds[rows])

    def outputs(self) -> tuple[list[str], list[str]]:
        """Return the independent labels, and the sections if there are two or more."""
        order = {name: place for place, name in enumerate(SECTIONS)}
        sections = [name for name, role in self.roles.items() if role == "section"]
        if all(plain_name(name) in order for name in sections):
            sections.sort(key=lambda name: order[plain_name(name)])
        others = [name for name, role in self.roles.items() if role not in ("section", "normal")]
        return sorted(others, key=natural_key), sections if len(sections) > 1 else []

    def marks(self, classes: Classes) -> np.ndarray:
        """Return `[N, C]` of PRESENT, ABSENT and UNKNOWN."""
        return np.array([self._row(judged, classes) for judged in self.sets], np.int8)[self.kinds]

    def lesion_marks(self, classes: Classes) -> np.ndarray:
        """Return `[N]`: PRESENT for a frame with a lesion, ABSENT for one judged without, and else UNKNOWN."""
        marks = np.array([self._row(judged, classes) for judged in self.sets])[:, classes.having("lesion")]
        by_set = np.select([(marks == PRESENT).any(1), (marks == ABSENT).any(1)], [PRESENT, ABSENT], UNKNOWN)
        return by_set.astype(np.int8)[self.kinds]

    def targets(self, classes: Classes) -> np.ndarray:
        """Return what a task learns: the marks of several labels, or the number of each frame's class, -1 if none."""
        if classes.several_labels:
            return self.marks(classes)
        return np.asarray(pd.Index(classes.names).get_indexer([min(one.present) for one in self.sets])[self.kinds])

    def counts(self) -> dict[str, int]:
        """Count the frames that have each label. A label that no frame has is left out."""
        counts: Counter[str] = Counter()
        for judged, size in zip(self.sets, np.bincount(self.kinds, minlength=len(self.sets)).tolist(), strict=True):
            counts.update(dict.fromkeys(sorted(judged.present), size))
        return dict(+counts)

    def names(self) -> set[str]:
        """Return every label that some frame has, lacks, or leaves unknown."""
        return {name for judged in self.sets for part in judged for name in part}

    def renamed(self, spelling: Mapping[str, str]) -> Self:
        """Return the same labels under other names."""
        sets = [Judged(*(frozenset(spelling.get(name, name) for name in part) for part in one)) for one in self.sets]
        return replace(self, sets=sets, roles={spelling[name]: role for name, role in self.roles.items()})

    def texts(self) -> np.ndarray:
        """Return each frame's labels as a manifest lists them: `ulcer;bubbles?`."""
        lists = ([*sorted(one.present), *(f"{name}?" for name in sorted(one.unknown))] for one in self.sets)
        return np.array([";".join(names) for names in lists], object)[self.kinds]

    def present_texts(self, classes: Classes) -> np.ndarray:
        """Return the labels that each frame has, joined by `;`: first those among `classes`, in their order."""
        place = {name: number for number, name in enumerate(classes)}
        lists = (sorted(one.present, key=lambda name: (place.get(name, len(place)), name)) for one in self.sets)
        return np.array([";".join(names) for names in lists], object)[self.kinds]

    def _row(self, judged: Judged, classes: Classes) -> np.ndarray:
        present, absent = (np.array([name in names for name in classes.names]) for names in judged[:2])
        if any(means_no_lesion(name, self.roles[name]) for name in judged.present):
            absent |= classes.having("lesion")  # also those of which this frame's set never speaks
        row = np.select([present, absent], [PRESENT, ABSENT], UNKNOWN)
        # A frame has exactly one of the other classes. With none or two, nobody knows which.
        others = slice(classes.independent, None)
        row[others] = present[others] if present[others].sum() == 1 else UNKNOWN
        return row


def one_class_each(table: FrameTable, roles: Mapping[str, str] | None = None) -> LabelSets:
    """Return the labels of a table in which each frame counts under its one `label`."""
    kinds, names = pd.factorize(table.frames["label"])
    require_few_classes(len(names))
    sets = [Judged(frozenset([name]), frozenset(), frozenset()) for name in names]
    return LabelSets(sets, kinds, _roles(frozenset(names), table.roles, roles or {}))


def all_labels(
    table: FrameTable, label_map: Mapping[str, str | None] | None = None, roles: Mapping[str, str] | None = None
) -> LabelSets:
    """Return all labels of each frame.

    A label that a frame lacks is absent if its data set uses that label or has a column for it, and does not call it
    unknown.
    """
    frames = table.frames
    origin = frames["source"].str.partition("/")[0] if table.joined else ""
    said = frames[["labels", "unknown", "judged", "section"]].assign(origin=origin)
    kinds = said.groupby(list(said), sort=False).ngroup().to_numpy()
    rows = list(said.iloc[np.unique(kinds, return_index=True)[1]].itertuples(index=False))
    used: dict[str, set[str]] = {}
    for row in rows:
        used.setdefault(row.origin, set()).update(row.labels)
    require_few_classes(0 if label_map else len(set().union(*used.values())))  # a map may merge them
    sections = {row.section for row in rows} - {""}
    mentioned = sections.union(*used.values(), *(row.unknown + row.judged for row in rows))
    new = _new_names(mentioned, label_map or {})

    def renamed(names: Iterable[str]) -> frozenset[str]:
        return frozenset(filter(None, map(new.get, names)))

    sets = []
    for row in rows:
        present = renamed((*row.labels, row.section))
        unknown = renamed(row.unknown) - present
        absent = renamed((*used[row.origin], *row.judged)) - unknown - present
        sets.append(Judged(present, absent, unknown))
    by_reader = {name: role for name, role in table.roles.items() if new.get(name) == name}
    by_reader |= dict.fromkeys(renamed(sections), "section")
    every = _roles(renamed(new), by_reader, roles or {})
    had = renamed(sections.union(*used.values()))
    return LabelSets(sets, kinds, {name: role for name, role in every.items() if name in had})


def _new_names(names: set[str], label_map: Mapping[str, str | None]) -> dict[str, str | None]:
    wanted = by_class(fitted_to(label_map, names), {*names, "*"}, "data.label_map")
    return {name: wanted.get(name, wanted.get("*", name)) for name in names}


def _roles(names: frozenset[str], by_reader: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Those that the user gives come first and in their order, which is that of sections unknown to us."""
    given = by_class(given, names, "data.roles")
    others = sorted(names - set(given), key=natural_key)
    return {**given, **{name: by_reader.get(name) or role_by_name(name) for name in others}}
