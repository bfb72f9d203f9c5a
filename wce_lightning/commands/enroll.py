from collections.abc import Sequence
from pathlib import Path

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.files import refuse_existing
from wce_lightning.inference.checkpoint import checkpoint_path, load_model
from wce_lightning.inference.enrolment import enrol, read_examples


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
    refuse_existing(out, overwrite=overwrite)
    table = read_examples(Path(examples).expanduser().resolve())
    for line in table.notes:
        note(line)
    enrol(load_model(model), table.frames).save(out)
    counts = ", ".join(f"{count:,} of {name}" for name, count in table.frames["label"].value_counts().items())
    print(f"Enrolled {counts}. Saved {out}.")
    return out


def main(args: Sequence[str]) -> None:
    call_with(enroll, args)
