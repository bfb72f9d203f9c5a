"""A user's own DataLoaders, described as a task's `prepare` and its assessor need them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.inference.trained_model import Origin
from wce_lightning.training.batches import Needs, first_view


class OwnLoaders:
    """Loaders of `(frames, labels)`. Nothing is known of their files, patients or split."""

    frames_per_class: int | None = None

    def __init__(self, training: Any, validation: Any, classes: Sequence[str], preprocessing: Preprocessing) -> None:
        self.training, self.validation, self.preprocessing = training, validation, preprocessing
        self.classes, self.seed = list(classes), torch.initial_seed()
        self.class_roles: dict[str, str] = {}
        self.titles: dict[str, str] = {}
        self.batch_size = getattr(training, "batch_size", None) or 32

    def serve(self, needs: Needs) -> None:
        """The user has chosen the sizes."""

    def class_sizes(self) -> np.ndarray:
        return self._class_sizes

    def plain_sample(self, count: int) -> Tensor:
        """As plain as this loader's frames get."""
        found: list[Tensor] = []
        for frames, *_ in self.training:
            found += first_view(frames)
            if len(found) >= count:
                break
        return torch.stack(found[:count])

    def examples(self, per_class: int) -> tuple[Iterable[Any], list[str]]:
        """The first frames of each class. They have no names, so they are numbered."""
        counts: Counter[int] = Counter()
        batches = []
        for frames, labels, *_ in self.training:
            wanted = []
            for label in (labels.argmax(1) if labels.ndim > 1 else labels).tolist():
                counts[label] += 1
                wanted.append(counts[label] <= per_class)
            if any(wanted):
                batches.append((first_view(frames)[wanted], labels[wanted]))
            if all(counts[label] >= per_class for label in range(len(self.classes))):
                break
        return batches, []

    def val_dataloader(self) -> Any:
        return self.validation

    def validation_groups(self, count: int) -> np.ndarray:
        return np.arange(count)

    def test_digests(self) -> np.ndarray:
        return np.zeros(0, np.int64)

    def origin(self) -> Origin:
        return unknown_origin(self.preprocessing)

    @cached_property
    def _class_sizes(self) -> np.ndarray:
        labels = torch.cat([labels for _, labels, *_ in self.training]).numpy()
        return np.asarray((labels == 1).sum(0)) if labels.ndim > 1 else np.bincount(labels, minlength=len(self.classes))


def unknown_origin(preprocessing: Preprocessing) -> Origin:
    nothing = torch.zeros(0, dtype=torch.int64)
    sizes = {"image_size": preprocessing.size, "source_size": preprocessing.size}
    crop = {"field_of_view": preprocessing.field_of_view, "center_crop": preprocessing.center_crop}
    return Origin(
        settings={"root": None, "fold": None, "label_map": None, **sizes, **crop},
        fingerprints={"data": "", "split": ""},
        held_out={"val": nothing, "test": nothing},
        groups={"val": [], "test": []},
        seen=nothing,
        validated=nothing,
        description="its user's own batches",
        verdict="The training frames are not on record, so no leak could be checked.",
    )
