from collections.abc import Sequence
from pathlib import Path

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.files import refuse_existing
from wce_lightning.reporting.report import write_report
from wce_lightning.reporting.results import read_results


def report(folder: PathLike, *, out: PathLike | None = None, no_frames: bool = False, overwrite: bool = False) -> Path:
    """Write one offline HTML report, with its figures also as PDF.

    Args:
        folder: A tested run, or the folder of `wce cv`.
        out: The file to write. By default, report.html in that folder.
        no_frames: Leave out every frame and file name, for sharing.
        overwrite: Replace an existing file.
    """
    results = read_results(folder)
    page = Path(out).expanduser() if out else results.folder / "report.html"
    refuse_existing(page, overwrite=overwrite)
    write_report(results, page, with_frames=not no_frames)
    print(f"Open {page}")
    return page


def main(args: Sequence[str]) -> None:
    call_with(report, args)
