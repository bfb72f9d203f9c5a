"""A table of `path` and `label`, and optionally `patient`, `video`, `frame`, `fold`, `mask`, `section` and a box."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import entries, find_files, is_image
from wce_lightning.data.sources.empty_frames import normal_where_empty
from wce_lightning.data.sources.file_names import common_spellings, with_kvasir_ids
from wce_lightning.data.sources.ids import id_key
from wce_lightning.data.sources.manifest import box_cells, label_cells
from wce_lightning.data.sources.manifest.columns import Columns, bare
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.sheets import Sheet, find_sheet, whole_numbers
from wce_lightning.data.table import FrameTable, frame_table, part_named
from wce_lightning.errors import InputError, first_few
from wce_lightning.text import uncell

REQUIRED = ("path", "label")
_MOST_SOURCES = 50  # a column with more values names files or patients
_WANTED = "the columns path, label. Add one above the first frame, or name yours with --data.columns"
_CATEGORIES = {"anatomical-landmarks": "landmark", "quality-of-mucosal-views": "poor_view", "anatomy": "landmark"}


@dataclass(frozen=True)
class Manifest:
    """A manifest's rows under our column names, indexed by row number. Paths are still as typed."""

    file: Path
    rows: pd.DataFrame
    notes: list[str]
    roles: dict[str, str]  # of the classes to which a column gives one
    mapped: frozenset[str]  # the names in `data.columns` whose headers this file has


def read_manifest(file: Path, columns: Mapping[str, str | None] | None = None, whole: bool = False) -> FrameTable:
    """Read a manifest as a frame table. `columns` maps our column names to the file's headers.

    The notes name the files that the manifest does not list: with `whole`, all those below its folder, and otherwise
    those in the folders that it draws on.
    """
    return manifest_table(open_manifest(file, columns), whole)


def manifest_table(manifest: Manifest, whole: bool, layout: str = "manifest") -> FrameTable:
    """Find the frames of an open manifest, as `read_manifest` does."""
    file = manifest.file
    locate = Locator(file.parent)
    rows = located(manifest, locate)
    nearby = locate.files if whole else _files_beside(file.parent, rows["path"])
    files = [name for name in nearby if name != file.name]
    rows = checked_rows(manifest, rows)
    table = frame_table(file.parent, rows, layout, manifest.notes + locate.notes, files, roles=manifest.roles)
    return replace(table, mapped=manifest.mapped)


def open_manifest(file: Path, given: Mapping[str, str | None] | None = None, labelled: bool = True) -> Manifest:
    """Find a manifest's columns and read its labels, without looking for its frames.

    `given` maps our column names to the file's headers. A file without labels is refused if `labelled` is true.
    Each row's labels are in `labels`. The column `label` only marks the rows that have none and are known to be normal.
    """
    columns = Columns(given or {})
    return manifest_of(file, find_sheet(file, columns.is_header, _WANTED), columns, labelled)


