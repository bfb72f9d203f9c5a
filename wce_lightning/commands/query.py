"""`wce query`: search scanned studies for frames like some examples."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from wce_lightning.arguments import PathLike, as_paths, call_with
from wce_lightning.data.frames.inputs import find_frames
from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.studies.search import find_studies, search
from wce_lightning.text import cell, counted


def query(
    scans: PathLike | Sequence[PathLike],
    *,
    like: PathLike | Sequence[PathLike],
    out: PathLike,
    count: int = 20,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Find the moments of scanned studies that are most like one or several frames.

    Args:
        scans: Folders written by `wce scan`, or single studies in them.
        like: Images, or folders or manifests of them.
        out: The CSV file to write.
        count: The most moments to list.
        overwrite: Replace the file of an earlier query, unless it was edited.
    """
    out = Path(out).expanduser()
    result = OwnedFiles.of_file(out, "query")
    result.check(out.name, overwrite=overwrite)
    if count < 1:
        raise InputError(f"--count is {count}. Use 1 or more.")
    studies, model = find_studies(as_paths(scans))
    examples = pd.concat([find_frames(source, []) for source in as_paths(like)])
    table = search(studies, Predictor.load(model).run_files(examples["file"].tolist()).embeddings, count)
    table["example"] = examples["path"].to_numpy()[table["example"]]
    with result.replacing() as stage:
        write_csv(stage / out.name, table.assign(study=table["study"].map(cell), example=table["example"].map(cell)))
    print(table.head(10).to_string(index=False, na_rep="", float_format="{:.3f}".format))
    print(f"Wrote {counted(len(table), 'moment')} to {out}. Studies searched: {len(studies):,}.")
    return table


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(query, args)
