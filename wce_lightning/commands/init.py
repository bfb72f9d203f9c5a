from collections.abc import Sequence
from itertools import count
from pathlib import Path

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.errors import InputError, first_few
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.storage.files import write_bytes


def init(folder: PathLike = ".", *, overwrite: bool = False) -> Path:
    """Copy the shipped experiments, to read and to edit.

    Args:
        folder: Where `experiments/` goes.
        overwrite: Replace files that differ from the shipped ones, and keep each beside it as NAME.1.bak.
    """
    target = Path(folder).expanduser() / "experiments"
    shipped = [file for file in EXPERIMENTS.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    copies = {target / file.relative_to(EXPERIMENTS): file.read_bytes() for file in shipped}
    edited = [path for path, content in copies.items() if path.exists() and path.read_bytes() != content]
    if edited and not overwrite:
        raise InputError(f"{first_few(edited)} would be replaced. Choose another folder, or add --overwrite.")
    for path in edited:
        kept = next(name for n in count(1) if not (name := path.with_name(f"{path.name}.{n}.bak")).exists())
        write_bytes(kept, path.read_bytes())
        print(f"Your {path.name} is now {kept}.")
    for path, content in copies.items():
        write_bytes(path, content)
    print(f"Wrote {len(copies)} files to {target}.")
    return target


def main(args: Sequence[str]) -> None:
    call_with(init, args)