def manifest_of(file: Path, sheet: Sheet, columns: Columns, labelled: bool = True) -> Manifest:
    """Do what `open_manifest` does, for a sheet that is already read and has a column of paths."""
    keys = list(sheet.headers)
    found = columns.find(keys)
    notes: list[str] = []
    is_see_ai = bare(found["path"]) == "imagenumber"  # that table counts boxes, and ends in a row of sums
    if is_see_ai:
        sheet = _without_sums(file, sheet, found["path"], notes)

    rows = _our_columns(file, sheet, found, columns)
    found = {name: key for name, key in found.items() if name in rows}
    renamed = [f"{sheet.headers[key]!r} as {name}" for name, key in found.items() if key != name]
    if renamed:
        notes.append(f"{file.name}: read the column {first_few(renamed, 10)}.")

    other_keys = [key for key in keys if key not in found.values()]
    mark_keys: list[str] = []
    if "label" in found:
        labels = label_cells.from_names(rows.pop("label"), notes)
        rows = rows.join(labels)
    else:
        listed = columns.label_list(keys)
        mark_keys = listed or label_cells.mark_columns(sheet.rows, other_keys, is_see_ai)
        if mark_keys:
            counts = is_see_ai or bool(listed)
            rows = rows.join(
                label_cells.from_marks(file, sheet, mark_keys, notes, counts=counts, blank_is_absent=is_see_ai)
            )
        elif labelled:
            raise InputError(
                f"{file} has no header row with {_WANTED}. Its columns are {first_few(sheet.headers.values(), 20)}."
            )

    box_columns = box_cells.find([key for key in other_keys if key not in mark_keys])
    if box_columns and labelled:
        rows["boxes"] = box_cells.read(file, sheet, box_columns, rows["labels"], notes)
        if "label" in found:
            has_no_box = (sheet.rows[box_columns.numbers] == "").all(axis=1)
            normal = normal_where_empty(rows["labels"], rows["boxes"], has_no_box, notes)
            rows["labels"] = [(name,) if name else own for name, own in zip(normal, rows["labels"], strict=True)]
        other_keys = [key for key in other_keys if key not in box_columns.numbers + box_columns.size]

    roles, role_keys = _roles(sheet, rows, other_keys)
    unused = [sheet.headers[key] for key in other_keys if key not in mark_keys + role_keys] + sheet.skipped
    if unused:
        hint = " --data.columns can say what a column holds." if labelled else ""
        notes.append(f"Not used in {file.name}: {first_few(unused, 100)}.{hint}")
    return Manifest(file, rows, notes, roles, columns.used_by(keys))


def located(manifest: Manifest, locate: Locator) -> pd.DataFrame:
    """Return the manifest's rows with the paths of frames and masks spelt as they are on the disk."""
    rows = manifest.rows.copy()
    label_lists = rows.get("labels", [()] * len(rows))
    first_labels = [labels[0] if labels else "" for labels in label_lists]
    for column in rows.columns.intersection(["path", "mask"]):
        is_mask = column == "mask"
        typed = zip(rows[column].tolist(), first_labels, strict=True)
        rows[column] = pd.Series([locate(path, label, is_mask) for path, label in typed], rows.index, object)
    return rows


