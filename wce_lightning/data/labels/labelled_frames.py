"""A frame table with the labels that a model learns or is scored on: one class a frame, or all of a frame's labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from wce_lightning.classes import Classes, require_few_classes
from wce_lightning.data.labels.label_sets import LabelSets, all_labels, one_class_each
from wce_lightning.data.sources.combining import relabel
from wce_lightning.data.table import FrameTable, several_labels_note
from wce_lightning.errors import InputError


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

    def spelled_as(self, classes: Classes) -> Self:
        """Return the same frames, with each label that means one of `classes` spelled as that class."""
        spelling = {name: classes.match(name) or name for name in self.labels.roles}
        labels = self.labels.renamed(spelling)
        return replace(
            self, table=replace(self.table, frames=self.table.frames.assign(label=labels.texts())), labels=labels
        )
