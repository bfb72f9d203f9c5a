"""The data module that tasks train on. Its subclasses are a family that a config chooses from by `class_path`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader

from wce_lightning.data.augmentation import Augmentation, Augmenter
from wce_lightning.data.frames.cache import DEFAULT_GB, FrameCache
from wce_lightning.data.frames.identity import frame_id
from wce_lightning.data.frames.images import MAX_SIDE
from wce_lightning.data.labels.label_matrix import UNKNOWN
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.sampling.batches import TrainingBatches
from wce_lightning.data.sampling.weights import SourceSides, draw_weights
from wce_lightning.data.splits.plan import SplitKind, SplitPlan
from wce_lightning.errors import InputError
from wce_lightning.storage.private import with_paths
from wce_lightning.training.batches import Needs
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.datamodule.datasets import TrainingFrames, labelled_loader, training_loader
from wce_lightning.training.datamodule.device_frames import DeviceFrames, fits
from wce_lightning.training.datamodule.split_frames import SplitFrames
from wce_lightning.training.hardware import spare_cores
from wce_lightning.training.hyperparameters import arguments_of

_HEADROOM = 1.25  # training frames are cached larger than the network's input, so that crops stay sharp
_SHARES_OF_CACHE = {"train": 0.65, "val": 0.1, "test": 0}
_MAKER = "_frame_data_module"  # the attribute by which a loader names its data module


def module_of(loader: Any) -> "FrameDataModule | None":
    """Return the data module that made a loader, also when a Trainer was given only the loader."""
    return getattr(loader, _MAKER, None)


class FrameDataModule(SplitFrames):
    """One fold of a set of frames. A subclass with its own `read` opens another kind of data set.

    Args:
        root: A folder or manifest, or a list of them to join.
        split: `grouped` keeps each patient, video or look-alike cluster on one side. `auto` takes the data's own split
            unless it leaks, and else `grouped`. `source` holds out each data set or hospital in turn. The data's own
            test frames are never trained on.
        fold: The fold to hold out for testing. By default, the lowest.
        folds: How many folds a grouped or random split makes.
        test_fraction: Make one test set of this share instead of folds. 0 keeps none, for a final model.
        val_fraction: Share of the training frames that is held out for validation. 0 keeps none.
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
        video_balance: The same for the patients or videos within a class, so that one long video cannot rule it.
        source_balance: Draw the same share of lesions from each source, so that the camera says nothing about them.
        frames_per_class: Fill each batch with classes of this many frames. It overrides `balance`.
        views_per_epoch: End an epoch after this many passes through a backbone. SA + DSCL makes six a frame.
        num_workers: Loader processes for each device. By default none on a CPU, and the spare cores for a GPU.
        cache_gb: Most that the folder of decoded frames may hold. 0 decodes at each use.
        columns: The headers of a manifest's columns, such as `patient: Subject No`.
        roles: What classes mean: `normal`, `lesion`, `landmark`, `section` or `poor_view`.
        sources: Renames sources. Those that share a camera take one name. `*` stands for all others.
        keep_split: An earlier run whose validation and test frames stay as they were. New frames go to training.
        on_device: Keep the training frames on the device and augment them there. By default, on a GPU if they fit.
    """

    def __init__(
        self,
        root: str | list[str] = "data",
        split: SplitKind = "auto",
        fold: int | None = None,
        folds: int = 5,
        test_fraction: float | None = None,
        val_fraction: float = 0.1,
        split_seed: int = 0,
        label_map: dict[str, str | None] | None = None,
        unseen: str | list[str] | None = None,
        image_size: int = 224,
        source_size: int = 512,
        field_of_view: bool = True,
        center_crop: float = 1.0,
        batch_size: int = 32,
        augmentation: Augmentation = Augmentation(),  # noqa: B008 (frozen)
        balance: float = 0.0,
        frames_per_class: int | None = None,
        views_per_epoch: int | None = None,
        num_workers: int | None = None,
        cache_gb: float = DEFAULT_GB,
        columns: dict[str, str | None] | None = None,
        roles: dict[str, str] | None = None,
        keep_split: str | None = None,
        on_device: bool | None = None,
        video_balance: float = 0.0,
        source_balance: bool = True,
        sources: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(arguments_of(self), logger=False)
        _require_within(
            image_size=(image_size, 16, MAX_SIDE),
            source_size=(source_size, 16, MAX_SIDE),
            center_crop=(center_crop, 0.1, 1),
            batch_size=(batch_size, 2, np.inf),
            balance=(balance, 0, 1),
            video_balance=(video_balance, 0, 1),
            frames_per_class=(frames_per_class, 1, np.inf),
            views_per_epoch=(views_per_epoch, 1, np.inf),
            num_workers=(num_workers, 0, np.inf),
            cache_gb=(cache_gb, 0, np.inf),
        )
        self.root = absolute(root) if isinstance(root, str | os.PathLike) else [absolute(one) for one in root]
        self.columns = columns and dict(columns)
        self.label_map = label_map and dict(label_map)
        self.given_roles = roles and dict(roles)
        self.sources = sources and dict(sources)
        self.unseen = [unseen] if isinstance(unseen, str) else [str(name) for name in unseen or ()]

        self.plan = SplitPlan(split, folds, test_fraction, val_fraction, split_seed)
        self.fold_number = fold
        self.keep_split = keep_split and absolute(keep_split)

        self.image_size, self.source_size = image_size, source_size
        self.preprocessing = Preprocessing(image_size, field_of_view, center_crop)
        self.augmentation = Augmentation(**augmentation) if isinstance(augmentation, Mapping) else augmentation
        Augmenter(self.augmentation, image_size)  # refuses a mistake in it now
        if on_device and self.augmentation.needs_albumentations:
            raise InputError("SimCLR's scheme and data.augmentation.steps run on the CPU. Remove data.on_device.")

        self.batch_size = batch_size
        self.balance = balance
        self.video_balance = video_balance
        self.source_balance = source_balance
        self.frames_per_class = frames_per_class
        self.views_per_epoch = views_per_epoch
        self.on_device = on_device
        self.num_workers = num_workers
        self.cache_gb = cache_gb
        self.seed = torch.initial_seed()
        self.needs = Needs()
        self._caches = {}

    def setup(self, stage: str) -> None:
        """Read the table, and decode the frames of this stage. Test frames are opened only to test or predict."""
        if stage == "fit":
            self.require_clear_roles()
        self.serve(getattr(self.trainer and self.trainer.lightning_module, "needs", self.needs))
        for role in {"fit": ("train", "val"), "validate": ("val",)}.get(stage, ("test",)):
            self.cache(role)

    def serve(self, needs: Needs) -> None:
        """Make batches of the views and sizes that a task needs from now on."""
        size = self.source_size if needs.large_in_testing else self.image_size
        self.needs = needs
        self.preprocessing = replace(self.preprocessing, size=size)

    def info(self) -> DataInfo:
        """Describe the data, as it is now served, for a task."""
        return DataInfo(
            classes=self.fold.classes,
            image_size=self.image_size,
            preprocessing=self.preprocessing,
            needs=self.needs,
            origin=self.origin(),
            seed=self.seed,
            batch_size=self.batch_size,
            devices=self.trainer.world_size if self.trainer else 1,
            frames_per_class=self.frames_per_class,
            held_out={role: self.frames[role] for role in ("val", "test")},
            class_sizes=self.class_sizes,
            plain_sample=self.plain_sample,
            examples=self.examples,
            validation_loader=self.val_dataloader,
        )

    def cache(self, role: str) -> FrameCache:
        """Return the decoded frames of one role."""
        size = self.preprocessing.size
        if role == "train":
            size = self.source_size if self.needs.large_in_training else round(_HEADROOM * self.image_size)
        if (role, size) not in self._caches:
            files, preprocessing = self.frames[role]["file"].tolist(), replace(self.preprocessing, size=size)
            self._caches[role, size] = FrameCache(files, preprocessing, self.cache_gb, _SHARES_OF_CACHE[role])
        return self._caches[role, size]

    def training_batches(self) -> TrainingBatches:
        """Return which training rows each step of an epoch gets."""
        return TrainingBatches(
            rows=np.arange(len(self.labels["train"])),
            labels=self.strata,
            batch_size=self.batch_size,
            epoch=self._epoch,
            seed=self.seed,
            balance=self.balance,
            frames_per_class=self.frames_per_class,
            most_frames=self.views_per_epoch and max(1, self.views_per_epoch // self.needs.passes),
            weights=self._draw_weights(),
            **self._place,
        )

    def train_dataloader(self) -> DataLoader:
        """Return batches of augmented 8-bit frames `[B, views, S, S, 3]` and their labels."""
        cache, labels, views = self.cache("train"), self.labels["train"], self.needs.views
        size = self.source_size if self.needs.large_in_training else self.image_size
        plain = not self.augmentation.needs_albumentations
        if self.on_device or (self.on_device is None and plain and fits(cache, self._device)):
            resident = DeviceFrames(cache, labels, self.augmentation, size, views, self.seed, self._device)
            return self._own(training_loader(resident, self.training_batches(), None))
        frames = TrainingFrames(cache, labels, Augmenter(self.augmentation, size), views, self.seed)
        return self._own(training_loader(frames, self.training_batches(), self._workers))

    def val_dataloader(self) -> Any:
        """Return batches of plain 8-bit frames `[B, S, S, 3]` and their labels."""
        return self.loader(self.cache("val"), self.labels["val"]) if len(self.labels["val"]) else []

    def test_dataloader(self) -> DataLoader:
        """Return the test frames of the classes that are trained, in batches like those of validation."""
        if not len(self.labels["test"]):
            raise InputError("This split has no test frames of the classes that are trained. Test on other data.")
        return self.loader(self.cache("test"), self.labels["test"])

    def predict_dataloader(self) -> DataLoader:
        """Return the test frames."""
        return self.test_dataloader()

    def loader(self, cache: FrameCache, labels: np.ndarray) -> DataLoader:
        """Return this rank's batches of some plain frames."""
        batch = self.batch_size * (1 if self._device.type == "cpu" else 4)  # without gradients, more fit
        return self._own(labelled_loader(cache, labels, batch, self._workers, **self._place))

    def examples(self, per_class: int) -> tuple[DataLoader, list[str]]:
        """Return a loader of plain training frames, at most `per_class` of each, and their ids."""
        shuffled = pd.Series(self.strata).sample(frac=1, random_state=0)
        shuffled = shuffled[shuffled >= 0]  # an unlabelled frame is the example of nothing
        rows = np.sort(shuffled.groupby(shuffled).head(per_class).index)
        chosen = self.frames["train"].iloc[rows]
        cache = FrameCache(chosen["file"].tolist(), self.preprocessing, self.cache_gb, share=0.15)
        ids = [frame_id(digest) for digest in chosen["digest"].tolist()]
        return self.loader(cache, self.labels["train"][rows]), ids

    def plain_sample(self, count: int) -> torch.Tensor:
        """Return at most `count` plain training frames `[N, S, S, 3]`, with the classes mixed as in batches."""
        labels, files = self.strata, self.frames["train"]["file"]
        draws = TrainingBatches(np.arange(len(labels)), labels, count, lambda: 0, self.seed, self.balance)
        return torch.from_numpy(np.stack([self.preprocessing.load(files.iloc[row]) for row, *_ in next(iter(draws))]))

    def _draw_weights(self) -> np.ndarray | None:
        patients, videos = (self.frames["train"][name].fillna("") for name in ("patient", "video"))
        recordings = patients.where(patients != "", videos).to_numpy()
        return draw_weights(self.strata, recordings, self.balance, self.video_balance, self._source_sides())

    def _source_sides(self) -> SourceSides | None:
        """Return what evens the training frames' sources, or None if that is not wanted or not needed."""
        sources = self.frames["train"]["source_name"].fillna("").to_numpy()
        if not self.source_balance or (sources == "").all():
            return None
        judged = self.fold.labels[self.rows["train"]].lesion_marks(self.fold.classes)
        unlabelled = len(sources) - len(judged)  # they follow the others
        found = SourceSides(sources, np.pad(judged, (0, unlabelled), constant_values=UNKNOWN))
        return found if found.can_differ else None

    def _epoch(self) -> int:
        # When a resumed run first opens its loader, `current_epoch` is still one behind.
        return self.trainer.fit_loop.epoch_progress.current.processed if self.trainer else 0  # type: ignore[attr-defined]

    def _own(self, loader: DataLoader) -> DataLoader:
        setattr(loader, _MAKER, self)
        return loader

    @property
    def _place(self) -> dict[str, Any]:
        trainer = self.trainer
        return {"rank": trainer.global_rank, "world_size": trainer.world_size} if trainer else {}

    @property
    def _workers(self) -> int:
        if self.num_workers is not None:
            return self.num_workers
        return spare_cores(self.trainer.num_devices) if self.trainer and self._device.type != "cpu" else 0

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")


def absolute(path: str) -> str:
    """Return a path that holds wherever the run is resumed. Links are not followed."""
    return os.path.abspath(os.path.expanduser(with_paths(path)))


def _require_within(**limits: Sequence[Any]) -> None:
    for name, (value, lowest, highest) in limits.items():
        if value is not None and not lowest <= value <= highest:
            allowed = f"{lowest} or more" if highest == np.inf else f"a value from {lowest} to {highest}"
            raise InputError(f"data.{name} is {value}. Use {allowed}.")
