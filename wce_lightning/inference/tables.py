"""Predictions as rows, and as a Capsule Vision 2024 submission."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from openpyxl import Workbook

from wce_lightning.data.sources.public import capsule_vision
from wce_lightning.data.sources.public.capsule_vision import CLASSES
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.predictor import Outputs, Predictor
from wce_lightning.names import readable
from wce_lightning.storage.files import atomic

_COLUMNS = ["path", "label", "predicted", "fold", "nearest", "distance"]
_OPTIONAL_COLUMNS = {"strangeness", "disagreement", "heatmap"}
_SUBMISSION = ["image_path", *CLASSES, "predicted_class"]


def prediction_table(
    frames: pd.DataFrame, probabilities: np.ndarray, classes: Sequence[str], fold: str = "", **columns: object
) -> pd.DataFrame:
    named = {"path": frames["path"].tolist(), "label": frames["label"].tolist()}
    table = pd.DataFrame({**named, "predicted": np.array(classes)[probabilities.argmax(1)], "fold": fold, **columns})
    return table.join(pd.DataFrame(probabilities.astype(float), columns=[f"p_{name}" for name in classes]))


def output_table(frames: pd.DataFrame, outputs: Outputs, predictor: Predictor) -> pd.DataFrame:
    """What `wce predict` writes, for the `path` and `label` of each of `frames`."""
    nearest = np.array([*predictor.examples, ""])[outputs.nearest]
    columns = {"nearest": nearest, "distance": outputs.distance, **outputs.extras}
    table = prediction_table(frames, outputs.probabilities, predictor.classes, "", **columns)
    return table.assign(predicted=_several_labels(outputs.probabilities, predictor)) if predictor.independent else table


def is_output_table(file: Path) -> bool:
    """Whether `wce predict` wrote this file. `wce test` writes other columns, and so does a person who adds notes."""
    with suppress(ValueError):
        names = [name for name in pd.read_csv(file, nrows=0).columns if not name.startswith("p_")]
        return names[: len(_COLUMNS)] == _COLUMNS and set(names[len(_COLUMNS) :]) <= _OPTIONAL_COLUMNS
    return False


def _several_labels(probabilities: np.ndarray, predictor: Predictor) -> list[str]:
    """Each independent label that reaches its threshold, and the likeliest of the others."""
    count, names = predictor.independent, np.array(predictor.classes)
    chosen = probabilities >= [predictor.label_thresholds.get(name, 0.5) for name in predictor.classes]
    if count < len(names):
        chosen[:, count:] = np.arange(len(names) - count) == probabilities[:, count:].argmax(1)[:, None]
    return [";".join(names[row]) for row in chosen]


def submission_order(classes: Sequence[str]) -> list[int]:
    """Where each of the challenge's classes is among the model's."""
    known = [name.casefold() for name in classes]
    if sorted(known) != sorted(name.casefold() for name in CLASSES):
        raise InputError(
            f"A submission needs exactly the classes {first_few(CLASSES, 10)}, "
            f"but the model has {first_few(classes, 20)}. "
            "Train it on Capsule Vision 2024."
        )
    return [known.index(name.casefold()) for name in CLASSES]


def submission_names(files: Sequence[str]) -> list[str]:
    names = pd.Series([readable(name) for name in capsule_vision.submission_names(files)])
    if names.duplicated().any():
        raise InputError(
            f"A submission names frames without their folder, but several are called "
            f"{first_few(names[names.duplicated()].unique())}. Give the challenge's test or validation folder."
        )
    return list(names)


def is_submission(file: Path) -> bool:
    with suppress(ValueError, BadZipFile):
        return [list(sheet) for sheet in pd.read_excel(file, None, nrows=0).values()] == [_SUBMISSION]
    return False


def write_submission(path: Path, names: Sequence[str], probabilities: np.ndarray) -> None:
    """`probabilities` are in the challenge's order."""
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.append(_SUBMISSION)
    for number, (name, row) in enumerate(zip(names, probabilities, strict=True), 2):
        sheet.append([name, *row.tolist(), CLASSES[row.argmax()]])
        sheet.cell(number, 1).data_type = "s"  # text, even if it starts with "="
    with atomic(path) as partial:
        book.save(partial)
