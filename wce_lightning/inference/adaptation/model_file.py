"""The checkpoint that `wce adapt` or `wce enroll` writes, and the table beside it that names its examples."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import examples_table, load_origin, read_checkpoint
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.owned_files import claim_file
from wce_lightning.storage.run_folder import CHECKPOINT
from wce_lightning.text import as_cells

_COLUMNS = ["digest", "path"]


@dataclass(frozen=True)
class ModelFile:
    """Where a new model may be written."""

    path: Path

    @classmethod
    def claim(cls, out: str | Path, model: str | Path, overwrite: bool) -> Self:
        """Refuse, before the work starts, a file that is `model` itself or is not one of these commands' own."""
        path, source = Path(out).expanduser(), Path(model).expanduser().resolve()
        if path.suffix != ".ckpt" or path.resolve() in (source, source / CHECKPOINT):
            raise InputError(f"--out is {path}. Name a .ckpt file other than the model itself.")
        claim_file(path, overwrite=overwrite, ours=_was_adapted)
        claim_file(examples_table(path), overwrite=overwrite, ours=_is_examples_table)
        return cls(path)

    def save(self, model: TrainedModel) -> str:
        """Write the model, and return a sentence that says so."""
        model.save(self.path)
        if not model.example_names:
            return f"Saved {self.path}."
        table = examples_table(self.path)
        write_csv(table, as_cells(pd.DataFrame(model.example_names.items(), columns=_COLUMNS)))
        return f"Saved {self.path}. {table.name} names its examples, and need not be shared."


def _was_adapted(file: Path) -> bool:
    """A run's own checkpoint never was."""
    with suppress(InputError):
        return bool(read_checkpoint(file)["wce"].get("adaptation") or load_origin(file).enrolled)
    return False


def _is_examples_table(file: Path) -> bool:
    with suppress(ValueError):
        return list(pd.read_csv(file, nrows=0)) == _COLUMNS
    return False
