"""A frame table with the labels that a model learns or is scored on: one class a frame, or all of a frame's labels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from wce_lightning.classes import Classes, require_few_classes
from wce_lightning.data.labels.label_sets import LabelSets, all_labels, one_class_each
from wce_lightning.data.sources.cleaning import cleaned
from wce_lightning.data.sources.combining import relabel
from wce_lightning.data.table import FrameTable, several_labels_note
from wce_lightning.errors import InputError, first_few
from wce_lightning.vocabulary import could_be_either, match_name, means_no_lesion


@dataclass(frozen=True)
class LabelledFrames:
    """The frames of a data set after `data.label_map` and `data.roles`."""

    table: FrameTable  # whose `label` is a frame's class, or the list of its labels
    labels: LabelSets
    several_labels: bool
    listed: tuple[str, ...] = ()  # the names of `data.roles`, in the user's order

    @classmethod
    def of(
        cls,
        table: FrameTable,
        several_labels: bool = False,
        label_map: Mapping[str, str | None] | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> Self:
        """Apply the settings to a reader's table.

        With one class a frame, a class that the map drops takes its frames along. With several labels, they stay.
        """
        table = cleaned(table, named=[*(label_map or ()), *(roles or ())])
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
        return cls(table, labels, several_labels, tuple(roles or ()))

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

    def spelled_as(self, classes: Classes) -> Self:
        """Return the same frames, with each label that means one of `classes` spelled as that class."""
        spelling = {name: classes.match(name) or name for name in self.labels.names() | set(self.labels.roles)}
        labels = self.labels.renamed(spelling)
        return replace(
            self, table=replace(self.table, frames=self.table.frames.assign(label=labels.texts())), labels=labels
        )
