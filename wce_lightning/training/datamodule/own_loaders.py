"""A user's own DataLoaders, described as a task needs them."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from wce_lightning.classes import Classes
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.inference.origin import Origin
from wce_lightning.training.batches import Needs, first_view
from wce_lightning.training.data_info import DataInfo


def describe_own_loaders(
    trainer: Trainer, classes: Classes, image_size: int, preprocessing: Preprocessing, needs: Needs
) -> DataInfo:
    """Describe loaders of `(frames, labels)`. Nothing is known of their files, patients or split."""
    training: Any = trainer.train_dataloader
    return DataInfo(
        classes=classes,
        image_size=image_size,
        preprocessing=preprocessing,
        needs=needs,
        origin=Origin.unknown(preprocessing),
        seed=torch.initial_seed(),
        batch_size=getattr(training, "batch_size", None) or 32,
        devices=trainer.world_size,
        class_sizes=cache(partial(_class_sizes, training, len(classes))),
        plain_sample=partial(_first_frames, training),
        examples=partial(_first_of_each_class, training, len(classes)),
        validation_loader=lambda: trainer.val_dataloaders,  # Lightning opens it only once the fit has begun
    )


def _class_sizes(loader: Iterable[Any], classes: int) -> np.ndarray:
    labels = torch.cat([labels for _, labels, *_ in loader]).numpy()
    return np.asarray((labels == 1).sum(0)) if labels.ndim > 1 else np.bincount(labels, minlength=classes)


def _first_frames(loader: Iterable[Any], count: int) -> Tensor:
    found: list[Tensor] = []
    for frames, *_ in loader:
        found += first_view(frames)
        if len(found) >= count:
            break
    return torch.stack(found[:count])


def _first_of_each_class(loader: Iterable[Any], classes: int, per_class: int) -> tuple[Iterable[Any], list[str]]:
    counts: Counter[int] = Counter()
    batches = []
    for frames, labels, *_ in loader:
        wanted = []
        for label in (labels.argmax(1) if labels.ndim > 1 else labels).tolist():
            counts[label] += 1
            wanted.append(counts[label] <= per_class)
        if any(wanted):
            batches.append((first_view(frames)[wanted], labels[wanted]))
        if all(counts[label] >= per_class for label in range(classes)):
            break
    return batches, []  # they have no ids
