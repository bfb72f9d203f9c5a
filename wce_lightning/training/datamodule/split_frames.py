"""The half of a data module that knows the table: which frames there are, and which role each has."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import LightningDataModule

from wce_lightning.classes import Classes
from wce_lightning.data.frames.cache import FrameCache
from wce_lightning.data.frames.lookalikes import MAX_FRAMES
from wce_lightning.data.labels.labelled_frames import LabelledFrames
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.sources import read_table
from wce_lightning.data.sources.own_readers import CLEANED, KNOWN_READERS
from wce_lightning.data.splits.fold import Fold, make_fold
from wce_lightning.data.splits.groups import recorded_groups
from wce_lightning.data.splits.plan import SplitPlan
from wce_lightning.data.table import ROLES, FrameTable
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.checkpoint import load_origin
from wce_lightning.inference.origin import Origin
from wce_lightning.inference.recordings import recordings_of
from wce_lightning.models.network import qualified_name
from wce_lightning.training.hyperparameters import plain_arguments
from wce_lightning.vocabulary import is_untagged

_HELD_OUT = ("val", "test")
_SPLIT_SETTINGS = ("split", "fold", "folds", "test_fraction", "val_fraction", "split_seed", "unseen", "keep_split")


class SplitFrames(LightningDataModule):
    """Nothing is read until it is asked for. `FrameDataModule` sets these attributes from its arguments."""

    several_labels = False  # a frame

    root: str | list[str]
    columns: dict[str, str | None] | None
    label_map: dict[str, str | None] | None
    given_roles: dict[str, str] | None
    sources: dict[str, str] | None
    unseen: list[str]
    plan: SplitPlan
    fold_number: int | None
    keep_split: str | None
    image_size: int
    source_size: int
    preprocessing: Preprocessing
    cache_gb: float
    _caches: dict[tuple[str, int], FrameCache]
    _is_cleaned = True
    _has_stored_roles = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Importing a subclass is what lets `wce test` find the frames that it read."""
        super().__init_subclass__(**kwargs)
        KNOWN_READERS[qualified_name(cls)] = lambda arguments: cls(**arguments).read()

    def read(self) -> FrameTable:
        """Return the table of frames, before `label_map`. It is asked for once, when it is first needed."""
        return read_table(self.root, self.columns)

    @cached_property
    def fold(self) -> Fold:
        """All frames, each with its role."""
        return self._completed(self._planned)

    def continue_split(self, earlier: Origin) -> None:
        """Hold out the very frames that an earlier run did, if it had the same data and the same split settings.

        The release that trained it may have divided the frames differently, or taken the rows as they were filed.
        """
        settings = self.settings
        if any(settings.get(name) != earlier.settings.get(name) for name in _SPLIT_SETTINGS):
            return
        wanted = earlier.fingerprints
        if self.fold.fingerprints == wanted:
            return
        fold = self._planned
        if fold.fingerprints["data"] != wanted["data"] and not earlier.settings.get(CLEANED):
            fold = self._as_filed or fold
        if fold.fingerprints["data"] != wanted["data"] or fold.classes.names != self.fold.classes.names:
            return
        self._is_cleaned = fold is self._planned
        if fold.fingerprints["split"] != wanted["split"]:
            held_out = {role: keys.numpy() for role, keys in earlier.held_out.items()}
            groups = {role: earlier.group_names(role, recorded_groups(fold.frames)) for role in held_out}
            exact = fold.as_before(held_out, groups, earlier.seen.numpy())
            fold = exact if exact.fingerprints == wanted else fold.as_before(held_out, groups)
        self.fold = self._completed(replace(fold, split=earlier.split))
        self._caches = {}
        for derived in ("rows", "frames", "labels"):
            vars(self).pop(derived, None)

    def keep_roles(self, stored: Classes) -> None:
        """Give the classes the roles that they have in a run that is resumed, whatever their names say today.

        Call it after `continue_split`.
        """
        untagged = [name for name in stored if name not in self.fold.classes and is_untagged(name)]
        if untagged:
            raise InputError(
                f"This run learnt {first_few(untagged)} as a class, and untagged frames are now left out, so it cannot "
                "be resumed. It can still be tested. To train on, start a new run from it with --model.weights."
            )
        if stored.names == self.fold.classes.names:
            self.fold = replace(self.fold, classes=stored)
            self._has_stored_roles = True

    def require_clear_roles(self) -> None:
        """Refuse to train on classes such as `0` and `1` if nothing says which is normal, or on `N` beside `Normal`."""
        if not self._has_stored_roles:
            self._labelled.require_clear_roles()
            self._labelled.require_one_name_each()

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of the labels' numbers."""
        return list(self.fold.classes)

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """Which rows of the fold the loaders of `train`, `val` and `test` have. Unseen classes are in none."""
        trained = self.several_labels | self.fold.frames["label"].isin(self.classes)
        return {role: np.flatnonzero((self.fold.frames["role"] == role) & trained) for role in ROLES}

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """The frame table of each loader."""
        return {role: self.fold.frames.iloc[rows] for role, rows in self.rows.items()}

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        """The labels that each loader gives."""
        return {role: self.fold.labels[rows].targets(self.fold.classes) for role, rows in self.rows.items()}

    @property
    def strata(self) -> np.ndarray:
        """The number of each training frame's class, by which batches are balanced."""
        return self.labels["train"]

    @property
    def settings(self) -> dict[str, Any]:
        """What a probe on this run's encoder takes over, and what finds its test frames again."""
        optional = {
            "columns": self.columns,
            "roles": self.given_roles,
            "sources": self.sources,
            "keep_split": self.keep_split,
        }
        return {
            "root": self.root,
            "split": self.fold.plan.kind,
            "fold": self.fold.number,
            "folds": self.plan.folds,
            "test_fraction": self.plan.test_fraction,
            "val_fraction": self.plan.val_fraction,
            "split_seed": self.plan.seed,
            "label_map": self.label_map,
            "unseen": self.unseen or None,
            "image_size": self.image_size,
            "source_size": self.source_size,
            "field_of_view": self.preprocessing.field_of_view,
            "center_crop": self.preprocessing.center_crop,
            **{name: value for name, value in optional.items() if value},
        }

    def class_sizes(self) -> np.ndarray:
        """Count the training frames of each class."""
        counts = self.fold.labels[self.rows["train"]].counts()
        return np.array([counts.get(name, 0) for name in self.classes])

    def origin(self) -> Origin:
        """Return what a checkpoint keeps about this data."""
        fold = self.fold
        settings = self.settings | {CLEANED: self._is_cleaned}
        if not type(self).read.__module__.startswith("wce_lightning."):
            settings["reader"] = {"class": qualified_name(type(self)), "arguments": plain_arguments(self.hparams)}
        return Origin(
            settings=settings,
            fingerprints=fold.fingerprints,
            held_out={role: torch.tensor(fold.column("key", role)) for role in _HELD_OUT},
            groups={role: [str(name) for name in fold.column("group", role)] for role in _HELD_OUT},
            seen=torch.tensor(fold.column("digest", "train")),
            validated=torch.tensor(fold.column("digest", "val")),
            split=fold.split,
            verdict=fold.leakage.verdict,
            leaks=fold.leakage.leaks,
            trained_recordings=tuple(sorted(recordings_of(fold.frames.iloc[fold.rows("train")]))),
            validated_recordings=tuple(sorted(recordings_of(fold.frames.iloc[fold.rows("val")]))),
        )

    @cached_property
    def _table(self) -> FrameTable:
        return self.read()

    @cached_property
    def _labelled(self) -> LabelledFrames:
        return self._with_labels(self._table)

    @cached_property
    def _planned(self) -> Fold:
        return self._split(self._labelled)

    @cached_property
    def _as_filed(self) -> Fold | None:
        """The fold of the uncleaned rows, as runs of formats 1 and 2 took them. None if they cannot be split."""
        table = replace(self._table, settled=True)
        try:
            return self._split(self._with_labels(table))
        except InputError:
            return None

    def _with_labels(self, table: FrameTable) -> LabelledFrames:
        return LabelledFrames.of(table, self.several_labels, self.label_map, self.given_roles, self.sources)

    def _split(self, data: LabelledFrames) -> Fold:
        if self.several_labels and len(data.table.frames) > MAX_FRAMES:
            self.cache_gb = 0  # filling the cache would take longer than an epoch, and it would hold few of the frames
        return make_fold(data, self.plan, self.fold_number, self.unseen, self.cache_gb, self.keep_split, load_origin)

    def _completed(self, fold: Fold) -> Fold:
        """A subclass adds here what depends on which frames are held out."""
        return fold
