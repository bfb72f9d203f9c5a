"""Kvasir-Capsule: `labelled_images/`, `metadata.csv` and the two official halves."""

import re
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import entries, find_files
from wce_lightning.data.sources.file_names import with_kvasir_ids
from wce_lightning.data.sources.manifest.sheets import has_columns, read_sheet
from wce_lightning.data.table import FrameTable, frame_table
from wce_lightning.errors import first_few
from wce_lightning.vocabulary import role_by_name

_COLUMNS = ("filename", "video_id", "finding_class")


def matches(root: Path) -> bool:
    metadata = entries(root).get("metadata.csv")
    return metadata is not None and has_columns(metadata, _COLUMNS)


def read(root: Path) -> FrameTable:
    """Labels come from `metadata.csv` alone: the folders and the split files spell them otherwise."""
    content = entries(root)
    sheet = read_sheet(content["metadata.csv"], _COLUMNS)
    folder = content.get("labelled_images") or content.get("labeled_images")
    images = [f"{folder.name}/{image}" for image in find_files(folder)] if folder else []
    on_disk = {image.rpartition("/")[2]: image for image in images}
    expected: dict[str, str] = {}
    for name, label in zip(sheet["filename"], sheet["finding_class"], strict=True):
        expected.setdefault(name, f"labelled_images/{re.sub('[^a-z]+', '_', label.lower())}/{name}")
    folds: dict[str, str] = {}
    halves = content | entries(content.get("official_splits", root))
    for fold in "01":
        if half := halves.get(f"split_{fold}.csv"):
            folds |= dict.fromkeys(read_sheet(half, ("filename", "label"))["filename"], fold)
    rows = pd.DataFrame(
        {
            "path": sheet["filename"].map(expected | on_disk),
            "label": sheet["finding_class"],
            "fold": sheet["filename"].map(folds).fillna(""),
        }
    )
    rows = with_kvasir_ids(rows).assign(video=sheet["video_id"])
    strays = [image for name, image in on_disk.items() if name not in expected]
    landmarks = set(
        sheet["finding_class"][sheet["finding_category"] == "Anatomy"] if "finding_category" in sheet else ()
    )
    roles = {name: "landmark" if name in landmarks else role_by_name(name) for name in sheet["finding_class"].unique()}
    notes = []
    if unused := [key for key in sheet if key not in (*_COLUMNS, "frame_number", "finding_category")]:
        notes.append(f"Not used in metadata.csv: {first_few(unused, 100)}.")
    if unknown := [name for name in folds if name not in expected]:
        notes.append(f"{len(unknown):,} frames of the split files are not in metadata.csv: {first_few(unknown, 3)}.")
    return frame_table(root, rows, "Kvasir-Capsule", notes, strays, roles=roles)
