"""Keeping users' class and file names literal in formats that would interpret them."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_START = ("=", "+", "-", "@")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",
    "*": "{*}",
    **{char: "\\" + char for char in "&%$#_{}"},
}


def slug(name: str) -> str:
    """Return a spelling of `name` that is safe as a file name and as a metric key. `unquote` reverses it."""
    return quote(name, safe="").replace(".", "%2E")


def cell(text: str) -> str:
    """Return text for a CSV cell, with an apostrophe before anything that a spreadsheet would run as a formula."""
    return "'" + text if text.startswith(_FORMULA_START) else text


def uncell(text: str) -> str:
    """Remove the apostrophe that `cell` added."""
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_START) else text


def as_cells(table: "pd.DataFrame") -> "pd.DataFrame":
    """Return a table with `cell` applied to all its text."""
    return _with_texts_changed(table, cell)


def from_cells(table: "pd.DataFrame") -> "pd.DataFrame":
    """Undo `as_cells`."""
    return _with_texts_changed(table, uncell)


def _with_texts_changed(table: "pd.DataFrame", change: Callable[[str], str]) -> "pd.DataFrame":
    columns = table.select_dtypes(exclude=["number", "bool"])
    return table.assign(
        **{name: columns[name].map(lambda one: change(one) if isinstance(one, str) else one) for name in columns}
    )


def one_line(text: str) -> str:
    """Replace line breaks, tabs and other control characters by a space, since they would end a table's row."""
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]+", " ", text)


def latex(text: str) -> str:
    """Return the text on one line, escaped so that LaTeX prints it as it is."""
    return "".join(_LATEX.get(char, char) for char in one_line(text))


def markdown(text: str) -> str:
    """Return the text on one line, escaped so that Markdown shows it as it is."""
    return re.sub(r"([\\`*_|<>\[\]$&~])", r"\\\1", one_line(text))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 frame" or "1,200 frames"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], last: str = "and") -> str:
    """Return items as a sentence lists them, such as "a, b and c"."""
    words = [str(item) for item in items]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def ranged(counts: Sequence[int]) -> str:
    """Return the lowest and highest of some counts, such as "900 to 1,200", or the one count that all have."""
    return f"{min(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"
