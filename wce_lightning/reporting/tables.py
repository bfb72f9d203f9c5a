"""Tables of text, and their spelling for the terminal, Markdown and LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wce_lightning.text import latex, markdown, one_line

UNDEFINED = "undefined"


@dataclass(frozen=True)
class Table:
    """The first column names the row; the others are aligned as numbers."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        """Return the table for a terminal, without its caption."""
        lines = [list(map(one_line, line)) for line in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([line[0].ljust(first), *map(str.rjust, line[1:], widths)]).rstrip() for line in lines
        )

    def markdown(self) -> str:
        """Return the caption and the table as Markdown."""
        header, *rows = ("| " + " | ".join(map(markdown, line)) + " |" for line in (self.header, *self.rows))
        return "\n".join([markdown(self.caption), "", header, "|---" + "|--:" * (len(self.header) - 1) + "|", *rows])

    def latex(self) -> str:
        """Return a `table` that needs no package. A wide one reaches into both margins alike."""
        header, *rows = (" & ".join(map(latex, line)) + r" \\" for line in (self.header, *self.rows))
        return "\n".join(
            [
                r"\begin{table}\centering\scriptsize\setlength{\tabcolsep}{3pt}",
                rf"\caption{{{latex(self.caption)}}}\smallskip",
                rf"\makebox[\linewidth]{{\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
                *(r"\hline", header, r"\hline", *rows, r"\hline"),
                r"\end{tabular}}",
                r"\end{table}",
            ]
        )


def number(value: float | None, spec: str = ".3f") -> str:
    """Spell a score, or say that it is undefined."""
    return UNDEFINED if value is None else format(value, spec)


def interval(ends: Sequence[float] | None, spec: str = ".3f") -> str:
    """Spell the two ends of an interval."""
    return UNDEFINED if ends is None else f"{ends[0]:{spec}} to {ends[1]:{spec}}"


def spread(over_folds: Mapping[str, Any]) -> str:
    """Spell a mean with its deviation."""
    mean, deviation = over_folds["mean"], over_folds["deviation"]
    return number(mean) if deviation is None else f"{mean:.3f} ± {deviation:.3f}"
