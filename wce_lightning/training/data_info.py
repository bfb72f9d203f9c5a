"""What a task may know about its data. A data module describes itself, and a task only reads the description."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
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
    held_out: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # the `val` and `test` rows, if they are known
    validation_weights: np.ndarray | None = None  # how many frames each stands for, if they are a sample

    class_sizes: Callable[[], np.ndarray]  # the training frames of each class
    plain_sample: Callable[[int], Tensor]  # at most so many training frames, `[N, S, S, 3]`, not augmented
    examples: Callable[[int], tuple[Iterable[Any], list[str]]]  # batches of so many of each class, and their ids
    validation_loader: Callable[[], Any]

    @property
    def test_digests(self) -> np.ndarray:
        """The digests of the test frames, or none if they are not known."""
        return self.held_out["test"]["digest"].to_numpy() if self.held_out else np.zeros(0, np.int64)

    def new_to(self, weights: Origin, role: str, count: int) -> np.ndarray:
        """Return a mask over the first `count` frames of `val` or `test`: those whose group `weights` did not meet.

        What this data's own training frames share with them is the split's leak, which its verdict reports.
        """
        if not self.held_out:
            return np.ones(count, bool)
        return ~weights.shown_before(self.origin.seen, self.held_out[role])[:count]
