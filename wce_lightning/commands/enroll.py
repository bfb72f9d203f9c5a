"""`wce enroll`: teach a model new classes from a few examples."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.enrolment import enrol, read_examples
from wce_lightning.inference.checkpoint import checkpoint_path, examples_table, load_model, load_origin
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.owned_files import claim_file
from wce_lightning.text import as_cells

_COLUMNS = ["digest", "path"]


def enroll(model: PathLike, examples: PathLike, *, out: PathLike, overwrite: bool = False) -> Path:
    """Write a new model that also knows the classes of some examples. Nothing is trained.

    Args:
        model: A run folder or a .ckpt. It is never changed.
        examples: A folder with one subfolder for each class, or a manifest.
        out: The .ckpt file to write.
        overwrite: Replace an existing file.
    """
    out = Path(out).expanduser()
    if out.suffix != ".ckpt" or out.resolve() == checkpoint_path(model).resolve():
        raise InputError(f"--out is {out}. Name a .ckpt file other than the model itself.")
    claim_file(out, overwrite=overwrite, ours=_is_enrolled)
    claim_file(examples_table(out), overwrite=overwrite, ours=_is_examples_table)
    table = read_examples(Path(examples).expanduser().resolve())
    for line in table.notes:
        note(line)
    trained = load_model(model)
    enrolled = enrol(trained, table.frames, table.roles)
    enrolled.save(out)
    write_csv(examples_table(out), as_cells(pd.DataFrame(enrolled.example_names.items(), columns=_COLUMNS)))
    if trained.calibration.curve:
        note("Enrolling changes the lesion scores, so the new model has no operating point.")
    counts = ", ".join(f"{count:,} of {name}" for name, count in table.frames["label"].value_counts().items())
    print(f"Enrolled {counts}. Saved {out}. {examples_table(out).name} names its examples, and need not be shared.")
    return out


def _is_enrolled(file: Path) -> bool:
    """A run's own checkpoint never is."""
    with suppress(InputError):
        return bool(load_origin(file).enrolled)
    return False


def _is_examples_table(file: Path) -> bool:
    with suppress(ValueError):
        return list(pd.read_csv(file, nrows=0)) == _COLUMNS
    return False


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(enroll, args)
