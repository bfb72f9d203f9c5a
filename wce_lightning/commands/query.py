"""`wce query`: search scanned studies for frames like some examples."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.console import note
from wce_lightning.data.frames.inputs import find_frames
from wce_lightning.errors import InputError, WCEError
from wce_lightning.inference.predictor import Predictor
from wce_lightning.reporting.scan.review import write_review
from wce_lightning.reporting.scan.search_page import write_search_page
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.studies.finished_scans import add_stills
from wce_lightning.studies.search import COLUMNS, find_studies, search
from wce_lightning.text import cell, counted

_MOST_SHOWN = 200  # moments on the page


def query(
    scans: PathLike | Sequence[PathLike],
    *,
    like: PathLike | Sequence[PathLike],
    out: PathLike,
    unlike: PathLike | Sequence[PathLike] | None = None,
    count: int = 20,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Find the moments of scanned studies that are most like one or several frames.

    Args:
        scans: Folders written by `wce scan`, or single studies in them.
        like: Images of one kind of thing, or folders or manifests of them.
        out: The CSV file to write. A page of pictures is written beside it.
        unlike: Images of what should not be found, such as the wrong hits of an earlier query.
        count: The most moments to list.
        overwrite: Replace the files of an earlier query, unless they were edited.
    """
    out = Path(out).expanduser().absolute()
    result = OwnedFiles.of_file(out, "query")
    page = out.with_suffix(".html")
    if out.suffix.lower() == ".html":
        raise InputError(f"--out is {out}. Name a .csv file, and the page is written beside it.")
    result.check(out.name, page.name, overwrite=overwrite)
    if count < 1:
        raise InputError(f"--count is {count}. Use 1 or more.")
    studies, model = find_studies(as_paths(scans))
    given = {"Like": like} | ({"Unlike": unlike} if unlike else {})
    examples = {kind: pd.concat([find_frames(one, []) for one in as_paths(paths)]) for kind, paths in given.items()}
    predictor = Predictor.load(model)
    embeddings = {kind: predictor.run_files(frames["file"].tolist()).embeddings for kind, frames in examples.items()}
    found = search(studies, embeddings["Like"], count, embeddings.get("Unlike"))
    found["example"] = examples["Like"]["path"].to_numpy()[found["example"]]

    shown = found.head(_MOST_SHOWN)
    for folder, frames in shown.groupby("folder", sort=False)["frame"]:
        try:
            add_stills(folder, frames.tolist(), predictor, write_review)
        except WCEError as error:
            note(f"Some moments of {folder.name} have no picture. {error}")
    table = found[COLUMNS]
    with result.replacing() as stage:
        write_csv(stage / out.name, table.assign(study=table["study"].map(cell), example=table["example"].map(cell)))
        write_search_page(stage / page.name, page.parent, shown, examples, len(studies))
    print(table.head(10).to_string(index=False, na_rep="", float_format="{:.3f}".format))
    print(f"Wrote {counted(len(table), 'moment')} to {out}. Studies searched: {len(studies):,}. Open {page}")
    return table


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(query, args)
