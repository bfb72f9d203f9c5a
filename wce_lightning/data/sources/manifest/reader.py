"""A table of `path` and `label`, and optionally `patient`, `video`, `frame`, `fold`, `mask` and `section`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import entries, find_files, is_image
from wce_lightning.data.sources.file_names import common_spellings, with_kvasir_ids
from wce_lightning.data.sources.manifest import label_cells
from wce_lightning.data.sources.manifest.columns import Columns, bare
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.sheets import Sheet, find_sheet, whole_numbers
from wce_lightning.data.table import ROLE_NAMES, FrameTable, frame_table
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded
from wce_lightning.text import uncell

REQUIRED = ("path", "label")
_WANTED = "the columns path, label. Add one above the first frame, or name yours with --data.columns"
_CATEGORIES = {"anatomical-landmarks": "landmark", "quality-of-mucosal-views": "poor_view", "anatomy": "landmark"}


@dataclass(frozen=True)
class Manifest:
    """A manifest's rows under our column names, indexed by row number. Paths are still as typed."""

    file: Path
    rows: pd.DataFrame
    notes: list[str]
    roles: dict[str, str]
    mapped: frozenset[str]


def read_manifest(file: Path, columns: Mapping[str, str | None] | None = None, whole: bool = False) -> FrameTable:
    """With `whole`, the manifest stands for its folder, and any file there that it does not list is named."""
    manifest, locate = open_manifest(file, columns), Locator(file.parent)
    rows = located(manifest, locate)
    if whole:
        files = locate.files
    else:  # the images of the folders that the manifest draws on are the ones that it could have missed
        tops = {path.partition("/")[0] if "/" in path else "." for path in rows["path"]} - {"", ".."}
        folders = [top for top in sorted(tops - {"."}) if (file.parent / top).is_dir()]
        files = [f"{top}/{name}" for top in folders for name in find_files(file.parent / top)]
        files += [path.name for path in entries(file.parent).values() if is_image(path.name)] if "." in tops else []
    rows = checked_rows(manifest, rows)
    notes, files = manifest.notes + locate.notes, [name for name in files if name != file.name]
    return replace(
        frame_table(file.parent, rows, "manifest", notes, files, roles=manifest.roles), mapped=manifest.mapped
    )


def open_manifest(file: Path, given: Mapping[str, str | None] | None = None, labelled: bool = True) -> Manifest:
    """`label` is only set for a row that has none among its `labels`, but is known to be normal."""
    columns = Columns(given or {})
    sheet = find_sheet(file, columns.is_header, _WANTED)
    keys, notes = list(sheet.headers), list[str]()
    found = columns.find(keys)
    numbered = bare(found["path"]) == "imagenumber"  # SEE-AI's table counts boxes, and ends in a row of sums
    if numbered and 0 < (sums := ~sheet.rows[found["path"]].str.contains(r"[0-9]")).sum() < 4:
        notes.append(f"{file.name} has no image number in row {first_few(sheet.rows.index[sums])}: left out.")
        sheet = replace(sheet, rows=sheet.rows[~sums])
    rows = pd.DataFrame({name: sheet.rows[key].map(uncell) for name, key in found.items()})
    for name in [name for name in ("frame", "fold") if name in found]:
        try:
            rows[name] = _frame_numbers(file, rows[name]) if name == "frame" else _folds(file, rows[name])
        except InputError:
            if found[name] == name or name in columns.given:
                raise
            del rows[name], found[name]  # the header only looked like one of ours
    if (pathless := rows["path"] == "").any():
        raise InputError(f"{file}, row {pathless.idxmax()} has no path. Fill it in or delete the row.")
    if renamed := [f"{sheet.headers[key]!r} as {name}" for name, key in found.items() if key != name]:
        notes.append(f"{file.name}: read the column {first_few(renamed, 10)}.")
    others, listed = [key for key in keys if key not in found.values()], columns.label_list(keys)
    marked = [] if "label" in found else listed or label_cells.mark_columns(sheet.rows, others, numbered)
    if marked:
        rows = rows.join(label_cells.from_marks(file, sheet, marked, numbered or bool(listed), notes))
    elif "label" in found:
        rows = rows.join(label_cells.from_names(rows.pop("label"), notes))
    elif labelled:
        raise InputError(
            f"{file} has no header row with {_WANTED}. Its columns are {first_few(sheet.headers.values(), 20)}."
        )
    roles, categories = _roles(sheet, rows, others)
    if unused := [sheet.headers[key] for key in others if key not in marked + categories] + sheet.skipped:
        hint = " --data.columns can say what a column holds." if labelled else ""
        notes.append(f"Not used in {file.name}: {first_few(unused, 100)}.{hint}")
    return Manifest(file, rows, notes, roles, columns.used_by(keys))


