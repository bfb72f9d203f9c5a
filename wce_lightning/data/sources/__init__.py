"""Recognising a data set from its layout."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wce_lightning.classes import require_few_classes
from wce_lightning.data.frames.images import entries, find_files, is_clutter, is_image, is_video
from wce_lightning.data.sources import annotations, folders, video_table
from wce_lightning.data.sources.annotations import label_studio
from wce_lightning.data.sources.cleaning import cleaned
from wce_lightning.data.sources.combining import join, relabel
from wce_lightning.data.sources.ids import with_ids_from_paths
from wce_lightning.data.sources.manifest.columns import Columns
from wce_lightning.data.sources.manifest.reader import REQUIRED, open_manifest, read_manifest
from wce_lightning.data.sources.manifest.sheets import SUFFIXES, column_key, header_of
from wce_lightning.data.sources.public import capsule_vision, crohnipi, dscl_folds, galar, kvasir_capsule, roboflow
from wce_lightning.data.table import FrameTable, note_unused, part_named
from wce_lightning.errors import InputError, first_few
from wce_lightning.vocabulary import role_by_name

_PUBLIC_SETS = {
    "CrohnIPI": crohnipi,
    "Kvasir-Capsule": kvasir_capsule,
    "Capsule Vision 2024": capsule_vision,
    "Galar": galar,
    "DSCL fold folders": dscl_folds,
    "Roboflow": roboflow,
}


class _Fit(NamedTuple):
    """How well a table suits as a manifest. The earlier fields weigh more."""

    chosen_columns: int  # how many of `data.columns` it has
    has_our_headers: bool
    has_label_column: bool


def read_frames(
    root: str | Path | Sequence[str | Path],
    label_map: Mapping[str, str | None] | None = None,
    columns: Mapping[str, str | None] | None = None,
) -> FrameTable:
    """Return the frame table of a folder or manifest, with one class a frame.

    `label_map` renames classes, or drops those it maps to None. The key `*` stands for every class that it does
    not name.
    """
    table = cleaned(read_table(root, columns), named=label_map or ())
    if label_map:
        table = relabel(table, label_map)
    if table.frames.empty:
        raise InputError(f"No labelled frames are left in {root}. Check the data and the label map.")
    require_few_classes(table.frames["label"].nunique())
    return table


def read_table(
    root: str | Path | Sequence[str | Path], columns: Mapping[str, str | None] | None = None, exports: bool = True
) -> FrameTable:
    """Read a folder, manifest or export, or several joined, with its rows as they were filed. No image is opened.

    `columns` maps our column names to a manifest's headers. Without `exports`, the files of annotation tools and the
    tables of videos are not recognised, as they were not for a model of format 1 or 2.
    """
    given = [root] if isinstance(root, str | Path) else root
    roots = [Path(os.path.abspath(os.path.expanduser(one))) for one in given]
    if not roots:
        raise InputError("The list of data folders is empty. Name at least one.")
    wanted = Columns(columns or {})
    tables = [(_read_file if one.is_file() else _read_folder)(one, wanted, exports) for one in roots]
    mapped = {name for table in tables for name in table.mapped}
    unused = [repr(header) for name, header in wanted.given.items() if header and name not in mapped]
    if unused:
        raise InputError(
            f"data.columns names {first_few(unused)}, but no manifest that was read in {first_few(roots)} has such a "
            "column. Correct the spelling, or name the manifest itself."
        )
    turned_off = [name for name, header in wanted.given.items() if not header]
    tables = [with_ids_from_paths(table, turned_off) for table in tables]
    return tables[0] if len(tables) == 1 else join(roots, tables)


def manifests_in(folder: Path, columns: Columns = Columns()) -> list[Path]:  # noqa: B008 (frozen)
    """Return the tables that could be a folder's manifest: those that fit best, and never our own results."""
    content = list(entries(folder).values())
    normal_folders = {
        column_key(path.name) for path in content if role_by_name(path.name) == "normal" and path.is_dir()
    }
    fits = {}
    for file in _tables(content):
        keys = header_of(file, columns.is_header)
        if not keys or _is_our_result(file, keys):
            continue
        has_label_column = "label" in columns.find(keys)
        # Beside class folders, columns of 0 and 1 are the labels only if they have the folders' names.
        if has_label_column or (normal_folders <= set(keys) and _has_marks(file, columns)):
            fits[file] = _Fit(len(columns.used_by(keys)), set(REQUIRED) <= set(keys), has_label_column)
    best = [file for file, fit in fits.items() if fit == max(fits.values())]
    if normal_folders and len(best) > 1:
        fit = fits[best[0]]
        if not fit.chosen_columns and not fit.has_our_headers:
            return []  # the class folders are a surer reading than any of these
    return best


def has_label_files(folder: Path) -> bool:
    """Return whether files in a folder give its frames' labels, and not the names of its subfolders."""
    export = annotations.find(folder)
    return bool(manifests_in(folder) or _other_tables(folder, Columns()) or (export and export.readable))


