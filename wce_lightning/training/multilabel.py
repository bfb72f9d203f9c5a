"""The data module for frames with several labels, which may be millions."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.data.sampling.batches import TrainingBatches
from wce_lightning.data.sampling.thinning import ThinnedBatches, Thinning
from wce_lightning.data.splits.fold import Fold
from wce_lightning.data.table import ROLES
from wce_lightning.errors import InputError
from wce_lightning.training.data_info import DataInfo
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

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """Which rows of the fold each loader has. Those of `val` are a sample, if there are too many."""
        return {role: self.fold.rows(role) for role in ROLES} | {"val": self._validation_sample()[0]}

    @property
    def strata(self) -> np.ndarray:
        """The number of each training frame's rarest label."""
        return np.asarray(self._stratum_numbers[self.rows["train"]])

    def info(self) -> DataInfo:
        """Describe the data, with how many frames each validated one stands for."""
        return replace(super().info(), validation_weights=self._validation_sample()[1])

    def training_batches(self) -> TrainingBatches:
        """Return batches that thin the training frames."""
        thinning = self._thinning(self.rows["train"], self.balance)
        if by_source := self._source_sides():
            thinning = thinning.evened(by_source)
        return ThinnedBatches(**vars(super().training_batches()), thinning=thinning)

    def _completed(self, fold: Fold) -> Fold:
        if len(fold.rows("val")) <= self.val_frames:
            return fold
        sampled = f"Training validates on {self.val_frames:,} frames, in which rare labels are commoner."
        return replace(fold, notes=(*fold.notes, sampled))

    @cached_property
    def _stratum_numbers(self) -> np.ndarray:
        return np.asarray(pd.factorize(self.fold.frames["stratum"])[0])

    def _thinning(self, rows: np.ndarray, balance: float) -> Thinning:
        return Thinning.of(self.fold.frames.iloc[rows].assign(stratum=self._stratum_numbers[rows]), balance)

    def _validation_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the validated rows, which are the same at each call, and their weights."""
        rows = self.fold.rows("val")
        if len(rows) <= self.val_frames:
            return rows, np.ones(len(rows))
        drawn, weights = self._thinning(rows, 0.5).draw(self.val_frames, np.random.default_rng(self.plan.seed))
        return rows[drawn], weights
