"""Capsule Vision 2024: `training/` and `validation/`, or one of them alone, each with a sheet of one-hot labels."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import entries, find_files
from wce_lightning.data.sources.file_names import with_kvasir_ids
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.sheets import column_key, read_sheet
from wce_lightning.data.table import FrameTable, frame_table, same_tuple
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
_PARTS = {"training": "train", "validation": "val"}
_COLUMNS = ("image_path", "dataset", *map(column_key, CLASSES))


def matches(root: Path) -> bool:
    """Return whether `root` holds one of the challenge's sheets of labels."""
    return bool(sheets(root))


def read(root: Path, only: Path | None = None) -> FrameTable:
    """Read the frames of every sheet that `root` holds, or of the sheet `only`.

    The challenge keeps its test labels, so the official split tests on the validation frames.
    """
    content = entries(root)
    root_is_part = any(name.lower() in content for name in CLASSES)  # it is `training/` or `validation/` itself
    files = {role: file for role, file in sheets(root).items() if only in (None, file)}
    locate = Locator(root)
    notes: list[str] = []
    parts = []
    for role, file in files.items():
        parts += _rows_by_class(file, role, locate, root_is_part, notes)

    if root_is_part:
        folders = [root]
    else:
        folders = [content[part] for part, role in _PARTS.items() if part in content and role in files]
        others = [path.name for name, path in content.items() if name not in _PARTS and path.is_dir()]
        if others and not only:
            notes.append(f"The folders {first_few(others)} have no sheet of labels, and are left out.")
    on_disk = [folder / name for folder in folders for name in find_files(folder)]
    images = [file.relative_to(root).as_posix() for file in on_disk if file not in files.values()]

    roles = {name: "normal" if name == "Normal" else "lesion" for name in CLASSES}
    rows = with_kvasir_ids(pd.concat(parts, ignore_index=True))
    rows["judged"] = same_tuple(CLASSES, len(rows))
    return frame_table(root, rows, "Capsule Vision 2024", notes + locate.notes, images, roles=roles)


def _rows_by_class(file: Path, role: str, locate: Locator, root_is_part: bool, notes: list[str]) -> list[pd.DataFrame]:
    """Return one sheet's frames, as a table for each class."""
    sheet = read_sheet(file, _COLUMNS)
    paths = sheet["image_path"]
    if root_is_part:
        paths = paths.str.replace(r"^(?:training|validation)[\\/]", "", regex=True)
    rows = pd.DataFrame({"path": paths.map(locate), "source": sheet["dataset"]})
    marks = {name: pd.to_numeric(sheet[column_key(name)], errors="coerce") == 1 for name in CLASSES}
    unmarked = ~pd.DataFrame(marks).any(axis=1)
    if unmarked.any():
        notes.append(f"{file.name} marks no class in row {first_few(sheet.index[unmarked])}: left out.")
    unused = [key for key in sheet if key not in _COLUMNS]
    if unused:
        notes.append(f"Not used in {file.name}: {first_few(unused, 100)}.")
    return [rows[marked].assign(label=name, fold=role) for name, marked in marks.items()]


def sheets(root: Path) -> dict[str, Path]:
    """Return the sheets of labels under "train" and "val". Each lies in its part's folder, or else in `root`."""
    content = entries(root)
    found = {}
    for part, role in _PARTS.items():
        candidates = content | entries(content.get(part, root))
        name = f"{part}_data.xlsx"
        if name in candidates:
            found[role] = candidates[name]
    return found


def submission_names(files: Iterable[str]) -> list[str]:
    """Return the names by which the challenge's scoring knows these frames.

    A training or validation frame goes by its whole path in the sheet, and a test frame by its file name.
    """
    tails = [Path(file).parts[-4:] for file in files]  # part, class, source, name
    in_sheets = all(len(tail) == 4 and tail[0].lower() in _PARTS and tail[1] in CLASSES for tail in tails)
    if in_sheets:
        return ["\\".join([part.lower(), *rest]) for part, *rest in tails]
    return [tail[-1] for tail in tails]