def checked_rows(manifest: Manifest, rows: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each label of each frame, with one spelling for each patient and video.

    What is left out or doubtful is added to the manifest's notes.
    """
    rows = _row_for_each_label(manifest, rows)
    row_numbers = rows.index
    rows = rows.reset_index(drop=True)
    id_columns = [name for name in ("patient", "video") if name in rows]
    for column in id_columns:
        spelling = common_spellings(rows[column], f"the {column} column", manifest.notes)
        rows[column] = [spelling.get(name, name) for name in rows[column].tolist()]
    _refuse_contradictions(manifest.file, rows)
    if id_columns:
        ids = rows[id_columns[0]].set_axis(row_numbers)
        manifest.notes.extend(_doubtful_ids(manifest.file, ids))
    return with_kvasir_ids(rows)


def _files_beside(folder: Path, paths: pd.Series) -> list[str]:
    """Return the files that a manifest in `folder` could have missed: those of the top folders of its `paths`."""
    tops = {path.partition("/")[0] if "/" in path else "." for path in paths}
    files = []
    for top in sorted(tops - {"", ".", ".."}):
        if (folder / top).is_dir():
            files += [f"{top}/{name}" for name in find_files(folder / top)]
    if "." in tops:
        files += [path.name for path in entries(folder).values() if is_image(path.name)]
    return files


def _without_sums(file: Path, sheet: Sheet, path_key: str, notes: list[str]) -> Sheet:
    """Drop the rows that have no image number, if they are few enough to be sums."""
    sums = ~sheet.rows[path_key].str.contains(r"[0-9]")
    if not 0 < sums.sum() < 4:
        return sheet
    notes.append(f"{file.name} has no image number in row {first_few(sheet.rows.index[sums])}: left out.")
    return replace(sheet, rows=sheet.rows[~sums])


def _our_columns(file: Path, sheet: Sheet, found: dict[str, str], columns: Columns) -> pd.DataFrame:
    """Return the `found` columns under our names. A column that was guessed, and does not parse, is left out."""
    rows = pd.DataFrame({name: sheet.rows[key].map(uncell) for name, key in found.items()})
    for name, parse in (("frame", _frame_numbers), ("fold", _folds)):
        if name not in found:
            continue
        try:
            rows[name] = parse(file, rows[name])
        except InputError:
            if found[name] == name or name in columns.given:
                raise
            del rows[name]  # the header only looked like one of ours
    if "source" in rows and "source" not in columns.given and rows["source"].nunique() > _MOST_SOURCES:
        del rows["source"]
    pathless = rows["path"] == ""
    if pathless.any():
        raise InputError(f"{file}, row {pathless.idxmax()} has no path. Fill it in or delete the row.")
    return rows


def _row_for_each_label(manifest: Manifest, rows: pd.DataFrame) -> pd.DataFrame:
    """Repeat each row for each of its labels, and leave out the rows that have none."""
    fallbacks = rows.get("label", pd.Series("", rows.index))
    labels = [names or (fallback,) for names, fallback in zip(rows["labels"], fallbacks, strict=True)]
    rows = rows.assign(label=labels).explode("label")
    unlabelled = rows["label"] == ""
    if unlabelled.all():
        raise InputError(f"No row of {manifest.file} has a label. Fill in the label column.")
    if unlabelled.any():
        manifest.notes.append(
            f"{manifest.file.name} has no label in row {first_few(rows.index[unlabelled])}: left out."
        )
    return rows[~unlabelled]


def _refuse_contradictions(file: Path, rows: pd.DataFrame) -> None:
    repeated = rows[rows["path"].duplicated(keep=False)]
    for column in ("patient", "video", "fold"):
        if column not in rows:
            continue
        contradicted = repeated.groupby("path")[column].nunique() > 1
        if contradicted.any():
            raise InputError(f"{file} gives {contradicted.idxmax()} more than one {column}. Keep one of its rows.")


def _frame_numbers(file: Path, cells: pd.Series) -> pd.Series:
    return whole_numbers(file, cells).replace("", "-1").astype(int)


def _folds(file: Path, cells: pd.Series) -> pd.Series:
    """Return each cell as a role such as "train", or as a fold's number: `Fold 02` becomes "2"."""
    roles = cells.map({cell: part_named(cell) or None for cell in cells.unique()})
    numbers = cells.where(roles.isna(), "").str.replace(r"(?i)^fold[-_ ]?(?=[0-9])", "", regex=True)
    return roles.astype(object).fillna(whole_numbers(file, numbers)).astype(str)


def _roles(sheet: Sheet, rows: pd.DataFrame, other_keys: list[str]) -> tuple[dict[str, str], list[str]]:
    """Return the roles that HyperKvasir and Kvasir-Capsule give their classes in a column, and that column's key."""
    if "labels" not in rows:
        return {}, []
    for key in other_keys:
        if key not in ("classification", "finding_category"):
            continue
        role_by_row = sheet.rows[key].str.lower().map(_CATEGORIES).dropna()
        labels_by_row = rows["labels"].loc[role_by_row.index]
        roles = {labels[0]: role for labels, role in zip(labels_by_row, role_by_row, strict=True) if labels}
        if roles:
            return roles, [key]
    return {}, []


def _doubtful_ids(file: Path, ids: pd.Series) -> list[str]:
    """Return notes on ids that are blank, and on those that are nearly the same."""
    notes = []
    blank = ids.str.fullmatch(r"(?i)|n/?a|nan|none|null|unknown|[-?\"]+")
    if blank.any():
        notes.append(
            f"Warning: {file.name} names no {ids.name} in {blank.sum():,} of {len(ids):,} rows "
            f"(row {first_few(ids.index[blank].unique())}). Fill them in, or one may be on both sides of the split."
        )
    variants: dict[str, list[str]] = {}
    for name in ids[~blank].unique():
        variants.setdefault(id_key(name), []).append(name)
    alike = [" and ".join(map(repr, names)) for names in variants.values() if len(names) > 1]
    if alike:
        notes.append(f"{first_few(alike)} may be one {ids.name}, so they stay on one side of a split.")
    return notes
