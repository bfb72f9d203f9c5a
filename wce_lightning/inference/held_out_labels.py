"""Finding the frames on which a model with several labels a frame may fairly be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.data.frames.lookalikes import thumbnails
from wce_lightning.data.labels.label_matrix import PRESENT, names_where
from wce_lightning.data.labels.label_sets import LabelSets, respelled
from wce_lightning.data.splits.groups import find_groups
from wce_lightning.data.splits.multilabel_fold import BY_NAME, identified, read_labelled
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.multilabel import called
from wce_lightning.inference.held_out import HeldOut, Roots
from wce_lightning.inference.trained_model import TrainedModel


@dataclass(frozen=True)
class HeldOutLabels(HeldOut):
    marks: np.ndarray = field(kw_only=True)  # [N, the model's classes]
    unmatched: dict[str, int] = field(kw_only=True, default_factory=dict)  # frames of each label that it lacks

    def table(self, model: TrainedModel, probabilities: np.ndarray) -> pd.DataFrame:
        """The rows of `predictions.csv`."""
        names, count = model.classes, len(probabilities)
        frames, marks, probabilities = self.frames[:count], self.marks[:count], probabilities.astype(float)
        calls = called(probabilities, np.array(list(model.label_thresholds.values())))
        columns = {
            "path": frames["path"].tolist(),
            "label": list(map(";".join, names_where(marks == PRESENT, names))),
            "predicted": list(map(";".join, names_where(calls, names))),
            "fold": "" if self.fold is None else str(self.fold),
            "group": frames["group"].tolist(),
            **{f"p_{name}": values for name, values in zip(names, probabilities.T, strict=True)},
            **{f"true_{name}": values for name, values in zip(names, marks.T, strict=True)},
        }
        return pd.DataFrame(columns)


def held_out_labels(
    model: TrainedModel,
    role: str,
    root: Roots = None,
    label_map: Mapping[str, str | None] | None = None,
    columns: Mapping[str, str | None] | None = None,
) -> HeldOutLabels:
    """The run's own `val` or `test` frames, wherever they now are; else all frames of other data."""
    origin, stored = model.origin, model.origin.settings
    keys = np.asarray(origin.held_out.get(role, ()))
    try:
        if not len(keys) or label_map:
            raise InputError("It has none, or --data.label_map was given, which applies to other data.")
        table, labels = read_labelled(
            root or stored["root"], stored["label_map"], columns or stored.get("columns"), stored.get("roles")
        )
        frames = identified(table.frames, by_content=BY_NAME not in origin.fingerprints)
        if lost := int(((rows := pd.Index(frames["key"]).get_indexer(keys)) < 0).sum()):
            raise InputError(f"{lost:,} of the {len(keys):,} were removed, edited or relabelled.")
    except InputError as error:
        if root and role == "test":
            return _other(model, root, label_map, columns)
        raise InputError(
            f"This model cannot be scored on {role} frames of its own. {error} "
            "Give --data.root if its data has moved, or to score other data with `wce test`."
        ) from error
    frames, marks = frames.iloc[rows].assign(group=origin.groups[role]), _marks(labels, model)[rows]
    return HeldOutLabels(frames, stored["fold"], origin.description, origin.verdict, marks=marks)


def _other(
    model: TrainedModel,
    root: str | Sequence[str],
    label_map: Mapping[str, str | None] | None,
    columns: Mapping[str, str | None] | None,
) -> HeldOutLabels:
    table, labels = read_labelled(root, label_map, columns)
    labels, origin, notes = respelled(labels, model.classes), model.origin, list(table.notes)
    if not ((marks := _marks(labels, model)) == PRESENT).any():
        raise InputError(
            f"None of the data's labels ({first_few(labels.roles, 20)}) is one of the model's "
            f"({first_few(model.classes, 30)}). "
            "Rename them with --data.label_map."
        )
    digests = identified(table.frames, by_content=BY_NAME not in origin.fingerprints)["digest"]
    new = ~digests.isin(np.concatenate([origin.seen, origin.validated])).to_numpy()
    if not new.any():
        raise InputError(f"The model has seen all {len(new):,} frames of {root}. Give frames that are new to it.")
    if seen := int((~new).sum()):
        notes.append(f"{seen:,} frames that the model trained or validated on are left out.")
    frames = table.frames[new]
    groups = find_groups(frames, lambda rows: thumbnails(frames["file"].iloc[rows].tolist()))
    others = [name for name, role in labels.roles.items() if name not in model.classes and role != "normal"]
    sizes = np.bincount(labels.kinds[new], minlength=len(labels.sets))
    return HeldOutLabels(
        frames.assign(group=groups.names),
        None,
        f"{table.layout}, as other data",
        "This is other data than the model's own. Exact copies are left out; patients were not compared.",
        tuple(notes),
        seen,
        marks=marks[new],
        unmatched={name: int(sizes @ [name in judged.present for judged in labels.sets]) for name in others},
    )


def _marks(labels: LabelSets, model: TrainedModel) -> np.ndarray:
    return labels.marks(Classes.of(model.classes, model.roles))
