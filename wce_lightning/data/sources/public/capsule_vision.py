"""Capsule Vision 2024: `training/` and `validation/`, or one of them alone, each with a sheet of one-hot labels."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import entries, find_files
from wce_lightning.data.sources.file_names import with_kvasir_ids
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.sheets import column_key, read_sheet
from wce_lightning.data.table import FrameTable, frame_table
from wce_lightning.errors import first_few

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
_COLUMNS = ("image_path", "dataset", *map(column_key, CLASSES))


def matches(root: Path) -> bool:
    return bool(sheets(root))


def read(root: Path, only: Path | None = None) -> FrameTable:
    """`only` is the one sheet to read."""
    parts, notes, content, locate = [], [], entries(root), Locator(root)
    inside = any(name.lower() in content for name in CLASSES)  # `root` is one of the two folders
    files = {role: file for role, file in sheets(root).items() if only in (None, file)}
    for role, file in files.items():
        sheet = read_sheet(file, _COLUMNS)
        paths = sheet["image_path"].str.replace(r"^(?:training|validation)[\\/]" if inside else "^$", "", regex=True)
        rows = pd.DataFrame({"path": paths.map(locate), "source": sheet["dataset"]})
        marks = {name: pd.to_numeric(sheet[column_key(name)], errors="coerce") == 1 for name in CLASSES}
        parts += [rows[marked].assign(label=name, fold=role) for name, marked in marks.items()]
        if (unmarked := ~pd.DataFrame(marks).any(axis=1)).any():
            notes.append(f"{file.name} marks no class in row {first_few(sheet.index[unmarked])}: left out.")
        if unused := [key for key in sheet if key not in _COLUMNS]:
            notes.append(f"Not used in {file.name}: {first_few(unused, 100)}.")
    drawn_on = (
        [root] if inside else [content[part] for part, role in _PARTS.items() if part in content and role in files]
    )
    on_disk = [folder / name for folder in drawn_on for name in find_files(folder)]
    images = [file.relative_to(root).as_posix() for file in on_disk if file not in files.values()]
    if not inside and not only and (others := [p.name for n, p in content.items() if n not in _PARTS and p.is_dir()]):
        notes.append(f"The folders {first_few(others)} have no sheet of labels, and are left out.")
    roles = {name: "normal" if name == "Normal" else "lesion" for name in CLASSES}
    rows = with_kvasir_ids(pd.concat(parts, ignore_index=True))
    return frame_table(root, rows, "Capsule Vision 2024", notes + locate.notes, images, roles=roles)


def sheets(root: Path) -> dict[str, Path]:
    content = entries(root)
    found = {
        role: (content | entries(content.get(part, root))).get(f"{part}_data.xlsx") for part, role in _PARTS.items()
    }
    return {role: file for role, file in found.items() if file}


def submission_names(files: Iterable[str]) -> list[str]:
    """The challenge knows a training or validation frame by its sheet's whole path, and a test frame by its name."""
    tails = [Path(file).parts[-4:] for file in files]
    whole = all(len(tail) == 4 and tail[0].lower() in _PARTS and tail[1] in CLASSES for tail in tails)
    return ["\\".join((tail[0].lower(), *tail[1:])) if whole else tail[-1] for tail in tails]
