"""The half of a data module that knows the table: which frames there are, and which role each has."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import LightningDataModule

from wce_lightning.classes import Classes
from wce_lightning.data.frames.cache import FrameCache
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.sources import read_frames
from wce_lightning.data.sources.combining import relabel
from wce_lightning.data.sources.own_readers import KNOWN_READERS
from wce_lightning.data.splits.fold import Fold, make_fold
from wce_lightning.data.splits.plan import SplitPlan
from wce_lightning.data.table import FrameTable
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.trained_model import Origin
from wce_lightning.models.network import qualified_name
from wce_lightning.names import folded
from wce_lightning.training.hyperparameters import plain_arguments


class SplitFrames(LightningDataModule):
    """Nothing is read until it is asked for. `FrameDataModule` sets these attributes from its arguments."""

    root: str | list[str]
    columns: dict[str, str | None] | None
    label_map: dict[str, str | None] | None
    given_roles: dict[str, str] | None
    unseen: list[str]
    plan: SplitPlan
    fold_number: int | None
    keep_split: str | None
    image_size: int
    source_size: int
    preprocessing: Preprocessing
    cache_gb: float
    earlier_split: str | None = None  # the split fingerprint of a run that this one continues
    _caches: dict[tuple[str, int], FrameCache]

    def read(self) -> FrameTable:
        """The table of frames, before `label_map`. It is asked for once, when it is first needed."""
        return read_frames(self.root, columns=self.columns)

    def table(self) -> FrameTable:
        if type(self).read is SplitFrames.read:
            return read_frames(self.root, self.label_map, self.columns)
        return relabel(self.read(), self.label_map) if self.label_map else self.read()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Importing a subclass is what lets `wce test` find the frames that it read."""
        super().__init_subclass__(**kwargs)
        KNOWN_READERS[qualified_name(cls)] = lambda arguments: cls(**arguments).table()

    @property
    def _has_own_reader(self) -> bool:
        return not type(self).read.__module__.startswith("wce_lightning.")

    @cached_property
    def fold(self) -> Fold:
        table, number = self.table(), self.fold_number
        return make_fold(table, self.plan, number, self.unseen, self.cache_gb, self.keep_split, self.earlier_split)

    def continue_split(self, fingerprint: str) -> None:
        """Take the validation frames of the run with this split, if version 0.1.0 chose them differently."""
        if fingerprint not in (self.earlier_split, self.fold.fingerprints["split"]):
            self.earlier_split, self._caches = fingerprint, {}
            for derived in ("fold", "frames", "labels"):
                vars(self).pop(derived, None)

    @property
    def classes(self) -> list[str]:
        return self.fold.classes

    @cached_property
    def class_roles(self) -> dict[str, str]:
        given, known = self.given_roles or {}, [*self.classes, *self.unseen]
        spelt = {folded(name): name for name in known} | {name: name for name in known}
        if unknown := [name for name in given if name not in spelt and folded(name) not in spelt]:
            raise InputError(
                f"data.roles names {first_few(unknown)}, but the classes are {first_few(known, 20)}. Correct it."
            )
        roles = {spelt.get(name) or spelt[folded(name)]: role for name, role in given.items()}
        return Classes.of(self.classes, self.fold.roles | roles).as_dict()

    @property
    def titles(self) -> dict[str, str]:
        return self.fold.titles

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """The rows of `train`, `val` and `test`, in the order of their loaders. Unseen classes are in none."""
        known = self.fold.frames[~self.fold.frames["label"].isin(self.unseen)]
        return {role: known[known["role"] == role] for role in ("train", "val", "test")}

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        return {role: pd.Index(self.classes).get_indexer(rows["label"]) for role, rows in self.frames.items()}

    @property
    def strata(self) -> np.ndarray:
        """The class of each training frame, by which batches are balanced."""
        return self.labels["train"]

    @property
    def settings(self) -> dict[str, Any]:
        """What a probe on this run's encoder takes over, and what finds its test frames again."""
        later = {"columns": self.columns, "roles": self.given_roles, "keep_split": self.keep_split}
        return {
            "root": self.root,
            "split": self.plan.kind,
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
            **{name: value for name, value in later.items() if value},
        }

    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.labels["train"] + 1, minlength=len(self.classes) + 1)[1:]

    def validation_groups(self, count: int) -> np.ndarray:
        return np.asarray(self.frames["val"]["group"].to_numpy()[:count])

    def test_digests(self) -> np.ndarray:
        return self.fold.column("digest", "test")

    def origin(self) -> Origin:
        def numbers(name: str, role: str) -> torch.Tensor:
            return torch.tensor(self.fold.column(name, role))

        reader = {"class": qualified_name(type(self)), "arguments": plain_arguments(self.hparams)}
        return Origin(
            settings=self.settings | ({"reader": reader} if self._has_own_reader else {}),
            fingerprints=self.fold.fingerprints,
            held_out={role: numbers("key", role) for role in ("val", "test")},
            groups={role: [str(name) for name in self.fold.column("group", role)] for role in ("val", "test")},
            seen=numbers("digest", "train"),
            validated=numbers("digest", "val"),
            description=self.fold.description,
            verdict=self.fold.leakage.verdict,
            leaks=self.fold.leakage.leaks,
        )
