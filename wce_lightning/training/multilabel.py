"""The data module for frames with several labels."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.data.frames.lookalikes import MAX_FRAMES
from wce_lightning.data.labels.label_matrix import PRESENT
from wce_lightning.data.sampling.batches import TrainingBatches
from wce_lightning.data.sampling.thinning import ThinnedBatches, Thinning
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits.fold import make_fold
from wce_lightning.data.splits.multilabel_fold import MultiLabelFold, is_joined, make_multilabel_fold, with_all_labels
from wce_lightning.data.table import ROLES, FrameTable
from wce_lightning.errors import InputError
from wce_lightning.training.datamodule import FrameDataModule


class MultiLabelDataModule(FrameDataModule):
    """One fold of frames with several labels each. A batch's labels are `[B, classes]` of 1, 0, and -1 for unknown.

    `label_map` renames or drops labels, and keeps their frames. With `views_per_epoch` below the number of training
    frames, each epoch draws a sample that keeps rare labels and thins runs of neighbours.

    Args:
        val_frames: Most frames that are validated while training. More are thinned in the same way.
    """

    several_labels = True

    def __init__(self, val_frames: int = 20_000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if val_frames < 1:
            raise InputError(f"data.val_frames is {val_frames}. Use 1 or more.")
        if self.unseen:
            raise InputError("data.unseen is for frames with one class. To leave a label out, map it to null.")
        self.val_frames = val_frames

    def read(self) -> FrameTable:
        return read_frames(self.root, None, self.columns)

    @cached_property
    def fold(self) -> MultiLabelFold:
        table, labels = with_all_labels(self.read(), is_joined(self.root), self.label_map, self.given_roles)
        if len(table.frames) > MAX_FRAMES:
            self.cache_gb = 0  # filling the cache would take longer than an epoch, and it would hold few of the frames
        fold = make_multilabel_fold(
            table, labels, lambda one: make_fold(one, self.plan, self.fold_number, (), self.cache_gb, self.keep_split)
        )
        if len(fold.rows("val")) > self.val_frames:
            sampled = f"Training validates on {self.val_frames:,} frames, in which rare labels are commoner."
            return replace(fold, notes=(*fold.notes, sampled))
        return fold

    @cached_property
    def class_roles(self) -> dict[str, str]:
        return self.fold.roles

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        return {role: self.fold.frames.iloc[self._rows(role)] for role in ROLES}

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        return {role: self.fold.marks[self._rows(role)] for role in ROLES}

    @property
    def strata(self) -> np.ndarray:
        return np.asarray(self.frames["train"]["stratum"])

    @property
    def validation_weights(self) -> np.ndarray:
        """How many validation frames each validated one stands for."""
        return self._validated[1]

    def class_sizes(self) -> np.ndarray:
        return np.asarray((self.labels["train"] == PRESENT).sum(0))

    def training_batches(self) -> TrainingBatches:
        thinning = Thinning.of(self.frames["train"], self.balance)
        return ThinnedBatches(**vars(super().training_batches()), thinning=thinning)

    def _rows(self, role: str) -> np.ndarray:
        return self._validated[0] if role == "val" else self.fold.rows(role)

    @cached_property
    def _validated(self) -> tuple[np.ndarray, np.ndarray]:
        rows = self.fold.rows("val")
        if len(rows) <= self.val_frames:
            return rows, np.ones(len(rows))
        thinning = Thinning.of(self.fold.frames.iloc[rows], balance=0.5)
        drawn, weights = thinning.draw(self.val_frames, np.random.default_rng(self.plan.seed))
        return rows[drawn], weights
