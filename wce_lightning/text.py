"""Keeping users' class and file names literal in formats that would interpret them."""

import re
from urllib.parse import quote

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
    """A reversible spelling that is safe as a file name and as a metric key."""
    return quote(name, safe="").replace(".", "%2E")


def cell(text: str) -> str:
    """Put the apostrophe that spreadsheets know before text that they would run as a formula."""
    return "'" + text if text.startswith(_FORMULA_START) else text


def uncell(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_START) else text


def one_line(text: str) -> str:
    """Line breaks, tabs and other control characters become a space, since they would end a table's row."""
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]+", " ", text)


def latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in one_line(text))


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]$&~])", r"\\\1", one_line(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
