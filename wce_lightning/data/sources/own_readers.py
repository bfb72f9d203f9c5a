"""Finding a model's frames again when a user's own code read them. A checkpoint never causes an import."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from wce_lightning.data.sources import read_table
from wce_lightning.data.table import FrameTable
from wce_lightning.errors import InputError

CLEANED = "cleaned"  # among the settings of a model whose table went through `cleaned`
KNOWN_READERS: dict[str, Callable[[dict[str, Any]], FrameTable]] = {}  # each reads with a data module's arguments


def read_as_trained(settings: Mapping[str, Any], root: Any = None, columns: Any = None) -> FrameTable:
    """Read the table that the settings of a model's origin name, from `root` if it has moved, before any label map.

    A model without that mark learnt from the rows as they were filed, so they stay as they are for it.
    """
    table = _read(settings, root, columns)
    return table if settings.get(CLEANED) else replace(table, settled=True)


def _read(settings: Mapping[str, Any], root: Any, columns: Any) -> FrameTable:
    root = root or settings["root"]
    reader = settings.get("reader")
    if not reader:
        return read_table(root, columns or settings.get("columns"), exports=bool(settings.get(CLEANED)))
    if reader["class"] not in KNOWN_READERS:
        module = reader["class"].rpartition(".")[0]
        raise InputError(
            f"This model's frames were read by {reader['class']}. Import {module} first: `import {module}` in Python, "
            f"or `--import {module}` on the command line."
        )
    one = root if isinstance(root, str) or len(root) > 1 else root[0]
    fixed = "root" not in reader["arguments"] and root == settings["root"]  # by the subclass itself
    try:
        return KNOWN_READERS[reader["class"]](reader["arguments"] | ({} if fixed else {"root": one}))
    except InputError:
        raise
    except Exception as error:  # a user's reader can fail in any way on data that it was not written for
        raise InputError(f"{reader['class']} cannot read {one}: {error}") from error
