"""What a task may know about its data. A data module describes itself, and a task only reads the description."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from wce_lightning.classes import Classes
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.inference.origin import Origin
from wce_lightning.training.batches import Needs


@dataclass(frozen=True, kw_only=True)
class DataInfo:
    """What `Task.prepare` gets. The fields that would have to read frames are functions."""

    classes: Classes
    image_size: int
    preprocessing: Preprocessing  # of the frames that are validated, tested and predicted
    needs: Needs  # that the batches are made for
    origin: Origin
    seed: int
    batch_size: int  # on each device
    devices: int = 1
    frames_per_class: int | None = None  # in a batch, if that is fixed
    has_unlabelled: bool = False  # training frames, whose label is -1
    test_digests: np.ndarray
    validation_groups: np.ndarray | None = None  # None if nobody knows which frames belong together
    validation_weights: np.ndarray | None = None  # how many frames each stands for, if they are a sample

    class_sizes: Callable[[], np.ndarray]  # the training frames of each class
    plain_sample: Callable[[int], Tensor]  # at most so many training frames, `[N, S, S, 3]`, not augmented
    examples: Callable[[int], tuple[Iterable[Any], list[str]]]  # batches of so many of each class, and their names
    validation_loader: Callable[[], Any]
