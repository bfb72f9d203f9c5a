"""A manifest's boxes: four or more columns of numbers, with a row for each box."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wce_lightning.data.boxes import LabelledBox, Point, Size, corners, stated_size
from wce_lightning.data.sources.manifest.columns import bare
from wce_lightning.data.sources.manifest.sheets import Sheet
from wce_lightning.errors import first_few

_EXTENTS = ("w h", "width height")
# The headers of each form, as `bare` spells them. The first that a table has counts.
_FORMS = {
    **dict.fromkeys(("x1 y1 x2 y2 x3 y3 x4 y4", "x1 y1 x2 y2", "xmin ymin xmax ymax"), "points"),
    **dict.fromkeys(("left top right bottom", "xtl ytl xbr ybr"), "points"),
    **{f"{at} {extent}": "corner" for at in ("x y", "left top", "xmin ymin") for extent in _EXTENTS},
    **dict.fromkeys(("bboxx bboxy bboxw bboxh", "bboxx bboxy bboxwidth bboxheight"), "corner"),
    **{f"{at} {extent}": "centre" for at in ("cx cy", "xcenter ycenter", "centerx centery") for extent in _EXTENTS},
}
_SIZES = ("imagewidth imageheight", "imgwidth imgheight", "framewidth frameheight", "width height")


class BoxColumns(NamedTuple):
    """The keys of the columns that give a box."""

    form: str  # `points`, or a width and height from the box's `corner` or `centre`
    numbers: list[str]
    size: list[str]  # of the frame on which the box was drawn, if the table says


def find(keys: Sequence[str]) -> BoxColumns | None:
    """Return the box columns among some of a table's keys."""
    free = {bare(key): key for key in keys}
    for headers, form in _FORMS.items():
        if set(headers.split()) <= free.keys():
            numbers = [free.pop(header) for header in headers.split()]
            size = next((pair.split() for pair in _SIZES if set(pair.split()) <= free.keys()), [])
            return BoxColumns(form, numbers, [free[header] for header in size])
    return None


def read(file: Path, sheet: Sheet, columns: BoxColumns, labels: pd.Series, notes: list[str]) -> pd.Series:
    """Return each row's boxes: one for each of its `labels`, or none. Numbers that never pass 1 are shares.

    A row whose box cannot be read keeps its labels, since training needs nothing else.
    """
    cells = sheet.rows[columns.numbers]
    size_cells = sheet.rows[columns.size]
    every = _as_numbers(cells.join(size_cells))
    numbers = every[columns.numbers]
    is_whole = numbers.notna().all(axis=1) & (every[columns.size].notna() | (size_cells == "")).all(axis=1)
    broken = ~is_whole & (cells != "").any(axis=1)
    if broken.any():
        notes.append(
            f"Warning: {file.name} has no readable box in row {first_few(cells.index[broken])}. "
            "Write plain numbers, with no mark between thousands."
        )
    is_drawn = is_whole & (numbers != 0).any(axis=1) & (numbers != -1).any(axis=1)  # both stand for no box
    are_shares = (numbers[is_drawn] <= 1.01).all(axis=None)
    sizes = every[columns.size].fillna(0).to_numpy().tolist()
    boxes = []
    for values, sides, names, drawn in zip(numbers.to_numpy().tolist(), sizes, labels, is_drawn, strict=True):
        size: Size | None = (1, 1) if are_shares else stated_size(*sides) if sides else None
        boxes.append(tuple(LabelledBox.around(name, _points(columns.form, values), size) for name in names if drawn))
    return pd.Series(boxes, cells.index, object)


def _as_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """A decimal comma is read too. What is no finite number becomes NaN.

    So does `1,280` or `1.280`, unless other cells show that the table has such long fractions.
    """
    cells = cells.apply(lambda column: column.str.replace(",", "."))
    has_fractions = cells.apply(lambda column: column.str.fullmatch(r"-?(0|[0-9]{2,})\.[0-9]{3,}")).any(axis=None)
    if not has_fractions:
        cells = cells.mask(cells.apply(lambda column: column.str.fullmatch(r"[1-9]\.[0-9]{3}")))
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def _points(form: str, values: list[float]) -> list[Point]:
    if form == "points":
        return list(zip(values[::2], values[1::2], strict=True))
    x, y, width, height = values
    if form == "centre":
        return corners(x - width / 2, y - height / 2, width, height)
    return corners(x, y, width, height)
