"""Predictions as a submission to the Capsule Vision 2024 challenge."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from openpyxl import Workbook

from wce_lightning.data.sources.public import capsule_vision
from wce_lightning.data.sources.public.capsule_vision import CLASSES
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import readable
from wce_lightning.storage.files import atomic

_SUBMISSION = ["image_path", *CLASSES, "predicted_class"]


def submission_order(classes: Sequence[str]) -> list[int]:
    """Return where each of the challenge's classes is among the model's."""
    known = [name.casefold() for name in classes]
    if sorted(known) != sorted(name.casefold() for name in CLASSES):
        raise InputError(
            f"A submission needs exactly the classes {first_few(CLASSES, 10)}, "
            f"but the model has {first_few(classes, 20)}. "
            "Train it on Capsule Vision 2024."
        )
    return [known.index(name.casefold()) for name in CLASSES]


def submission_names(files: Sequence[str]) -> list[str]:
    """Return the name by which the challenge knows each frame."""
    names = pd.Series([readable(name) for name in capsule_vision.submission_names(files)])
    if names.duplicated().any():
        raise InputError(
            f"A submission names frames without their folder, but several are called "
            f"{first_few(names[names.duplicated()].unique())}. Give the challenge's test or validation folder."
        )
    return list(names)


def write_submission(path: Path, names: Sequence[str], probabilities: np.ndarray) -> None:
    """Write the challenge's sheet. `probabilities` are in the challenge's order."""
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.append(_SUBMISSION)
    for number, (name, row) in enumerate(zip(names, probabilities, strict=True), 2):
        sheet.append([name, *row.tolist(), CLASSES[row.argmax()]])
        sheet.cell(number, 1).data_type = "s"  # text, even if it starts with "="
    with atomic(path) as partial:
        book.save(partial)
