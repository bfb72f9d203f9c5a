"""What is worked out from one set of weights: the gallery, the calibration and the validation scores."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wce_lightning.calibration import Calibration
from wce_lightning.data.frames.identity import frame_id
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.calibrating import OUT_OF_FOLD, fit_calibration
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.storage.run_folder import PLAN, PREDICTIONS
from wce_lightning.training.data_info import DataInfo


class StepOutputs(NamedTuple):
    """What a network made of some labelled frames."""

    embeddings: Tensor
    logits: Tensor
    labels: Tensor


@dataclass(frozen=True)
class Assessment:
    """What the Assessor found for the weights with one checksum."""

    weights: int = 0  # that checksum
    scores: dict[str, float] = field(default_factory=dict)
    whole: bool = False  # whether it has all that a finished model needs, or only what watching the training does
    only_class: str | None = None  # which it gave to all validation frames, though they have several
    gallery: Gallery | None = None
    familiarity: dict[str, Any] | None = None
    checked_half: str | None = None  # the half precision in which its decisions hold
    calibration: Calibration = field(default_factory=Calibration)


def checksum(tensors: Iterable[Tensor]) -> int:
    """Return a sum of the weights' bits, which is the same on every device and in every memory layout."""
    bits = [one.detach().float().view(torch.int32).sum(dtype=torch.int64) for one in tensors if one.is_floating_point()]
    return int(torch.stack([one.to(bits[0].device) for one in bits]).sum())


def borrow_calibration(folder: str, data: DataInfo) -> tuple[Calibration, list[int]]:
    """Fit a calibration to a cross-validation's out-of-fold predictions. Also return its unfinished folds.

    The predictions for the test frames of `data`, and for others of their groups, are not used.
    """
    classes = data.classes
    path = Path(folder).expanduser()
    if not ((path / PLAN).is_file() and (path / PREDICTIONS).is_file()):
        raise InputError(f"model.calibration is {folder}, which holds no finished fold. Name a folder of `wce cv`.")
    scores = Scores.read(path)
    if sorted(scores.classes) != sorted(classes) or scores.classes.independent != classes.independent:
        raise InputError(
            f"model.calibration has the classes {first_few(scores.classes, 20)}, and this run "
            f"{first_few(classes, 20)}. Name a cross-validation of the same recipe and data."
        )
    usable = scores.predictions.matched
    if data.held_out:
        usable = usable & ~_of_test_groups(scores.predictions.frames, data.held_out["test"])
    if not usable.any():
        raise InputError(
            f"All predictions of {folder} are for this run's test frames, which must not choose its thresholds. "
            "Finish its other folds, or add --data.test_fraction 0 for a final model."
        )
    theirs = scores.predictions[usable]
    columns = [theirs.classes.index(name) for name in classes]
    groups = theirs.frames["group"].to_numpy()
    fitted = fit_calibration(classes, theirs.marks[:, columns], theirs.probabilities[:, columns], groups, OUT_OF_FOLD)
    return fitted, scores.folds.missing if scores.folds else []


def _of_test_groups(predicted: pd.DataFrame, tested: pd.DataFrame) -> np.ndarray:
    """Return a mask of the `predicted` frames that are test frames, or share a group with one."""
    if "digest" in predicted:
        same = predicted["digest"].isin([frame_id(digest) for digest in tested["digest"].tolist()])
    else:  # by the file's name alone, which rather leaves out too many
        same = predicted["path"].str.rpartition("/")[2].isin([path.rpartition("/")[2] for path in tested["path"]])
    named = {name for name in tested["group"].unique() if not name.startswith("~")}
    return np.asarray(predicted["group"].isin({*predicted["group"][same], *named}))
