"""Finding out whether a finished model may run in half precision by default."""

from collections.abc import Iterable, Sequence
from math import ceil
from operator import length_hint
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wce_lightning.evaluation.agreement import Agreement, Answers
from wce_lightning.evaluation.calibrating import VALIDATION, fit_calibration
from wce_lightning.inference.backends.precision import FULL, fast_half
from wce_lightning.training.assessed_task import AssessedTask
from wce_lightning.training.assessment import StepOutputs
from wce_lightning.training.gathering import gather_shards
from wce_lightning.training.logged_scores import as_marks

FEWEST_FRAMES = 200  # fewer cannot show that decisions hold
_MOST_FRAMES = 512  # of each loader

Batch = tuple[Tensor, Tensor]


def checked_half(task: AssessedTask, validation: Iterable[Any], examples: Iterable[Any]) -> str | None:
    """Return the device's fast half precision if the task decides in it as in fp32, or else None.

    Validation frames show that. Where they are too few, the examples from the training frames join them.
    """
    trainer = task.trainer
    half = fast_half(task.device.type) if task.dtype == torch.float32 else None
    if not trainer.strategy.broadcast(half):
        return None
    sample: list[Batch] = []
    for loader in (validation, examples):
        sample += _spread_over(loader, _MOST_FRAMES // trainer.world_size)
        if trainer.strategy.broadcast(sum(len(labels) for _, labels in sample) * trainer.world_size >= FEWEST_FRAMES):
            return half if _holds(task, sample, half or FULL) else None
    return None


def _spread_over(loader: Iterable[Any], most: int) -> list[Batch]:
    """Return about `most` frames from all through a loader, which may be sorted by class."""
    sample = []
    for frames, labels, *_ in loader:
        step = max(1, ceil(length_hint(loader) * len(labels) / max(1, most)))
        sample.append((frames[::step].clone(), labels[::step]))
    return sample


def _holds(task: AssessedTask, sample: Sequence[Batch], half: str) -> bool:
    (full, labels), (coarse, _) = (_answers(task, sample, numbers) for numbers in (FULL, half))
    if not all(np.isfinite(values).all() for values in (*full, *coarse)):
        return False
    marks = as_marks(labels, len(task.classes))
    calibration = task.borrowed_calibration or fit_calibration(
        task.classes, marks, coarse.probabilities, np.arange(len(marks)), VALIDATION
    )
    return Agreement.of(full, coarse, task.classes, calibration, marks).holds


def _answers(task: AssessedTask, sample: Sequence[Batch], numbers: str) -> tuple[Answers, np.ndarray]:
    task.scores_in = numbers
    outputs = StepOutputs(*gather_shards(list(map(task.evaluate_batch, sample)), None, task.trainer.world_size))
    probabilities = task.probabilities(outputs.embeddings, outputs.logits)
    return Answers(probabilities.numpy(), outputs.embeddings.numpy()), outputs.labels.numpy()
