"""Reading a table as people save it: any common separator, xlsx, merged cells, titles and empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import pandas as pd

from wce_lightning.errors import InputError, first_few
from wce_lightning.names import composed

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_HEADER_WITHIN = 50  # rows
_FILE_NAME = r"\.[A-Za-z]{3,4}"
_END = "\0"  # a line after the last, which an open quote swallows

Rows = list[list[str]]
IsHeader = Callable[[list[str]], int]  # how well a row's column keys fit; 0 for not at all


@dataclass(frozen=True)
class Sheet:
    """One table of a file, with every cell as text."""

    rows: pd.DataFrame  # text under column keys, indexed by row number
    headers: dict[str, str]  # each key as the file spells it
    skipped: list[str]  # the columns without a header, and the other sheets, that hold something


class _Header(NamedTuple):
    position: int  # of its row, from 0
    keys: list[str]


def column_key(name: str) -> str:
    """Return the spelling by which headers are compared: `Frame Name` becomes `frame_name`."""
    return re.sub(r"[\s_-]+", "_", composed(name).strip().lower())


def read_sheet(file: Path, required: Sequence[str]) -> pd.DataFrame:
    """Return the rows under the header that has the `required` columns, as text, indexed by row number."""
    wanted = f"the columns {first_few(required)}. Add one above the first frame"
    return find_sheet(file, set(required).issubset, wanted).rows


def has_columns(file: Path, required: Sequence[str]) -> bool:
    """Return whether the file is a table whose header has all the `required` column keys."""
    return bool(header_of(file, set(required).issubset))


def header_of(file: Path, is_header: IsHeader) -> list[str]:
    """Return the keys of the header that `is_header` accepts. A file that has none, or is no table, gives no keys."""
    try:
        headers = _best_headers(_first_rows(file), is_header)
    except InputError:
        return []
    return max((header.keys for header in headers.values()), key=len, default=[])


def first_cells(file: Path, is_header: IsHeader, key: str) -> list[str]:
    """Return the first cells of one column, without reading the whole table."""
    readings = _first_rows(file)
    cells = []
    for name, header in _best_headers(readings, is_header).items():
        if key in header.keys:
            column = header.keys.index(key)
            cells += [row[column].strip() for row in readings[name][header.position + 1 :] if column < len(row)]
    return cells


def find_sheet(file: Path, is_header: IsHeader, wanted: str) -> Sheet:
    """Return the file's one table whose header `is_header` accepts.

    `wanted` describes such a header, for the message that a file without one gets.
    """
    readings = _first_rows(file)
    headers = _best_headers(readings, is_header)
    if not headers:
        raise InputError(f"{file} has no header row with {wanted}.")
    if file.suffix.lower() == ".xlsx":
        sheet = _workbook_sheet(file, readings, headers)
    else:  # of the separators that fit, the true one gives the most columns
        separator = max(headers, key=lambda separator: len(headers[separator].keys))
        sheet = _sheet(file, _text_rows(file, separator), headers[separator].position)
    if sheet.rows.empty:
        raise InputError(f"{file} has a header but no rows. Add one row for each frame.")
    return sheet


def whole_numbers(file: Path, column: pd.Series) -> pd.Series:
    """Return a column's whole numbers as text, without leading zeros or a spreadsheet's `.0`.

    Empty cells stay empty. Anything else is refused, including the ambiguous `1,000` and `1.000`.
    """
    digits = column.str.extract(r"^0*([0-9]{1,15})(?:[.,]0{0,2})?$")[0]
    wrong = digits.isna() & (column != "")
    if wrong.any():
        row = wrong.idxmax()
        raise InputError(f"{file}, row {row}: {column.name} is {column[row]!r}. Write a whole number.")
    return digits.fillna("")


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    """Turn the errors of reading a table into a message with a remedy."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
    except (OSError, ValueError, KeyError, SyntaxError, BadZipFile, csv.Error) as error:
        raise InputError(f"Cannot read {file} as a table ({error}). Save it as CSV or xlsx.") from error


def _first_rows(file: Path) -> dict[str, Rows]:
    """Return the first rows in each reading of the file: each sheet of a workbook, or each separator of a text."""
    with _reading(file):
        if file.suffix.lower() == ".xlsx":
            book = pd.read_excel(file, None, header=None, dtype=str, keep_default_na=False, nrows=_HEADER_WITHIN)
            return {str(name): sheet.fillna("").to_numpy().tolist() for name, sheet in book.items()}
        with file.open(encoding="utf-8-sig") as text:
            lines = list(islice(text, _HEADER_WITHIN))
        # The comma is always tried, since a table of one column has no separator at all.
        separators = [",", *(separator for separator in ";\t|" if separator in "".join(lines))]
        return {
            separator: list(csv.reader(lines, delimiter=separator, skipinitialspace=True)) for separator in separators
        }


