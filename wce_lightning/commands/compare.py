"""`wce compare`: several runs in one table."""

from collections.abc import Sequence
from pathlib import Path

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.results import read_results
from wce_lightning.reporting.compare.comparison import FILES, comparison_in, write_comparison


def compare(folders: Sequence[PathLike], *, out: PathLike, quoted: bool = False, overwrite: bool = False) -> Path:
    """Test each run against the first, and put all in tables, as HTML, Markdown, LaTeX and CSV.

    Args:
        folders: Tested runs, or folders of `wce cv`.
        out: The folder to write to.
        quoted: Add the DSCL paper's Table 1, marked as quoted.
        overwrite: Replace an earlier comparison.
    """
    out = Path(out).expanduser()
    comparison_in(out).check(*FILES, overwrite=overwrite)
    results = [read_results(folder) for folder in folders]
    if len({result.folder for result in results}) < len(results):
        raise InputError("A run is named twice. Name each one once.")
    print(write_comparison(results, out, quoted).text())
    print(f"\nOpen {out / 'compare.html'}")
    return out


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(compare, args)
