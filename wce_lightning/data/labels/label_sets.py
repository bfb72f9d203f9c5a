"""From the labels that a frame table lists for each frame to a model's outputs and their marks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import ABSENT, GOOD_VIEW, PRESENT, SECTIONS, UNKNOWN, known_role, plain_name
from wce_lightning.data.table import FrameTable
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import natural_key

T = TypeVar("T")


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

    def outputs(self) -> Classes:
        """The independent labels, and then the sections in the gut's order, if there are two or more."""
        order = {name: place for place, name in enumerate(SECTIONS)}
        sections = [name for name, role in self.roles.items() if role == "section"]
        if all(plain_name(name) in order for name in sections):
            sections.sort(key=lambda name: order[plain_name(name)])
        others = [name for name, role in self.roles.items() if role not in ("section", "normal")]
        return Classes.of([*sorted(others, key=natural_key), *sections * (len(sections) > 1)], self.roles)

    def marks(self, classes: Classes) -> np.ndarray:
        """`[N, C]` of PRESENT, ABSENT and UNKNOWN."""
        return np.array([self._row(judged, classes) for judged in self.sets], np.int8)[self.kinds]

    def texts(self) -> np.ndarray:
        """Each frame's labels as a manifest lists them: `ulcer;bubbles?`."""
        lists = ([*sorted(one.present), *(f"{name}?" for name in sorted(one.unknown))] for one in self.sets)
        return np.array([";".join(names) for names in lists], object)[self.kinds]

    def _row(self, judged: Judged, classes: Classes) -> np.ndarray:
        present, absent = (np.array([name in names for name in classes.names]) for names in judged[:2])
        if any(self.roles[name] == "normal" and plain_name(name) != GOOD_VIEW for name in judged.present):
            absent |= classes.having("lesion")  # also those of which this frame's set never speaks
        row = np.select([present, absent], [PRESENT, ABSENT], UNKNOWN)
        section = classes.having("section")
        # A frame lies in exactly one section. With none or two, nobody knows which.
        row[section] = present[section] if present[section].sum() == 1 else UNKNOWN
        return row


def label_sets(
    table: FrameTable,
    joined: bool = False,
    label_map: Mapping[str, str | None] | None = None,
    roles: Mapping[str, str] | None = None,
) -> LabelSets:
    """A label that a frame lacks is absent if its data set uses that label and does not call it unknown."""
    frames = table.frames
    origin = frames["source"].str.partition("/")[0] if joined else ""
    said = pd.DataFrame({"origin": origin, **{name: frames.get(name, "") for name in ("labels", "unknown", "section")}})
    kinds = said.groupby(list(said), sort=False).ngroup().to_numpy()
    rows = list(said.iloc[np.unique(kinds, return_index=True)[1]].itertuples(index=False))
    used: dict[str, set[str]] = {}
    for row in rows:
        used.setdefault(row.origin, set()).update(row.labels)
    sections = {row.section for row in rows} - {""}
    new = _new_names(sections.union(*used.values(), *(row.unknown for row in rows)), label_map or {})

    def renamed(names: Iterable[str]) -> frozenset[str]:
        return frozenset(filter(None, map(new.get, names)))

    sets = []
    for row in rows:
        present = renamed((*row.labels, row.section))
        unknown = renamed(row.unknown) - present
        sets.append(Judged(present, renamed(used[row.origin]) - unknown - present, unknown))
    by_reader = {name: role for name, role in table.roles.items() if new.get(name) == name}
    by_reader |= dict.fromkeys(renamed(sections), "section")
    every = _roles(renamed(new), by_reader, roles or {})
    had = renamed(sections.union(*used.values()))
    return LabelSets(sets, kinds, {name: role for name, role in every.items() if name in had})


def respelled(labels: LabelSets, names: Sequence[str]) -> LabelSets:
    """The same, with labels that differ from one of `names` only in case or spacing spelled as that one."""
    new = _spelled_as(labels.roles, names)
    sets = [Judged(*(frozenset(new.get(name, name) for name in part) for part in judged)) for judged in labels.sets]
    return replace(labels, sets=sets, roles={new[name]: role for name, role in labels.roles.items()})


def _new_names(names: set[str], label_map: Mapping[str, str | None]) -> dict[str, str | None]:
    wanted = _by_label(label_map, {*names, "*"}, "data.label_map")
    return {name: wanted.get(name, wanted.get("*", name)) for name in names}


def _roles(names: frozenset[str], by_reader: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Those that the user gives come first and in their order, which is that of sections unknown to us."""
    given = _by_label(given, names, "data.roles")
    others = sorted(names - set(given), key=natural_key)
    return {**given, **{name: by_reader.get(name) or known_role(name) for name in others}}


def _by_label(entries: Mapping[str, T], names: Collection[str], setting: str) -> dict[str, T]:
    spelled = _spelled_as(map(str, entries), names)
    if unknown := [name for name in spelled.values() if name not in names]:
        labels = sorted(set(names) - {"*"}, key=natural_key)
        raise InputError(
            f"{setting} names {first_few(unknown)}, but the labels are {first_few(labels, 40)}. "
            "Correct the spelling or remove the entry."
        )
    return {spelled[str(name)]: value for name, value in entries.items()}


def _spelled_as(typed: Iterable[str], names: Collection[str]) -> dict[str, str]:
    spelling = {plain_name(name): name for name in sorted(names)}
    return {name: name if name in names else spelling.get(plain_name(name), name) for name in typed}