def _other_tables(folder: Path, columns: Columns) -> list[Path]:
    """Return Label Studio's tables, or else those of the folder's videos. Class folders are a surer reading."""
    if annotations.has_normal_folder(folder):
        return []
    tables = _tables(list(entries(folder).values()))
    of_videos = [file for file in tables if video_table.matches(file, columns)]
    has_videos = of_videos and any(map(is_video, find_files(folder)))
    return list(filter(label_studio.matches, tables)) or (of_videos if has_videos else [])


def _is_our_result(file: Path, keys: list[str]) -> bool:
    is_predictions = "predicted" in keys and any(key.startswith("p_") for key in keys)
    is_split = file.name == "split.csv" and {"group", "role"} <= set(keys)
    return is_predictions or is_split


def _has_marks(file: Path, columns: Columns) -> bool:
    try:
        return "labels" in open_manifest(file, columns.given, labelled=False).rows
    except InputError:
        return True  # it lists files, so what is wrong with it has to be said


def _tables(content: list[Path]) -> list[Path]:
    return [f for f in content if f.name.lower().endswith(SUFFIXES) and not is_clutter(f.name) and f.is_file()]


def _read_file(file: Path, columns: Columns, exports: bool) -> FrameTable:
    """Read one table of labels, whatever other tables lie beside it."""
    folder = file.parent
    name = file.name.lower()
    if file.suffix.lower() in annotations.SUFFIXES:
        return annotations.read_file(file)
    if file.suffix.lower() not in SUFFIXES:
        raise InputError(f"{file} is not a manifest. Give a folder, or a CSV or xlsx file.")
    if name == crohnipi.LABEL_FILE:
        return crohnipi.read(folder, columns.given)
    if name == "metadata.csv" and kvasir_capsule.matches(folder) and not columns.given:
        return kvasir_capsule.read(folder)
    if file in capsule_vision.sheets(folder).values() and not columns.given:
        return capsule_vision.read(folder, only=file)
    return _read_sheet(file, columns, exports, whole=False)


def _read_sheet(file: Path, columns: Columns, exports: bool, whole: bool) -> FrameTable:
    """Read Label Studio's table, a table of videos' frames, or a plain manifest."""
    if exports:
        annotations.refuse_unread(file)
        if label_studio.matches(file):
            return label_studio.read(file, columns, whole)
        if video_table.matches(file, columns):
            return video_table.read(file, columns)
    return read_manifest(file, columns.given, whole)


def _read_folder(root: Path, columns: Columns, exports: bool, unwrap: bool = True) -> FrameTable:
    """Read a public set, a manifest, an export or class folders. With `unwrap`, they may lie in one extra folder."""
    if not root.is_dir():
        raise InputError(f"{root} does not exist. Point --data.root at a folder of frames or a manifest.")
    content = list(entries(root).values())
    subfolders = [path for path in content if not is_image(path.name) and path.is_dir()]
    sets = _public_sets(root)
    # A public set's own tables have headers like a manifest's, though not the very same.
    manifests = [file for file in manifests_in(root, columns) if not sets or header_of(file, set(REQUIRED).issubset)]
    if exports and not sets and not manifests:
        manifests = _other_tables(root, columns)
    readings = [*sets, *(f"the manifest {file.name}" for file in manifests)]
    holds_a_set = not readings and any(_is_small(sub) and _public_sets(sub) for sub in subfolders)
    if holds_a_set:
        readings = [f"{first_few(_public_sets(sub)) or 'the folder'} {sub.name}/" for sub in subfolders]
    if len(readings) > 1:
        raise InputError(
            f"{root} can be read in more than one way; it holds {first_few(readings)}. "
            "Name the manifest or the one set's folder instead."
        )

    if "CrohnIPI" in sets:
        return crohnipi.read(root, columns.given)
    if sets:
        public: FrameTable = _PUBLIC_SETS[sets[0]].read(root)
        return public
    if manifests:
        return _read_sheet(manifests[0], columns, exports, whole=True)
    is_wrapped = holds_a_set or (unwrap and len(subfolders) == 1 and _is_wrapper(subfolders[0]))
    labels_are_inside = holds_a_set or (is_wrapped and manifests_in(subfolders[0], columns))
    export = annotations.find(root) if exports and not labels_are_inside else None
    if export:
        return export.read()
    if is_wrapped:
        table = _read_folder(subfolders[0], columns, exports, unwrap=False)
        notes = list(table.notes)
        note_unused([path.name for path in content if path not in subfolders and not is_clutter(path.name)], [], notes)
        return replace(table, notes=tuple(notes))
    if len(subfolders) < 2:  # the labels can only be in a table, so say what is wrong with it
        for file in _tables(content):
            if not header_of(file, {"predicted", "path"}.issubset):
                return _read_sheet(file, columns, exports, whole=True)
    return folders.read(root)


def _public_sets(folder: Path) -> list[str]:
    return [name for name, reader in _PUBLIC_SETS.items() if reader.matches(folder)]


def _is_small(folder: Path) -> bool:
    """Return whether a folder may be a set. One of a thousand entries is a class, and slow to ask about."""
    return len(os.listdir(folder)) < 1000


def _is_wrapper(folder: Path) -> bool:
    """Return whether this is the one extra folder that unpacking an archive often makes."""
    content = entries(folder)
    holds_frames = "images" in content or any(map(is_image, content))
    return len(content) > 1 and not holds_frames and not part_named(folder.name)
