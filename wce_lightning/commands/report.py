"""`wce report`: one page on a tested run or a cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.results import read_results
from wce_lightning.reporting.run.report import report_at
from wce_lightning.runs.report import write_report


def report(
    folder: PathLike,
    *,
    out: PathLike | None = None,
    no_frames: bool = False,
    sensitivity: float | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one offline HTML report, with its figures also as PDF.

    Args:
        folder: A tested run, or the folder of `wce cv`.
        out: The file to write. By default, report.html in that folder.
        no_frames: Leave out every picture of a frame. A report never holds a file name or a patient's id.
        sensitivity: Show the threshold for this share of lesions, in place of the one that was tested.
        threshold: Show the scores at this lesion score instead.
        overwrite: Replace an existing file.
    """
    results = read_results(folder)
    page = Path(out).expanduser() if out else results.folder / "report.html"
    if page.is_dir():
        raise InputError(f"{page} is a folder. Give --out a file name.")
    report_at(page).check(page.name, overwrite=overwrite)
    if sensitivity is not None or threshold is not None:
        if results.scores.seeds:
            raise InputError("--sensitivity and --threshold apply to one seed. Name its folder, or leave the flag out.")
        scores = replace(results.scores, predictions=results.predictions.at(sensitivity, threshold))
        results = replace(results, scores=scores)
    write_report(results, page, with_frames=not no_frames)
    print(f"Open {page}")
    return page


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(report, args)
