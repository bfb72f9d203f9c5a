"""Label Studio's CSV: a row for each annotation, with its choices as text or JSON, and its boxes as JSON."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from wce_lightning.data.boxes import LabelledBox, Point, corners, turned
from wce_lightning.data.frames.images import find_files
from wce_lightning.data.sources.annotations.frame_index import FrameIndex
from wce_lightning.data.sources.empty_frames import normal_where_empty
from wce_lightning.data.sources.manifest.columns import Columns
from wce_lightning.data.sources.manifest.reader import manifest_of, manifest_table
from wce_lightning.data.sources.manifest.sheets import Sheet, find_sheet, header_of
from wce_lightning.data.table import FrameTable
from wce_lightning.errors import InputError, first_few
from wce_lightning.text import counted

NAME = "Label Studio"
_RESULT = r'"+(?:choices|[a-z]*labels)"+\s*:'  # in a cell, or in the file, where its quotes are doubled
_RECORDS = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time")  # which every export has
_PERCENT = (100, 100)


def matches(file: Path) -> bool:
    """Return whether a table has Label Studio's own columns, or its JSON in some cell."""
    if header_of(file, {"annotation_id", "lead_time"}.issubset):
        return True
    return file.suffix.lower() != ".xlsx" and bool(re.search(_RESULT.encode(), file.read_bytes()))


def read(file: Path, columns: Columns, whole: bool) -> FrameTable:
    """Read the table as a manifest, whose other columns may name the patient. `whole` is as for `read_manifest`."""
    sheet = find_sheet(file, columns.is_header, "a column of images. Name it with --data.columns")
    found = columns.find(list(sheet.headers))
    keys = _label_keys(file, sheet, found, columns)
    results = [_results(file, number, cells) for number, *cells in sheet.rows[keys].itertuples()]
    labels = pd.Series([tuple(names) for names, _ in results], sheet.rows.index, object)
    boxes = pd.Series([tuple(drawn) for _, drawn in results], sheet.rows.index, object)
    notes = [f"{file.name}: the labels are those of {first_few(repr(sheet.headers[key]) for key in keys)}."]
    was_seen = sheet.rows["annotation_id"] != "" if "annotation_id" in sheet.rows else True
    normal = normal_where_empty(labels, boxes, was_seen, notes)
    cells = labels.map(";".join).where(normal == "", normal)
    paths = _local_paths(file.parent, sheet.rows[found["path"]])
    notes += _on_disagreement(paths, cells)

    unwanted = {*keys, *_RECORDS, "path", "label", found["path"]} - {found.get("patient"), found.get("video")}
    headers = {key: header for key, header in sheet.headers.items() if key not in unwanted}
    rows = sheet.rows[list(headers)].assign(path=paths, label=cells)
    plain = replace(sheet, rows=rows, headers=headers | {"path": "path", "label": "label"})
    manifest = manifest_of(file, plain, Columns({**columns.given, "path": "path", "label": "label"}))
    manifest.rows["boxes"] = boxes
    manifest = replace(manifest, notes=notes + manifest.notes, mapped=columns.used_by(list(sheet.headers)))
    return manifest_table(manifest, whole, NAME)


def _label_keys(file: Path, sheet: Sheet, found: dict[str, str], columns: Columns) -> list[str]:
    """Return the columns that the user named, or else those with a usual name or with results in JSON."""
    if "label" in columns.used_by(list(sheet.headers)):
        return columns.label_list(list(sheet.headers)) or [found["label"]]
    usual = (found.get("label"), "choice", "choices")
    keys = [key for key in sheet.headers if key in usual or sheet.rows[key].str.contains(_RESULT).any()]
    if not keys:
        raise InputError(
            f"{file} is a {NAME} export with the columns {first_few(sheet.headers.values(), 20)}. "
            'Name the one with the labels, as in --data.columns \'{"label": "lesion"}\'.'
        )
    return keys


def _results(file: Path, number: int, cells: list[str]) -> tuple[list[str], list[LabelledBox]]:
    """Return the labels and the boxes in one row's cells."""
    labels: list[str] = []
    boxes: list[LabelledBox] = []
    for cell in filter(None, cells):
        try:
            parsed = json.loads(cell) if cell.startswith(("{", "[")) else cell
            for result in parsed if isinstance(parsed, list) else [parsed]:
                names = _names(result)
                points = [] if isinstance(result, str) else _points(result)
                labels += names
                boxes += [LabelledBox.around(name, points, _PERCENT) for name in names if points]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file}, row {number} has a result that cannot be read ({error}). Correct it.") from error
    return labels, boxes


def _names(result: str | dict[str, Any]) -> list[str]:
    if isinstance(result, str):
        return [result]
    names = [str(name) for key, values in result.items() if key.endswith(("choices", "labels")) for name in values]
    if not names and "choices" not in result:
        raise ValueError("it has no label")
    return names


def _points(result: dict[str, Any]) -> list[Point]:
    """Return the corners of a polygon, a rectangle or an ellipse, in percent. A choice or a brush stroke has none."""
    if "points" in result:
        return list(result["points"])
    if "radiusX" in result:
        across, down = result["radiusX"], result["radiusY"]
        points = corners(result["x"] - across, result["y"] - down, 2 * across, 2 * down)
    elif "height" in result:
        points = corners(result["x"], result["y"], result["width"], result["height"])
    else:
        return []
    # The turn is one of pixels, and a percent of the width need not be one of the height.
    aspect = result.get("original_width", 1) / result.get("original_height", 1)
    even = turned([(x * aspect, y) for x, y in points], result.get("rotation", 0), (result["x"] * aspect, result["y"]))
    return [(x / aspect, y) for x, y in even]


def _local_paths(folder: Path, typed: pd.Series) -> pd.Series:
    """Replace each address on the tool's server by the file below `folder` that was uploaded there."""
    on_server = typed.str.contains("^/data/|://")
    if not on_server.any():
        return typed
    index = FrameIndex(find_files(folder))
    return typed.mask(on_server, typed[on_server].map(lambda address: index.find(address) or address))


def _on_disagreement(paths: pd.Series, cells: pd.Series) -> list[str]:
    opinions = cells[cells != ""].map(lambda cell: frozenset(cell.split(";"))).groupby(paths).nunique()
    disputed = opinions.index[opinions > 1]
    if disputed.empty:
        return []
    return [
        f"Warning: the annotations of {counted(len(disputed), 'frame')} disagree, and all their labels count: "
        f"{first_few(disputed, 3)}."
    ]
