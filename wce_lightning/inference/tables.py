"""Predictions as rows, and as a Capsule Vision 2024 submission."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from openpyxl import Workbook

from wce_lightning.data.sources.capsule_vision import CLASSES
from wce_lightning.errors import InputError, some
from wce_lightning.files import atomic


def prediction_table(
    frames: pd.DataFrame, probabilities: np.ndarray, classes: Sequence[str], fold: str = "", **columns: object
) -> pd.DataFrame:
    named = {"path": frames["path"].tolist(), "label": frames["label"].tolist()}
    table = pd.DataFrame({**named, "predicted": np.array(classes)[probabilities.argmax(1)], "fold": fold, **columns})
    return table.join(pd.DataFrame(probabilities.astype(float), columns=[f"p_{name}" for name in classes]))


def submission_order(classes: Sequence[str]) -> list[int]:
    """Where each of the challenge's classes is among the model's."""
    known = [name.casefold() for name in classes]
    if sorted(known) != sorted(name.casefold() for name in CLASSES):
        raise InputError(
            f"A submission needs exactly the classes {some(CLASSES, 10)}, but the model has {some(classes, 20)}. "
            "Train it on Capsule Vision 2024."
        )
    return [known.index(name.casefold()) for name in CLASSES]


def write_submission(path: Path, frames: Sequence[str], probabilities: np.ndarray) -> None:
    """`probabilities` are in the challenge's order."""
    names = pd.Series([frame.rpartition("/")[2] for frame in frames])
    if names.duplicated().any():
        raise InputError(
            f"A submission names frames without their folder, but several are called "
            f"{some(names[names.duplicated()].unique())}. Give the challenge's test folder."
        )
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.append(["image_path", *CLASSES, "predicted_class"])
    for number, (name, row) in enumerate(zip(names, probabilities, strict=True), 2):
        sheet.append([name, *row.tolist(), CLASSES[row.argmax()]])
        sheet.cell(number, 1).data_type = "s"  # text, even if it starts with "="
    with atomic(path) as partial:
        book.save(partial)
