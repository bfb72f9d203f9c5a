"""Recognising the export of an annotation tool.

Each format is a module with a `NAME`, the `SUFFIX` of its files of labels, a `SIGNATURE` in their content, and `read`.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from wce_lightning.data.frames.images import entries, find_files, is_image
from wce_lightning.data.sources.annotations import coco, cvat, pascal_voc, roboflow_csv, unread, yolo
from wce_lightning.data.sources.annotations.export import Export
from wce_lightning.data.sources.annotations.frame_index import KIND_FOLDER, part_of
from wce_lightning.data.sources.ids import patient_named
from wce_lightning.data.table import FrameTable, note_unused
from wce_lightning.errors import InputError, first_few
from wce_lightning.vocabulary import role_by_name

SUFFIXES = (".json", ".xml", ".yaml", ".yml")  # of the files by which an export can be named
_READERS: dict[str, ModuleType] = {reader.NAME: reader for reader in (yolo, coco, pascal_voc, cvat, roboflow_csv)}


@dataclass(frozen=True)
class Found:
    """A folder with files of labels."""

    export: Export
    by_format: dict[str, list[str]]

    @property
    def readable(self) -> list[str]:
        """The names of the formats in it that are read."""
        return [name for name in self.by_format if name in _READERS]

    def read(self) -> FrameTable:
        """Return the frame table, or refuse a folder that has several formats or only one that is not read."""
        root = self.export.root
        if not self.readable:
            name, files = next(iter(self.by_format.items()))
            raise unread.refusal(root / files[0], name)
        if len(self.readable) > 1:
            readings = (f"{name} ({self.by_format[name][0]})" for name in self.readable)
            raise InputError(
                f"{root} can be read in more than one way; it holds {first_few(readings)}. "
                "Name the one export's JSON, XML or data.yaml instead, or move the others away."
            )
        name = self.readable[0]
        return self.export.table(_READERS[name].read(self.export, self.by_format[name]), name)


def find(root: Path) -> Found | None:
    """Return the export that a folder holds, perhaps inside other folders. Class folders hold none."""
    if has_normal_folder(root):
        return None
    files = find_files(root)
    relevant = [file for file in files if is_image(file) or file.lower().endswith((*unread.SUFFIXES, *SUFFIXES))]
    inner = posixpath.commonpath([posixpath.dirname(file) for file in relevant]) if relevant else ""
    prefix = f"{inner}/" if inner else ""
    if inner and has_normal_folder(root / inner):
        return None
    export = Export(root / inner, [file.removeprefix(prefix) for file in files if file.startswith(prefix)])
    note_unused([file for file in files if not file.startswith(prefix)], [], export.notes)
    by_format = _by_format(export.root, list(filter(_lies_as_in_an_export, export.files)))
    return Found(export, by_format) if by_format else None


def read_file(file: Path) -> FrameTable:
    """Read the export that one file stands for: a COCO JSON, CVAT's XML or YOLO's `data.yaml`."""
    root = file.parent.parent if file.parent.name.lower() == "annotations" else file.parent
    export = Export(root, find_files(root))
    if file.suffix.lower() in (".yaml", ".yml"):
        by_format = _by_format(root, [name for name in export.files if name.lower().endswith(yolo.SUFFIX)])
    else:
        by_format = _by_format(root, [file.relative_to(root).as_posix()])
    if not by_format:
        raise InputError(f"{file} is neither a manifest nor a known export. Give a folder, or a CSV or xlsx file.")
    return Found(export, by_format).read()


def refuse_unread(table: Path) -> None:
    """Refuse a table that only looks like a manifest."""
    name = unread.name_of(table.name, _content(table))
    if name:
        raise unread.refusal(table, name)


def has_normal_folder(root: Path) -> bool:
    """Return whether a class folder of normal frames lies in `root`, its `images/`, or a part such as `train/`."""
    parts = [path for name, path in entries(root).items() if name == "images" or part_of(name)]
    names = (path for folder in (root, *parts) for name, path in entries(folder).items() if not is_image(name))
    return any(role_by_name(path.name) == "normal" and path.is_dir() for path in names)


def _lies_as_in_an_export(file: str) -> bool:
    """Labels that lie in a class folder, as in `ulcer/1.xml`, do not overrule the folder."""
    folders = [name for name in file.split("/")[:-1] if not part_of(name) and not patient_named(name)]
    if not folders or folders[0].lower().startswith(("annotation", "label")):
        return True
    return all(map(KIND_FOLDER.fullmatch, folders))


def _by_format(root: Path, files: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for file in files:
        if not file.lower().endswith(unread.SUFFIXES):
            continue
        content = _content(root / file)
        fitting = (reader for reader in _READERS.values() if file.lower().endswith(reader.SUFFIX))
        name = next((reader.NAME for reader in fitting if reader.SIGNATURE.search(content)), None)
        if name != coco.NAME:  # which may hold any tool's extras, while other XML looks much like the two that are read
            name = unread.name_of(file, content) or name
        if name:
            found.setdefault(name, []).append(file)
    return found


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error
