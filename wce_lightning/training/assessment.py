"""What held-out frames decide about one set of weights: the scores, the temperature and the thresholds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wce_lightning.classes import Classes
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.metrics import HEADLINE, classification_scores
from wce_lightning.evaluation.frames.reliability import fit_temperature
from wce_lightning.evaluation.frames.summary import METRICS, PREDICTIONS, as_arrays, read_predictions
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.ensembles.members import PLAN
from wce_lightning.operating_point import fit_operating
from wce_lightning.storage.files import read_json


class Seen(NamedTuple):
    """What a network made of some labelled frames."""

    embeddings: Tensor
    logits: Tensor
    labels: Tensor


@dataclass(frozen=True)
class Assessment:
    """Each field but the first four is the field of `TrainedModel` that has its name."""

    weights: int = 0  # the `checksum` of the network that all this belongs to
    scores: dict[str, float] = field(default_factory=dict)
    whole: bool = False  # whether it has all that a finished model needs, or only what watching the training does
    only_class: str | None = None  # which it gave to all validation frames, though they have several
    gallery: Gallery | None = None
    familiarity: dict[str, Any] | None = None
    temperature: float = 1.0
    operating: dict[str, Any] | None = None
    label_thresholds: dict[str, float] = field(default_factory=dict)


def checksum(tensors: Iterable[Tensor]) -> int:
    """A sum of integers, so it is the same on every device and in every memory layout."""
    bits = [one.detach().float().view(torch.int32).sum(dtype=torch.int64) for one in tensors if one.is_floating_point()]
    return int(torch.stack([one.to(bits[0].device) for one in bits]).sum())


def headline(labels: np.ndarray, probabilities: np.ndarray, classes: Classes, prefix: str) -> dict[str, float]:
    scores = classification_scores(labels, probabilities, classes.names, roles=classes.as_dict())
    return {prefix + name: scores[name] for name in HEADLINE if scores[name] is not None}


def calibrated(
    labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, classes: Classes, source: str
) -> dict[str, Any]:
    """The fields of an `Assessment` that follow from predictions on frames which the model did not learn from."""
    lesion = classes.lesion_score(probabilities), classes.having("lesion")[labels]
    return {
        "temperature": fit_temperature(labels, probabilities),
        "operating": fit_operating(*lesion, groups, source) if classes.tells_lesions else None,
    }


def out_of_fold(folder: str, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, probabilities and groups of a cross-validation's test frames."""
    path = Path(folder).expanduser()
    if not ((path / PLAN).is_file() and (path / PREDICTIONS).is_file()):
        raise InputError(f"model.calibration is {folder}, which holds no finished fold. Name a folder of `wce cv`.")
    table = read_predictions(path / PREDICTIONS)
    theirs = [name.removeprefix("p_") for name in table if name.startswith("p_")]
    if sorted(theirs) != sorted(classes):
        raise InputError(
            f"model.calibration has the classes {first_few(theirs, 20)}, and this run {first_few(classes, 20)}. "
            "Name a cross-validation of the same recipe and data."
        )
    labels, _, probabilities = as_arrays(table, classes)
    return labels, probabilities, table["group"].to_numpy()


def unfinished_folds(folder: str) -> list[int]:
    return list(read_json(Path(folder).expanduser() / METRICS)["missing_folds"])
