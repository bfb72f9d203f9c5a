"""The data module that every task trains on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from wce_lightning.data.augmentation import Augmentation, Augmenter
from wce_lightning.data.cache import DEFAULT_GB, FrameCache
from wce_lightning.data.fold import make_fold
from wce_lightning.data.images import MAX_SIDE
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.sampling import TrainingBatches
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits import SplitKind, SplitPlan
from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import Origin
from wce_lightning.training.datasets import TrainingFrames, evaluation_loader

_HEADROOM = 1.25  # training frames are cached larger than the network's input, so that crops stay sharp


@dataclass(frozen=True)
class Needs:
    """What a task asks of its data."""

    views: int = 1  # augmented copies of each training frame
    passes: int = 1  # through a backbone, for each training frame
    large_in_training: bool = False  # frames at `source_size`, to zoom into
    large_in_testing: bool = False


class FrameDataModule(LightningDataModule):
    """One fold of a set of frames.

    Args:
        root: A folder or manifest, or a list of them to join.
        split: `grouped` keeps each patient, video or look-alike cluster on one side.
        fold: The fold to hold out for testing. By default, the lowest.
        folds: How many folds a grouped or random split makes.
        test_fraction: Make one test set of this share instead of folds.
        val_fraction: Share of the training frames that is held out for validation.
        split_seed: Decides the split, so that runs with other seeds still share their test frames.
        label_map: Renames classes, or drops those mapped to null. `*` stands for all others.
        unseen: Classes that are kept out of training and validation.
        image_size: Side of the network's input, in pixels.
        source_size: Side of the frame that a saliency zoom samples from.
        field_of_view: Crop to the camera's picture and blank what lies outside it.
        center_crop: Share of the side that is kept after that.
        batch_size: Frames in a batch, on each device.
        augmentation: Random changes to training frames.
        balance: From 0, which draws classes as often as they occur, to 1, which draws them equally.
        frames_per_class: Fill each batch with classes of this many frames. It overrides `balance`.
        views_per_epoch: End an epoch after this many passes through a backbone. SA + DSCL makes six a frame.
        num_workers: Loader processes for each device.
        cache_gb: Most that the folder of decoded frames may hold. 0 decodes at each use.
    """

    def __init__(
        self,
        root: str | list[str] = "data",
        split: SplitKind = "grouped",
        fold: int | None = None,
        folds: int = 5,
        test_fraction: float | None = None,
        val_fraction: float = 0.1,
        split_seed: int = 0,
        label_map: dict[str, str | None] | None = None,
        unseen: str | list[str | int] | None = None,
        image_size: int = 224,
        source_size: int = 512,
        field_of_view: bool = True,
        center_crop: float = 1.0,
        batch_size: int = 32,
        augmentation: Augmentation = Augmentation(),  # noqa: B008 (frozen)
        balance: float = 0.0,
        frames_per_class: int | None = None,
        views_per_epoch: int | None = None,
        num_workers: int = 0,
        cache_gb: float = DEFAULT_GB,
    ) -> None:
        super().__init__()
        _require_within(
            image_size=(image_size, 16, MAX_SIDE),
            source_size=(source_size, 16, MAX_SIDE),
            center_crop=(center_crop, 0.1, 1),
            batch_size=(batch_size, 2, np.inf),
            balance=(balance, 0, 1),
            frames_per_class=(frames_per_class, 1, np.inf),
            views_per_epoch=(views_per_epoch, 1, np.inf),
            num_workers=(num_workers, 0, np.inf),
            cache_gb=(cache_gb, 0, np.inf),
        )
        plan = SplitPlan(split, folds, test_fraction, val_fraction, split_seed)
        hidden = [unseen] if isinstance(unseen, str) else [str(name) for name in unseen or ()]
        self.fold = make_fold(read_frames(root, label_map), plan, fold, hidden, cache_gb)
        self.classes = self.fold.classes
        self.image_size, self.source_size, self.batch_size = image_size, source_size, batch_size
        self.augmentation, self.balance, self.frames_per_class = augmentation, balance, frames_per_class
        self.views_per_epoch, self.num_workers, self.cache_gb = views_per_epoch, num_workers, cache_gb
        self.preprocessing = Preprocessing(image_size, field_of_view, center_crop)
        self.seed = torch.initial_seed()
        # What a probe on this run's encoder takes over, and what finds its test frames again.
        self.settings: dict[str, Any] = {
            "root": _absolute(root) if isinstance(root, str) else [_absolute(one) for one in root],
            "split": split,
            "fold": self.fold.number,
            "folds": folds,
            "test_fraction": test_fraction,
            "val_fraction": val_fraction,
            "split_seed": split_seed,
            "label_map": label_map and dict(label_map),
            "unseen": hidden or None,
            "image_size": image_size,
            "source_size": source_size,
            "field_of_view": field_of_view,
            "center_crop": center_crop,
        }
        # Test frames are in none of the caches, so no task can reach them.
        self.frames = {role: self.fold.frames.iloc[self.fold.rows(role)] for role in ("train", "val")}
        self.labels = {role: pd.Index(self.classes).get_indexer(rows["label"]) for role, rows in self.frames.items()}

    def serve(self, needs: Needs) -> None:
        """Decode the frames at the sizes that a task needs."""
        self.needs = needs
        view = self.source_size if needs.large_in_training else self.image_size
        stored = self.source_size if needs.large_in_training else round(_HEADROOM * view)
        self.preprocessing = replace(self.preprocessing, size=view if needs.large_in_testing else self.image_size)
        train, val = (self.frames[role]["file"].tolist() for role in ("train", "val"))
        self._training = TrainingFrames(
            FrameCache(train, replace(self.preprocessing, size=stored), self.cache_gb, share=0.65),
            self.labels["train"],
            Augmenter(self.augmentation, view),
            needs.views,
            self.seed,
        )
        self._validation = FrameCache(val, self.preprocessing, self.cache_gb, share=0.1)

    def train_dataloader(self) -> DataLoader:
        trainer = self.trainer
        batches = TrainingBatches(
            rows=np.arange(len(self.labels["train"])),
            labels=self.labels["train"],
            batch_size=self.batch_size,
            epoch=self._epoch,
            seed=self.seed,
            balance=self.balance,
            frames_per_class=self.frames_per_class,
            most_frames=self.views_per_epoch and max(1, self.views_per_epoch // self.needs.passes),
            rank=trainer.global_rank if trainer else 0,
            world_size=trainer.world_size if trainer else 1,
        )
        return DataLoader(
            self._training,
            batch_sampler=batches,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=torch.cuda.is_available(),
        )

    def val_dataloader(self) -> DataLoader:
        return self._loader(self._validation)

    def gallery(self, per_class: int) -> tuple[DataLoader, np.ndarray]:
        """A loader of plain training frames, at most `per_class` of each, and their training rows."""
        shuffled = pd.Series(self.labels["train"]).sample(frac=1, random_state=0)
        rows = np.sort(shuffled.groupby(shuffled).head(per_class).index)
        files = self.frames["train"]["file"].iloc[rows].tolist()
        return self._loader(FrameCache(files, self.preprocessing, self.cache_gb, share=0.15)), rows

    def plain_sample(self, count: int) -> torch.Tensor:
        """At most `count` training frames `[N, S, S, 3]` without augmentation, with the classes mixed as in batches."""
        labels, files = self.labels["train"], self.frames["train"]["file"]
        draws = TrainingBatches(np.arange(len(labels)), labels, count, lambda: 0, self.seed, self.balance)
        return torch.from_numpy(np.stack([self.preprocessing.load(files.iloc[row]) for row, *_ in next(iter(draws))]))

    def origin(self) -> Origin:
        def numbers(name: str, role: str) -> torch.Tensor:
            return torch.tensor(self.fold.column(name, role))

        return Origin(
            settings=self.settings,
            fingerprints=self.fold.fingerprints,
            held_out={role: numbers("key", role) for role in ("val", "test")},
            groups={role: [str(name) for name in self.fold.column("group", role)] for role in ("val", "test")},
            seen=numbers("digest", "train"),
            validated=numbers("digest", "val"),
            description=self.fold.description,
            verdict=self.fold.leakage.verdict,
            leaks=self.fold.leakage.leaks,
        )

    def _epoch(self) -> int:
        # When a resumed run first opens its loader, `current_epoch` is still one behind.
        return self.trainer.fit_loop.epoch_progress.current.processed if self.trainer else 0  # type: ignore[attr-defined]

    def _loader(self, cache: FrameCache) -> DataLoader:
        rank, world_size = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        return evaluation_loader(cache, np.arange(len(cache)), self.batch_size, self.num_workers, rank, world_size)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _require_within(**limits: Sequence[Any]) -> None:
    for name, (value, lowest, highest) in limits.items():
        if value is not None and not lowest <= value <= highest:
            allowed = f"{lowest} or more" if highest == np.inf else f"a value from {lowest} to {highest}"
            raise InputError(f"data.{name} is {value}. Use {allowed}.")
