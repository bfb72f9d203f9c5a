"""Reading a table as people save it: any common separator, xlsx, titles and empty rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from wce_lightning.errors import InputError, some

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_HEADER_WITHIN = 50  # rows

Rows = list[list[str]]


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_sheet(file: Path, required: Sequence[str]) -> pd.DataFrame:
    """The rows under the header that has the `required` columns, as text, indexed by row number."""
    found = [
        (name, rows, start) for name, rows in _readings(file) if (start := _header_position(rows, required)) is not None
    ]
    if not found:
        raise InputError(f"{file} has no header row with the columns {some(required)}. Add one above the first frame.")
    if file.suffix.lower() != ".xlsx":  # of the separators that fit, the true one gives the most columns
        found = [max(found, key=lambda reading: len(reading[1][reading[2]]))]
    tables = {name: _table(file, rows, start) for name, rows, start in found}
    # A sheet of totals can repeat the header, but it lists no files.
    listing = {name: t for name, t in tables.items() if _lists_files(t, required[0])} or tables
    if len(listing) > 1:
        raise InputError(f"{file} has a frame table on the sheets {some(listing)}. Keep one of them.")
    table = next(iter(listing.values()))
    if table.empty:
        raise InputError(f"{file} has a header but no rows. Add one row for each frame.")
    return table


def has_columns(file: Path, required: Sequence[str]) -> bool:
    try:
        return any(_header_position(rows, required) is not None for _, rows in _readings(file, True))
    except InputError:
        return False


def whole_numbers(file: Path, column: pd.Series) -> pd.Series:
    """Digits without padding or a spreadsheet's `.0`. Empty cells stay empty; `1,000` and `1.000` are ambiguous."""
    digits = column.str.extract(r"^0*([0-9]{1,15})(?:[.,]0{0,2})?$")[0]
    if (wrong := digits.isna() & (column != "")).any():
        row = wrong.idxmax()
        raise InputError(f"{file}, row {row}: {column.name} is {column[row]!r}. Write a whole number.")
    return digits.fillna("")


def _readings(file: Path, head_only: bool = False) -> Iterator[tuple[str, Rows]]:
    """Each sheet of a workbook, or the text under each separator."""
    try:
        if file.suffix.lower() == ".xlsx":
            rows = _HEADER_WITHIN if head_only else None
            book = pd.read_excel(file, None, header=None, dtype=str, keep_default_na=False, nrows=rows)
            yield from ((str(name), sheet.fillna("").to_numpy().tolist()) for name, sheet in book.items())
            return
        text = file.read_text(encoding="utf-8-sig")
        for separator in ",;\t|":
            if separator == "," or separator in text:  # a table of one column has none
                reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
                yield separator, list(reader)
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
    except (OSError, ValueError, KeyError, BadZipFile, csv.Error) as error:
        raise InputError(f"Cannot read {file} as a table ({error}). Save it as CSV or xlsx.") from error


def _header_position(rows: Rows, required: Sequence[str]) -> int | None:
    for position, row in enumerate(rows[:_HEADER_WITHIN]):
        if set(required) <= {column_key(name) for name in row}:
            return position
    return None


def _table(file: Path, rows: Rows, start: int) -> pd.DataFrame:
    keys = [column_key(name) for name in rows[start]]
    if repeated := sorted({key for key in keys if key and keys.count(key) > 1}):
        raise InputError(f"{file} has more than one column called {some(repeated)}. Rename or remove one.")
    body = {}
    for number, row in enumerate(rows[start + 1 :], start + 2):
        cells = [value.strip() for value in row]
        if any(cells[len(keys) :]):
            raise InputError(
                f"{file}, row {number} has more cells than the header. Quote values that hold the separator."
            )
        if any(cells) and row != rows[start]:
            body[number] = cells[: len(keys)] + [""] * (len(keys) - len(cells))
    table = pd.DataFrame(list(body.values()), index=list(body), columns=keys, dtype=str)
    return table.loc[:, [bool(key) for key in keys]]


def _lists_files(table: pd.DataFrame, key: str) -> bool:
    return bool(table[key].str.contains(r"\.[A-Za-z]{3,4}$").any())
