"""Labelled frames, with unlabelled folders and videos beside them in training."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from wce_lightning.data.splits.fold import Fold
from wce_lightning.data.studies.unlabelled import apart_from, read_unlabelled
from wce_lightning.errors import InputError
from wce_lightning.inference.origin import Origin
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.datamodule.labelled import FrameDataModule, absolute


class UnlabelledDataModule(FrameDataModule):
    """Labelled frames and unlabelled ones. An unlabelled frame has the label -1, and is drawn as one more class is.

    Args:
        unlabelled: Videos, and folders of frames or of videos.
        per_study: The most frames that are taken from one video or subfolder, evenly spread.
    """

    def __init__(self, unlabelled: str | list[str] | None = None, per_study: int = 2000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if per_study < 1:
            raise InputError(f"data.per_study is {per_study}. Use 1 or more.")
        given = [unlabelled] if isinstance(unlabelled, str | os.PathLike) else unlabelled or []
        self.unlabelled = [absolute(one) for one in given]
        self.per_study = per_study

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """The frame table of each loader. The unlabelled frames follow the other training frames."""
        frames = {role: self.fold.frames.iloc[rows] for role, rows in self.rows.items()}
        return frames | {"train": pd.concat([frames["train"], self._extra], ignore_index=True)}

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        """The labels that each loader gives."""
        return {role: pd.Index(self.classes).get_indexer(rows["label"]) for role, rows in self.frames.items()}

    def info(self) -> DataInfo:
        """Describe the data, and say whether some of it has no labels."""
        return replace(super().info(), has_unlabelled=bool(self.unlabelled))

    def origin(self) -> Origin:
        """Return what a checkpoint keeps about this data. The unlabelled frames count as seen."""
        origin = super().origin()
        return replace(origin, seen=torch.cat([origin.seen, torch.tensor(self._extra["digest"].to_numpy("int64"))]))

    def _completed(self, fold: Fold) -> Fold:
        self._extra = fold.frames.iloc[:0]
        if not self.unlabelled:
            return fold
        studies, unread = read_unlabelled(self.unlabelled, self.per_study, self.cache_gb)
        self._extra, notes = apart_from(studies, fold.frames, self.cache_gb)
        return replace(fold, notes=(*fold.notes, *unread, *notes))
