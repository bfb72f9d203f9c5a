"""Predictions and scores that are made up, so that nothing is trained."""

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.data.labels.label_matrix import one_hot_marks
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.evaluation.frames.results import pool
from wce_lightning.evaluation.frames.scores import Provenance, Scores

MADE_UP = Provenance(method="made up", data="made up", verdict="", leaks=False, device="cpu", ms_per_frame=1)


def predictions(classes, probabilities, truth, path=None, fold="1", group=None, **fields):
    """`truth` is the name of each frame's class, or marks `[N, C]`. By default, each frame is a group."""
    classes = classes if isinstance(classes, Classes) else Classes.of(classes)
    marks = labels = np.asarray(truth)
    if marks.ndim == 1:
        marks = one_hot_marks(labels, classes.names)
    else:
        labels = [";".join(np.array(classes.names)[row == 1]) for row in marks]
    numbers = np.arange(len(marks)).astype(str)
    columns = {"path": numbers if path is None else path, "label": labels, "fold": fold}
    frames = pd.DataFrame(columns | {"group": numbers if group is None else group})
    return Predictions(classes, frames, np.asarray(probabilities, float), marks, **fields)


def pooled(folder, whole):
    """Write each fold as `wce cv` would, and pool them."""
    for fold, rows in whole.folds.items():
        Scores(whole[rows], MADE_UP).write(folder / f"fold-{fold}")
    return pool(folder, sorted(map(int, whole.folds)), [])
