"""A manifest's labels: one name, a list such as `ulcer;bubbles`, or a column of marks for each label."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.labels.label_matrix import ABSENT, PRESENT, UNKNOWN, names_where
from wce_lightning.data.sources.file_names import common_spellings
from wce_lightning.data.sources.manifest.sheets import Sheet
from wce_lightning.errors import InputError, first_few

_MARKS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "x"), PRESENT),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no"), ABSENT),
    **dict.fromkeys(("?", "na", "n/a", "nan", "-1", "-1.0"), UNKNOWN),
}
_NO_LABEL = re.compile(r"unlabell?ed|unnamed.*|index|(?:.*_)?(?:sum|total)(?:_.*)?")  # columns that are no class
_COUNT = r"[0-9]{1,3}(?:\.0)?"


def from_names(cells: pd.Series, notes: list[str]) -> pd.DataFrame:
    """`labels` and `unknown` for each cell. In a list, `bubbles?` is unknown."""
    parts = {cell: [part.strip() for part in cell.split(";") if part.strip()] for cell in cells.unique()}
    doubted = {part for cell, names in parts.items() if ";" in cell for part in names if part.endswith("?")}
    names = (part.rstrip("? ") if part in doubted else part for cell in cells.tolist() for part in parts[cell])
    spelling = common_spellings(list(names), "the label column", notes)

    def spelt(names: list[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(spelling.get(name, name) for name in names if name))

    labels = {cell: spelt([part for part in names if part not in doubted]) for cell, names in parts.items()}
    unknown = {cell: spelt([part.rstrip("? ") for part in names if part in doubted]) for cell, names in parts.items()}
    classes = {name.casefold() for names in labels.values() for name in names}
    if joined := [cell for cell in parts if ";" not in cell and _joins_classes(cell, classes)]:
        notes.append(
            f"Warning: {first_few(map(repr, joined))} is read as one class. If it means several labels, put ; between "
            "them, and use experiments/multilabel.yaml to learn them all."
        )
    return pd.DataFrame({"labels": cells.map(labels.get), "unknown": cells.map(unknown.get)}, dtype=object)


def mark_columns(rows: pd.DataFrame, keys: Sequence[str], counts: bool) -> list[str]:
    """Those of the columns that hold marks, or with `counts` also how many lesions a frame has.

    A few other values do not rule a column out, so that a slip is refused instead of losing the class.
    """
    chosen = []
    for key in keys:
        cells = rows[key][rows[key] != ""].str.lower()
        fits = cells.isin(_MARKS) | (cells.str.fullmatch(_COUNT) & counts)
        if len(cells) and fits.mean() >= 0.8 and not _NO_LABEL.fullmatch(key):
            chosen.append(key)
    return chosen


def from_marks(file: Path, sheet: Sheet, keys: Sequence[str], counts: bool, notes: list[str]) -> pd.DataFrame:
    """`labels` and `unknown` for each row. A row that marks nothing is normal, unless a column says which are."""
    names = [sheet.headers[key] for key in keys]
    marks = np.column_stack([_marks(file, sheet.rows[key], sheet.headers[key], counts) for key in keys])
    found = pd.DataFrame(
        {"labels": names_where(marks == PRESENT, names), "unknown": names_where(marks == UNKNOWN, names)},
        sheet.rows.index,
    )
    notes.append(f"{file.name}: the columns {first_few(names, 30)} are read as labels.")
    clear = ~(marks == PRESENT).any(1) & (marks == ABSENT).any(1)
    for key in {"unlabeled", "unlabelled"} & set(sheet.headers):  # Roboflow's
        clear &= (sheet.rows[key] != "1").to_numpy()
    if clear.any() and not any(name.lower().startswith(("normal", "healthy")) for name in names):
        found["label"] = np.where(clear, "normal", "")
        unsure = int((clear & (marks == UNKNOWN).any(1)).sum())
        doubt = f" In {unsure:,} of them some label is unknown." if unsure else ""
        notes.append(f"{clear.sum():,} rows mark no label, and are read as normal.{doubt}")
    return found


def _marks(file: Path, cells: pd.Series, header: str, counts: bool) -> np.ndarray:
    marks = cells.str.lower().map(_MARKS).astype(float)
    if counts:
        marks = marks.mask(marks.isna() & cells.str.fullmatch(_COUNT), PRESENT)
    if (wrong := marks.isna() & (cells != "")).any():
        row = wrong.idxmax()
        raise InputError(
            f"{file}, row {row}: {header} is {cells[row]!r}. Write 1, 0 or ?, or name the columns that are labels "
            'with --data.columns, as in {"label": "ulcer;polyp"}.'
        )
    # People write 1 or nothing, or they write 1 or 0 and leave out what they did not judge.
    return marks.fillna(UNKNOWN if (marks == ABSENT).any() and not counts else ABSENT).to_numpy(np.int8)


def _joins_classes(cell: str, classes: set[str]) -> bool:
    parts = [part.strip(" []'\"").casefold() for part in re.split(r"[,|+&/\n]| and ", cell)]
    return len(parts) > 1 and any(part in classes for part in parts)