def located(manifest: Manifest, locate: Locator) -> pd.DataFrame:
    rows = manifest.rows.copy()
    hints = [labels[0] if labels else "" for labels in rows.get("labels", [()] * len(rows))]
    for column in {"path", "mask"} & set(rows):
        typed = zip(rows[column].tolist(), hints, strict=True)
        rows[column] = pd.Series([locate(path, hint, column == "mask") for path, hint in typed], rows.index, object)
    return rows


def checked_rows(manifest: Manifest, rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each label of each frame. What is left out or doubtful is added to the manifest's notes."""
    file, notes = manifest.file, manifest.notes
    plain = rows.get("label", pd.Series("", rows.index))
    rows = rows.assign(label=[labels or (name,) for labels, name in zip(rows["labels"], plain, strict=True)])
    rows = rows.explode("label")
    if (unlabelled := rows["label"] == "").all():
        raise InputError(f"No row of {file} has a label. Fill in the label column.")
    if unlabelled.any():
        notes.append(f"{file.name} has no label in row {first_few(rows.index[unlabelled])}: left out.")
    numbers, rows = rows.index[~unlabelled], rows[~unlabelled].reset_index(drop=True)
    for column in [name for name in ("patient", "video") if name in rows]:
        spelling = common_spellings(rows[column], f"the {column} column", notes)
        rows[column] = [spelling.get(name, name) for name in rows[column].tolist()]
    repeated = rows[rows["path"].duplicated(keep=False)]
    for column in [name for name in ("patient", "video", "fold") if name in rows]:
        if (torn := repeated.groupby("path")[column].nunique() > 1).any():
            raise InputError(f"{file} gives {torn.idxmax()} more than one {column}. Keep one of its rows.")
    if ids := next((name for name in ("patient", "video") if name in rows), None):
        notes += _doubtful_ids(file, rows[ids].set_axis(numbers))
    return with_kvasir_ids(rows)


def _frame_numbers(file: Path, cells: pd.Series) -> pd.Series:
    return whole_numbers(file, cells).replace("", "-1").astype(int)


def _folds(file: Path, cells: pd.Series) -> pd.Series:
    roles = cells.str.lower().map(ROLE_NAMES)
    numbers = cells.where(roles.isna(), "").str.replace(r"(?i)^fold[-_ ]?(?=[0-9])", "", regex=True)
    return roles.astype(object).fillna(whole_numbers(file, numbers)).astype(str)


def _roles(sheet: Sheet, rows: pd.DataFrame, others: list[str]) -> tuple[dict[str, str], list[str]]:
    """The roles that HyperKvasir and Kvasir-Capsule give their classes in a column, and that column."""
    for key in {"classification", "finding_category"} & set(others) if "labels" in rows else ():
        roles = sheet.rows[key].str.lower().map(_CATEGORIES).dropna()
        if named := {name: role for row, role in roles.items() for name in rows["labels"][row][:1]}:
            return named, [key]
    return {}, []


def _doubtful_ids(file: Path, ids: pd.Series) -> list[str]:
    """One patient under two ids, or under none, ends up on both sides of a split."""
    notes, kinds = [], dict[str, list[str]]()
    blank = ids.str.fullmatch(r"(?i)|n/?a|nan|none|null|unknown|[-?\"]+")
    if blank.any():
        notes.append(
            f"Warning: {file.name} names no {ids.name} in {blank.sum():,} of {len(ids):,} rows "
            f"(row {first_few(ids.index[blank].unique())}). Fill them in, or one may be on both sides of the split."
        )
    for name in ids[~blank].unique():
        parts = re.findall(r"[^\W\d_]+|[0-9]+", folded(name).removesuffix(".0"))
        kinds.setdefault(" ".join(part.lstrip("0") for part in parts), []).append(name)
    if alike := [" and ".join(map(repr, names)) for names in kinds.values() if len(names) > 1]:
        notes.append(
            f"Warning: {first_few(alike)} count as different {ids.name}s. If they are one, give them one spelling."
        )
    return notes
