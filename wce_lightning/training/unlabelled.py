"""Labelled frames, with unlabelled folders and videos beside them in training."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
import torch

from wce_lightning.data.splits.fold import Fold
from wce_lightning.data.studies.unlabelled import apart_from, read_unlabelled
from wce_lightning.errors import InputError
from wce_lightning.inference.trained_model import Origin
from wce_lightning.training.batches import Needs
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.datamodule.split_frames import SplitFrames


class UnlabelledDataModule(FrameDataModule):
    """An unlabelled frame has the label -1, and is drawn as one more class is.

    Args:
        unlabelled: Videos, and folders of frames or of videos.
        per_study: About the most frames that are taken from one video or subfolder, evenly spread.
    """

    def __init__(self, unlabelled: str | list[str] | None = None, per_study: int = 2000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if per_study < 1:
            raise InputError(f"data.per_study is {per_study}. Use 1 or more.")
        given = [unlabelled] if isinstance(unlabelled, str | os.PathLike) else unlabelled or []
        self.unlabelled, self.per_study = [os.path.abspath(os.path.expanduser(one)) for one in given], per_study

    @cached_property
    def fold(self) -> Fold:
        fold: Fold = vars(SplitFrames)["fold"].func(self)  # `super()` would keep this even if what follows fails
        self._extra = fold.frames.iloc[:0]
        if not self.unlabelled:
            return fold
        found = read_unlabelled(self.unlabelled, self.per_study)
        self._extra, notes = apart_from(found, fold.frames, self.cache_gb)
        return replace(fold, notes=(*fold.notes, *notes))

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        frames = super().frames
        return frames | {"train": pd.concat([frames["train"], self._extra], ignore_index=True)}

    def serve(self, needs: Needs) -> None:
        if self.unlabelled and not needs.unlabelled:
            raise InputError("Only a student learns from data.unlabelled. Use experiments/distil.yaml, or remove it.")
        super().serve(needs)

    def origin(self) -> Origin:
        origin = super().origin()
        return replace(origin, seen=torch.cat([origin.seen, torch.tensor(self._extra["digest"].to_numpy("int64"))]))
