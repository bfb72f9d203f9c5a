"""Reading a table as people save it: any common separator, xlsx, merged cells, titles and empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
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
    rows: pd.DataFrame  # text under column keys, indexed by row number
    headers: dict[str, str]  # each key as the file spells it
    skipped: list[str]  # the columns without a header, and the other sheets, that hold something


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", composed(name).strip().lower())


def read_sheet(file: Path, required: Sequence[str]) -> pd.DataFrame:
    """The rows under the header that has the `required` columns, as text, indexed by row number."""
    return find_sheet(
        file, set(required).issubset, f"the columns {first_few(required)}. Add one above the first frame"
    ).rows


def has_columns(file: Path, required: Sequence[str]) -> bool:
    return bool(header_of(file, set(required).issubset))


def header_of(file: Path, is_header: IsHeader) -> list[str]:
    """The keys of the file's header, or none if it has no such header or is no table."""
    try:
        return max((keys for _, keys in _headers(_heads(file), is_header).values()), key=len, default=[])
    except InputError:
        return []


def find_sheet(file: Path, is_header: IsHeader, wanted: str) -> Sheet:
    """The one table of the file with such a header. `wanted` ends the message if there is none."""
    heads = _heads(file)
    if not (found := _headers(heads, is_header)):
        raise InputError(f"{file} has no header row with {wanted}.")
    if file.suffix.lower() == ".xlsx":
        sheets = {name: _sheet(file, rows, found[name][0]) for name, rows in _workbook(file, list(found))}
        # A sheet of totals can repeat the header, but it lists no files.
        listing = [name for name, sheet in sheets.items() if _lists_files(sheet.rows)] or list(sheets)
        if len(listing) > 1:
            raise InputError(f"{file} has a frame table on the sheets {first_few(listing)}. Keep one of them.")
        sheet = sheets[listing[0]]
        sheet.skipped.extend(f"the sheet {name}" for name, rows in heads.items() if rows and name != listing[0])
    else:  # of the separators that fit, the true one gives the most columns
        separator = max(found, key=lambda one: len(found[one][1]))
        sheet = _sheet(file, _text_rows(file, separator), found[separator][0])
    if sheet.rows.empty:
        raise InputError(f"{file} has a header but no rows. Add one row for each frame.")
    return sheet


def whole_numbers(file: Path, column: pd.Series) -> pd.Series:
    """Digits without padding or a spreadsheet's `.0`. Empty cells stay empty; `1,000` and `1.000` are ambiguous."""
    digits = column.str.extract(r"^0*([0-9]{1,15})(?:[.,]0{0,2})?$")[0]
    if (wrong := digits.isna() & (column != "")).any():
        row = wrong.idxmax()
        raise InputError(f"{file}, row {row}: {column.name} is {column[row]!r}. Write a whole number.")
    return digits.fillna("")


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
    except (OSError, ValueError, KeyError, SyntaxError, BadZipFile, csv.Error) as error:
        raise InputError(f"Cannot read {file} as a table ({error}). Save it as CSV or xlsx.") from error


def _heads(file: Path) -> dict[str, Rows]:
    """The first rows of each sheet of a workbook, or of the text under each separator."""
    with _reading(file):
        if file.suffix.lower() == ".xlsx":
            book = pd.read_excel(file, None, header=None, dtype=str, keep_default_na=False, nrows=_HEADER_WITHIN)
            return {str(name): sheet.fillna("").to_numpy().tolist() for name, sheet in book.items()}
        with file.open(encoding="utf-8-sig") as text:
            lines = list(islice(text, _HEADER_WITHIN))
        separators = [one for one in ",;\t|" if one == "," or one in "".join(lines)]  # one column has none
        return {one: list(csv.reader(lines, delimiter=one, skipinitialspace=True)) for one in separators}


def _headers(heads: dict[str, Rows], is_header: IsHeader) -> dict[str, tuple[int, list[str]]]:
    """The position and keys of the header, in the readings where it fits best. A title can look like a poor one."""
    found = {}
    for name, rows in heads.items():
        keyed = [(position, [column_key(cell) for cell in row]) for position, row in enumerate(rows)]
        found[name] = max(keyed, key=lambda row: (is_header(row[1]), sum(map(bool, row[1]))), default=(0, []))
    best = max((is_header(keys) for _, keys in found.values()), default=0)
    return {name: header for name, header in found.items() if 0 < is_header(header[1]) == best}


def _workbook(file: Path, names: list[str]) -> Iterator[tuple[str, Rows]]:
    """A cell that is merged downwards counts for each of its rows."""
    with _reading(file), pd.ExcelFile(file, "openpyxl", engine_kwargs={"read_only": False}) as book:
        for name in names:
            rows = book.parse(name, header=None, dtype=str, keep_default_na=False).fillna("").to_numpy().tolist()
            filled = [any(row) for row in rows]
            for merged in book.book[name].merged_cells.ranges:
                column = merged.min_col - 1
                for row in range(merged.min_row, min(merged.max_row, len(rows))):
                    if filled[row] and column < len(rows[row]):
                        rows[row][column] = rows[merged.min_row - 1][column]
            yield name, rows


def _text_rows(file: Path, separator: str) -> Rows:
    """Refuses a quote that runs on: to the end of the file, or over lines that name other files."""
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
            if reader.line_num > line + 1 and any(_END in cell or swallowed.search(cell) for cell in row):
                break
            rows.append(row)
            line = reader.line_num
    raise InputError(f'{file}, row {len(rows) + 1} opens a quote (") that it does not close. Close or remove it.')


def _sheet(file: Path, rows: Rows, start: int) -> Sheet:
    keys = [column_key(name) for name in rows[start]]
    if repeated := sorted({key for key in keys if key and keys.count(key) > 1}):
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
    nameless = [n for n, key in enumerate(keys) if not key and (table.iloc[:, n] != "").any()]
    return Sheet(
        table.loc[:, [bool(key) for key in keys]],
        {key: name.strip() for key, name in zip(keys, rows[start], strict=True) if key},
        [f"column {position + 1} (no header)" for position in nameless],
    )


def _lists_files(table: pd.DataFrame) -> bool:
    return any(table[key].str.contains(_FILE_NAME + "$").any() for key in table)
