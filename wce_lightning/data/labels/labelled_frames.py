"""A frame table with the labels that a model learns or is scored on: one class a frame, or all of a frame's labels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

from wce_lightning.classes import Classes, require_few_classes
from wce_lightning.data.labels.label_sets import LabelSets, all_labels, one_class_each
from wce_lightning.data.labels.public_names import OVERLAY, fitted_to, public_entries, public_map
from wce_lightning.data.sources.cleaning import cleaned
from wce_lightning.data.sources.combining import relabel
from wce_lightning.data.splits.source_names import source_names
from wce_lightning.data.table import FrameTable, several_labels_note
from wce_lightning.errors import InputError, first_few
from wce_lightning.vocabulary import could_be_either, match_name, means_no_lesion, plain_name


@dataclass(frozen=True)
class LabelledFrames:
    """The frames of a data set after `data.label_map`, `data.roles` and `data.sources`."""

    table: FrameTable  # whose `label` is a frame's class, or the list of its labels; it also has `source_name`
    labels: LabelSets
    several_labels: bool
    listed: tuple[str, ...] = ()  # the names of `data.roles`, in the user's order
    kept_apart: tuple[str, ...] = ()  # the classes that `data.label_map` maps to themselves

    @classmethod
    def of(
        cls,
        table: FrameTable,
        several_labels: bool = False,
        label_map: Mapping[str, str | None] | None = None,
        roles: Mapping[str, str] | None = None,
        sources: Mapping[str, str] | None = None,
    ) -> Self:
        """Apply the settings to a reader's table.

        With one class a frame, a class that the map drops takes its frames along. With several labels, they stay.
        """
        table = cleaned(table, named=[*(label_map or ()), *(roles or ())])
        names, on_sources = source_names(table, sources)
        table = replace(table, frames=table.frames.assign(source_name=names), notes=(*table.notes, *on_sources))
        if several_labels:
            labels = all_labels(table, label_map, roles)
            rarest_only = several_labels_note(0).removeprefix("0")
            notes = tuple(note for note in table.notes if not note.endswith(rarest_only))
            table = replace(table, frames=table.frames.assign(label=labels.texts()), notes=notes)
        else:
            table = relabel(table, label_map) if label_map else table
            labels = one_class_each(table, roles)
        if table.frames.empty:
            raise InputError(f"No labelled frames are left of the {table.layout}. Check the data and the label map.")
        require_few_classes(len(labels.roles))
        kept_apart = [old for old, new in (label_map or {}).items() if old == new and old not in public_map().values()]
        return cls(table, labels, several_labels, tuple(roles or ()), tuple(kept_apart))

    def classes(self) -> Classes:
        """Return the outputs of a model of these frames."""
        roles, titles = self.labels.roles, self.table.titles
        if not self.several_labels:
            return Classes.of(self.table.classes, roles, titles=titles, listed=self.listed)
        independent, sections = self.labels.outputs()
        names = [*independent, *sections]
        return Classes.of(names, roles, independent=len(independent), titles=titles, listed=self.listed)

    def require_clear_roles(self) -> None:
        """Refuse to train on a class such as `0` or `other` while nothing says which frames are normal."""
        roles = self.labels.roles
        has_normal_class = any(means_no_lesion(name, role) for name, role in roles.items())
        has_unmarked_frames = any(all(roles[name] != "lesion" for name in one.present) for one in self.labels.sets)
        if has_normal_class or (self.several_labels and has_unmarked_frames):
            return
        unstated = [name for name in roles if name not in self.table.roles and not match_name(name, self.listed)]
        unclear = [name for name in unstated if could_be_either(name)]
        if unclear:
            example = json.dumps({unclear[0]: "normal"}, ensure_ascii=False)
            raise InputError(
                f"The class {first_few(unclear, 20)} could be normal frames or a lesion, and no other class is plainly "
                f"the normal one. Name the normal class, as in --data.roles '{example}'. If there is none, give "
                "each of these the role lesion."
            )

    def require_one_name_each(self) -> None:
        """Refuse to train on two classes that mean the same and share no source, such as `N` and `Normal`."""
        frames = self.table.frames
        if self.several_labels or (frames["source_name"] == "").all():
            return
        sources = frames.groupby("label")["source_name"].unique().map(set)
        public = fitted_to(public_entries(self.table), self.table.classes)
        by_meaning: dict[str, list[str]] = {}
        for name in self.table.classes:
            if not match_name(name, self.kept_apart):
                meaning = "normal" if means_no_lesion(name, self.labels.roles[name]) else public.get(name) or name
                by_meaning.setdefault(plain_name(meaning), []).append(name)
        pairs = [pair for names in by_meaning.values() for pair in combinations(names, 2)]
        apart = [(first, second) for first, second in pairs if sources[first].isdisjoint(sources[second])]
        if apart:
            first, second = apart[0]
            merging, keeping = (json.dumps({first: new}, ensure_ascii=False) for new in (second, first))
            raise InputError(
                f"The sources name the same thing differently ({first_few(map(' and '.join, apart))}), so a model "
                f"would tell those classes apart by the camera. For public sets, add --config experiments/{OVERLAY}. "
                f"Otherwise join them, as in --data.label_map '{merging}'. If they do differ, say so with '{keeping}'."
            )

    def spelled_as(self, classes: Classes) -> Self:
        """Return the same frames, with each label that means one of `classes` spelled as that class."""
        spelling = {name: classes.match(name) or name for name in self.labels.names() | set(self.labels.roles)}
        labels = self.labels.renamed(spelling)
        return replace(
            self, table=replace(self.table, frames=self.table.frames.assign(label=labels.texts())), labels=labels
        )