def _best_headers(readings: dict[str, Rows], is_header: IsHeader) -> dict[str, _Header]:
    """Return the header of each reading in which it fits best.

    The first row that fits is not always the header, since a title above it can look like a poor one.
    """

    def merit(header: _Header) -> tuple[int, int]:
        named_columns = sum(1 for key in header.keys if key)
        return is_header(header.keys), named_columns

    headers = {}
    for name, rows in readings.items():
        candidates = [_Header(position, [column_key(cell) for cell in row]) for position, row in enumerate(rows)]
        headers[name] = max(candidates, key=merit, default=_Header(0, []))
    best_fit = max((is_header(header.keys) for header in headers.values()), default=0)
    if not best_fit:
        return {}
    return {name: header for name, header in headers.items() if is_header(header.keys) == best_fit}


def _workbook_sheet(file: Path, readings: dict[str, Rows], headers: dict[str, _Header]) -> Sheet:
    """Return the one sheet that holds the table, with the workbook's other sheets named as skipped."""
    sheets = {name: _sheet(file, rows, headers[name].position) for name, rows in _workbook(file, list(headers))}
    # A sheet of totals can repeat the header, but it lists no files.
    candidates = [name for name, sheet in sheets.items() if _lists_files(sheet.rows)] or list(sheets)
    if len(candidates) > 1:
        raise InputError(f"{file} has a frame table on the sheets {first_few(candidates)}. Keep one of them.")
    chosen = candidates[0]
    sheet = sheets[chosen]
    sheet.skipped.extend(f"the sheet {name}" for name, rows in readings.items() if rows and name != chosen)
    return sheet


def _workbook(file: Path, names: list[str]) -> Iterator[tuple[str, Rows]]:
    """Yield the name and the rows of each named sheet. A cell that is merged downwards fills each of its rows."""
    with _reading(file), pd.ExcelFile(file, "openpyxl", engine_kwargs={"read_only": False}) as book:
        for name in names:
            cells = pd.read_excel(book, name, header=None, dtype=str, keep_default_na=False)
            rows = cells.fillna("").to_numpy().tolist()
            filled = [any(row) for row in rows]
            for merged in book.book[name].merged_cells.ranges:
                column = merged.min_col - 1
                for row in range(merged.min_row, min(merged.max_row, len(rows))):
                    if filled[row] and column < len(rows[row]):
                        rows[row][column] = rows[merged.min_row - 1][column]
            yield name, rows


def _text_rows(file: Path, separator: str) -> Rows:
    """Return a text file's rows. A quote that runs to the file's end, or over lines that name files, is refused."""
    with _reading(file):
        lines = io.StringIO(file.read_text(encoding="utf-8-sig"))
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    mark = re.escape(separator)
    swallowed = re.compile(rf"\n.*(?:{_FILE_NAME}{mark}|{mark}.*{_FILE_NAME}$)", re.MULTILINE)
    rows: Rows = []
    line = 0
    with suppress(csv.Error):  # a cell of over 128 kB
        for row in reader:
            if row == [_END]:
                return rows
            spans_lines = reader.line_num > line + 1
            if spans_lines and any(_END in cell or swallowed.search(cell) for cell in row):
                break
            rows.append(row)
            line = reader.line_num
    raise InputError(f'{file}, row {len(rows) + 1} opens a quote (") that it does not close. Close or remove it.')


def _sheet(file: Path, rows: Rows, start: int) -> Sheet:
    """Return the table whose header is `rows[start]`, without empty rows and repeats of the header."""
    keys = [column_key(name) for name in rows[start]]
    repeated = sorted({key for key in keys if key and keys.count(key) > 1})
    if repeated:
        raise InputError(f"{file} has more than one column called {first_few(repeated)}. Rename or remove one.")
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
    nameless = [position for position, key in enumerate(keys) if not key and (table.iloc[:, position] != "").any()]
    return Sheet(
        rows=table.loc[:, [bool(key) for key in keys]],
        headers={key: name.strip() for key, name in zip(keys, rows[start], strict=True) if key},
        skipped=[f"column {position + 1} (no header)" for position in nameless],
    )


def _lists_files(table: pd.DataFrame) -> bool:
    return any(table[key].str.contains(_FILE_NAME + "$").any() for key in table)
