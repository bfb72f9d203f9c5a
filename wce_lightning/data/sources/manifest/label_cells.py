"""A manifest's labels: one name, a list such as `ulcer;bubbles`, or a column of marks for each label."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.labels.label_matrix import ABSENT, PRESENT, UNKNOWN, names_where
from wce_lightning.data.sources.file_names import common_spellings
from wce_lightning.data.sources.manifest.sheets import Sheet
from wce_lightning.data.table import same_tuple
from wce_lightning.errors import InputError, first_few
from wce_lightning.vocabulary import means_no_lesion, role_by_name

_MARKS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "x"), PRESENT),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no"), ABSENT),
    **dict.fromkeys(("?", "na", "n/a", "nan", "-1", "-1.0"), UNKNOWN),
}
_OF_A_TOOL = (
    "annotator|annotation|annotations|user|rater|reader|reviewer|labell?er|observer|author|owner|region|regions|shape"
    "|task|job|project|item|row|object|box|track|class|category|image|file"
)
# Columns that are no class, though they may hold only 0 and 1: sums, and a tool's counters, numbers and flags.
_NO_LABEL = re.compile(
    rf"unlabell?ed|no_label|unnamed.*|(?:.*_)?(?:sum|total)(?:_.*)?|(?:{_OF_A_TOOL})_?(?:id|count|no|[0-9]+)?"
    r"|(?:.*_)?(?:id|ids|idx|index|count|counts|no|nr|num|number|time|size|width|height|version|by|at)"
    r"|(?:n|num|number|count)_.*|#.*|[xywh]_?(?:min|max|[0-9])?|iscrowd|occluded|truncated|difficult|z_order|keyframe"
    r"|outside|(?:was_)?cancell?ed|skipped|reviewed|verified|checked|confidence|agreement|age|sex|gender"
)
_COUNT = r"[0-9]{1,3}(?:\.0)?"


def from_names(cells: pd.Series, notes: list[str]) -> pd.DataFrame:
    """Read a column of label names into the columns `labels` and `unknown`, which hold tuples of names.

    A cell may list several names, as in `ulcer;bubbles?`. In such a list, a question mark means unknown.
    """
    # Each distinct cell is parsed once, since a large manifest has few of them.
    parts = {cell: [part.strip() for part in cell.split(";") if part.strip()] for cell in cells.unique()}
    in_lists = {part for cell, names in parts.items() if ";" in cell for part in names}
    doubted = {part: part.rstrip("? ") for part in in_lists if part.endswith("?")}
    every_mention = [doubted.get(part, part) for cell in cells.tolist() for part in parts[cell]]
    spelling = common_spellings(every_mention, "the label column", notes)

    def spelt(names: list[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(spelling.get(name, name) for name in names if name))

    labels = {}
    unknown = {}
    for cell, names in parts.items():
        labels[cell] = spelt([name for name in names if name not in doubted])
        unknown[cell] = spelt([doubted[name] for name in names if name in doubted])
    return pd.DataFrame({"labels": cells.map(labels.get), "unknown": cells.map(unknown.get)}, dtype=object)


def mark_columns(rows: pd.DataFrame, keys: Sequence[str], counts: bool) -> list[str]:
    """Return the `keys` of the columns that hold marks such as 1 and 0. With `counts`, small numbers are marks too.

    A few other values do not rule a column out, so that a slip is refused instead of losing the class.
    """
    chosen = []
    for key in keys:
        cells = rows[key][rows[key] != ""].str.lower()
        fits = cells.isin(_MARKS) | (cells.str.fullmatch(_COUNT) & counts)
        if len(cells) and fits.mean() >= 0.8 and not _NO_LABEL.fullmatch(key):
            chosen.append(key)
    return chosen


def from_marks(
    file: Path, sheet: Sheet, keys: Sequence[str], notes: list[str], *, counts: bool, blank_is_absent: bool
) -> pd.DataFrame:
    """Read one column of marks for each label into the columns `labels`, `unknown` and `judged`.

    With `counts`, a small number means present. A row that marks no label gets the `label` normal, unless the
    sheet has a column for normal frames.
    """
    names = [sheet.headers[key] for key in keys]
    cells = pd.DataFrame({key: _marks(file, sheet.rows[key], sheet.headers[key], counts) for key in keys})
    # People write 1 or nothing, or they write 1 or 0 and leave out what they did not judge.
    has_zeros = (cells == ABSENT).any()
    blank_is_unknown = has_zeros | (cells.isna().all() & has_zeros.any())
    blanks = {key: UNKNOWN if blank_is_unknown[key] and not blank_is_absent else ABSENT for key in keys}
    marks = cells.fillna(blanks).to_numpy(np.int8)
    present = marks == PRESENT
    unknown = marks == UNKNOWN
    found = pd.DataFrame(
        {"labels": names_where(present, names), "unknown": names_where(unknown, names)}, sheet.rows.index
    )
    found["judged"] = same_tuple(names, len(found))
    notes.append(f"{file.name}: the columns {first_few(names, 30)} are read as labels.")

    clear = ~present.any(1) & (marks == ABSENT).any(1)
    for key in {"unlabeled", "unlabelled"} & set(sheet.headers):  # Roboflow's mark for a frame that nobody judged
        clear &= (sheet.rows[key] != "1").to_numpy()
    has_normal_column = any(means_no_lesion(name, role_by_name(name)) for name in names)
    if clear.any() and not has_normal_column:
        found["label"] = np.where(clear, "normal", "")
        note = f"{clear.sum():,} rows mark no label, and are read as normal."
        unsure = int((clear & unknown.any(1)).sum())
        if unsure:
            note += f" In {unsure:,} of them some label is unknown."
        notes.append(note)
    return found


def _marks(file: Path, cells: pd.Series, header: str, counts: bool) -> pd.Series:
    """Return PRESENT, ABSENT or UNKNOWN for each cell of one label's column, and NaN for an empty one."""
    marks = cells.str.lower().map(_MARKS).astype(float)
    if counts:
        marks = marks.mask(marks.isna() & cells.str.fullmatch(_COUNT), PRESENT)
    wrong = marks.isna() & (cells != "")
    if wrong.any():
        row = wrong.idxmax()
        raise InputError(
            f"{file}, row {row}: {header} is {cells[row]!r}. Write 1, 0 or ?, or name the columns that are labels "
            'with --data.columns, as in {"label": "ulcer;polyp"}.'
        )
    return marks
