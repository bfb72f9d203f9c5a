"""Capsule Vision 2024: `training/` and `validation/`, each with a sheet of one-hot labels."""

from pathlib import Path

import pandas as pd

from wce_lightning.data.images import entries, find_images
from wce_lightning.data.sources.folders import with_kvasir_ids
from wce_lightning.data.sources.sheets import column_key, read_sheet
from wce_lightning.data.table import FrameTable, frame_table

CLASSES = (
    "Angioectasia",
    "Bleeding",
    "Erosion",
    "Erythema",
    "Foreign Body",
    "Lymphangiectasia",
    "Normal",
    "Polyp",
    "Ulcer",
    "Worms",
)
_PARTS = {"training": "train", "validation": "test"}


def matches(root: Path) -> bool:
    return bool(_sheets(root))


def read(root: Path) -> FrameTable:
    parts, notes = [], []
    for role, file in _sheets(root).items():
        sheet = read_sheet(file, ("image_path", "dataset", *map(column_key, CLASSES)))
        rows = pd.DataFrame({"path": sheet["image_path"].str.replace("\\", "/"), "source": sheet["dataset"]})
        marks = {name: pd.to_numeric(sheet[column_key(name)], errors="coerce") == 1 for name in CLASSES}
        parts += [rows[marked].assign(label=name, fold=role) for name, marked in marks.items()]
        if unmarked := int((~pd.DataFrame(marks).any(axis=1)).sum()):
            notes.append(f"{unmarked:,} rows of {file.name} mark no class and are left out.")
    folders = [folder for name, folder in entries(root).items() if name in _PARTS]
    images = [f"{folder.name}/{image}" for folder in folders for image in find_images(folder)]
    rows = with_kvasir_ids(pd.concat(parts, ignore_index=True))
    return frame_table(root, rows, "Capsule Vision 2024", notes, images)


def _sheets(root: Path) -> dict[str, Path]:
    content = entries(root)
    found = {
        role: (content | entries(content.get(part, root))).get(f"{part}_data.xlsx") for part, role in _PARTS.items()
    }
    return {role: file for role, file in found.items() if file}
