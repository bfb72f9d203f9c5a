"""Kvasir-Capsule: `labelled_images/`, `metadata.csv` and the two official halves."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.boxes import LabelledBox
from wce_lightning.data.frames.images import entries, find_files
from wce_lightning.data.sources.file_names import with_kvasir_ids
from wce_lightning.data.sources.manifest.sheets import has_columns, read_sheet
from wce_lightning.data.table import FrameTable, frame_table
from wce_lightning.errors import first_few
from wce_lightning.vocabulary import role_by_name

_COLUMNS = ("filename", "video_id", "finding_class")
_CORNERS = ["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"]
_SIZE = (336, 336)  # of the frames on which the boxes were drawn; other sets hold them smaller


def matches(root: Path) -> bool:
    """Return whether `root` holds Kvasir-Capsule's `metadata.csv`."""
    metadata = entries(root).get("metadata.csv")
    return metadata is not None and has_columns(metadata, _COLUMNS)


def read(root: Path) -> FrameTable:
    """Read the frames with the labels and boxes of `metadata.csv`. The folders and split files spell them otherwise."""
    content = entries(root)
    sheet = read_sheet(content["metadata.csv"], _COLUMNS)
    folder = content.get("labelled_images") or content.get("labeled_images")
    images = [f"{folder.name}/{image}" for image in find_files(folder)] if folder else []
    on_disk = {image.rpartition("/")[2]: image for image in images}
    expected = _expected_paths(sheet)
    folds = _official_folds(root)
    rows = pd.DataFrame(
        {
            "path": sheet["filename"].map(expected | on_disk),
            "label": sheet["finding_class"],
            "fold": sheet["filename"].map(folds).fillna(""),
            "boxes": _boxes(sheet),
        }
    )
    rows = with_kvasir_ids(rows).assign(video=sheet["video_id"])

    notes = []
    unused = [key for key in sheet if key not in (*_COLUMNS, *_CORNERS, "frame_number", "finding_category")]
    if unused:
        notes.append(f"Not used in metadata.csv: {first_few(unused, 100)}.")
    unknown = [name for name in folds if name not in expected]
    if unknown:
        notes.append(f"{len(unknown):,} frames of the split files are not in metadata.csv: {first_few(unknown, 3)}.")
    strays = [image for name, image in on_disk.items() if name not in expected]
    return frame_table(root, rows, "Kvasir-Capsule", notes, strays, roles=_roles(sheet))


def _boxes(sheet: pd.DataFrame) -> pd.Series:
    """Return each row's box around its four corners, in a tuple that is empty for a row without them."""
    numbers = sheet.reindex(columns=_CORNERS).apply(pd.to_numeric, errors="coerce").to_numpy(float)
    is_drawn = np.isfinite(numbers).all(1)
    boxes = [
        (LabelledBox.around(label, values.reshape(4, 2), _SIZE),) if drawn else ()
        for label, values, drawn in zip(sheet["finding_class"].tolist(), numbers, is_drawn, strict=True)
    ]
    return pd.Series(boxes, sheet.index, object)


def _expected_paths(sheet: pd.DataFrame) -> dict[str, str]:
    """Return where the download keeps each file, so that the labels can be audited without the frames."""
    paths: dict[str, str] = {}
    for name, label in zip(sheet["filename"], sheet["finding_class"], strict=True):
        class_folder = re.sub("[^a-z]+", "_", label.lower())
        paths.setdefault(name, f"labelled_images/{class_folder}/{name}")
    return paths


def _official_folds(root: Path) -> dict[str, str]:
    """Return the fold of each file that `split_0.csv` or `split_1.csv` lists."""
    content = entries(root)
    content = content | entries(content.get("official_splits", root))
    folds: dict[str, str] = {}
    for fold in ("0", "1"):
        half = content.get(f"split_{fold}.csv")
        if half:
            names = read_sheet(half, ("filename", "label"))["filename"]
            folds |= dict.fromkeys(names, fold)
    return folds


def _roles(sheet: pd.DataFrame) -> dict[str, str]:
    """Return each class's role. The makers file the landmarks under the category Anatomy."""
    roles = {name: role_by_name(name) for name in sheet["finding_class"].unique()}
    if "finding_category" in sheet:
        landmarks = sheet["finding_class"][sheet["finding_category"] == "Anatomy"]
        roles |= dict.fromkeys(landmarks, "landmark")
    return roles
