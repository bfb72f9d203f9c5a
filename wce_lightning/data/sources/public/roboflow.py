"""A Roboflow export with a one-hot `_classes.csv` in each of `train/`, `valid/` and `test/`."""

from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import entries, find_files
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.reader import checked_rows, located, open_manifest
from wce_lightning.data.table import ROLE_NAMES, FrameTable, frame_table


def matches(root: Path) -> bool:
    """Return whether a split folder of `root` holds a `_classes.csv`."""
    return bool(_tables(root))


def read(root: Path) -> FrameTable:
    """Read the frames of every split folder, and keep the export's split."""
    tables = _tables(root)
    parts = []
    notes = []
    for file in tables:
        folder = file.parent.name
        manifest = open_manifest(file)
        locate = Locator(file.parent)
        rows = checked_rows(manifest, located(manifest, locate))
        parts.append(rows.assign(path=f"{folder}/" + rows["path"], fold=ROLE_NAMES[folder.lower()]))
        notes += [f"{folder}/: {note}" for note in manifest.notes + locate.notes]
    files = [name for name in find_files(root) if root / name not in tables]
    return frame_table(root, pd.concat(parts), "Roboflow", notes, files)


def _tables(root: Path) -> list[Path]:
    files = [folder / "_classes.csv" for name, folder in entries(root).items() if name in ROLE_NAMES]
    return [file for file in files if file.is_file()]
