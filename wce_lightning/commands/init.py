"""`wce init`."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.errors import InputError, first_few
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.storage.files import write_bytes, write_text

_INCLUDE = "include experiments/rules.mk"
_MAKEFILE = """# Written by `wce init`, and yours to change. The rules and their variables are in the included file.
WCE ?= {wce}

.PHONY: help
help:
\t@echo 'make demo, or make cv, fold-K, ablation or backbones with DATA=FRAMES [CONFIG=dscl] [OVERLAYS="quick wandb"]'

{include}
"""


def init(folder: PathLike = ".", *, overwrite: bool = False) -> Path:
    """Copy the shipped experiments, to read and to edit, and write a Makefile that runs them.

    Args:
        folder: Where `experiments/` and the Makefile go. A Makefile that is already there is kept.
        overwrite: Replace experiments that differ from the shipped ones, and keep each beside it as NAME.1.bak.
    """
    target = Path(folder).expanduser() / "experiments"
    shipped = [file for file in EXPERIMENTS.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    copies = {target / file.relative_to(EXPERIMENTS): file.read_bytes() for file in shipped}
    edited = [path for path, content in copies.items() if path.exists() and path.read_bytes() != content]
    if edited and not overwrite:
        raise InputError(f"{first_few(edited)} would be replaced. Choose another folder, or add --overwrite.")
    for path in edited:
        backups = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        kept = next(backup for backup in backups if not backup.exists())
        write_bytes(kept, path.read_bytes())
        print(f"Your {path.name} is now {kept}.")
    for path, content in copies.items():
        write_bytes(path, content)
    print(f"Wrote {len(copies)} files to {target}.")
    _write_makefile(target.parent)
    return target


def main(args: Sequence[str]) -> None:
    """Run the command with the words that follow its name."""
    call_with(init, args)


def _write_makefile(folder: Path) -> None:
    for file in (folder / name for name in ("GNUmakefile", "makefile", "Makefile")):  # in the order that make looks
        if file.exists() or file.is_symlink():
            if not (file.is_file() and _INCLUDE.encode() in file.read_bytes()):
                print(f"Your {file} is kept. For `make cv` and the other targets, add the line: {_INCLUDE}")
            return
    # An environment that is not activated has no `wce` on the path.
    wce = "wce" if shutil.which("wce") else f"{shlex.quote(sys.executable)} -m wce_lightning"
    write_text(folder / "Makefile", _MAKEFILE.format(wce=wce, include=_INCLUDE))
    print(f"Wrote {folder / 'Makefile'}. `make` lists its targets.")
