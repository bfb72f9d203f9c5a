"""Finding the files that a table names, listing each folder once however its paths are spelt."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from wce_lightning.data.frames.images import EXTENSIONS, find_files, is_image
from wce_lightning.data.sources.file_names import KVASIR_NAME
from wce_lightning.data.sources.masks import in_mask_folder
from wce_lightning.data.table import is_absolute
from wce_lightning.names import composed, folded, readable


def _split(name: str) -> tuple[str, str]:
    """A name's stem and its extension, if that is an image's, in the one spelling by which names are compared."""
    key = composed(name).casefold()
    dot = key.rfind(".")
    return (key[:dot], key[dot:]) if key[dot:] in EXTENSIONS else (key, "")


def _ending_in(suffix: str, files: list[str]) -> list[str]:
    return [file for file in files if file.lower().endswith(suffix)]


def _by(key: Callable[[str], str], names: Iterable[str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for name in names:
        index[key(name)].append(name)
    return dict(index)


class _Listing:
    def __init__(self, folder: Path) -> None:
        try:
            self.names = set(os.listdir(folder))
        except (OSError, ValueError):  # its frames are then reported as missing
            self.names = set()

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        return _by(lambda name: _split(name)[0], self.names)

    def find(self, typed: str) -> tuple[str | None, list[str]]:
        """The one entry that differs from `typed` only in its spelling, and the entries that have its stem."""
        if typed in self.names or typed == "..":
            return typed, []
        stem, suffix = _split(typed)
        alike = self.by_stem.get(stem, [])
        fitting = _ending_in(suffix, alike)
        return fitting[0] if len(fitting) == 1 else None, alike


class Locator:
    """Turns typed paths into POSIX paths as the disk spells them, relative to `folder` when inside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._prefix = self.folder.as_posix().rstrip("/") + "/"
        self._folders: dict[str, tuple[str, _Listing] | None] = {}
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def __call__(self, typed: str, label: str = "", mask: bool = False) -> str:
        """A path that leads nowhere is returned as it is. `label` tells apart files of one name in class folders."""
        if not typed:
            return ""
        path = posixpath.normpath(typed.replace("\\", "/")).removeprefix(self._prefix)
        folder, slash, name = path.rpartition("/")
        if place := self._place(folder + slash):
            found, others = place[1].find(name)
            if found:
                return place[0] + found
            if others:
                self._count("name no file, though one has the name with another extension or case", path, min(others))
                return path
        return path if slash else self._search(name, label, mask)

    @property
    def notes(self) -> list[str]:
        return [f"{count:,} paths {what}, such as {self._examples[what]}." for what, count in self._counts.items()]

    @cached_property
    def files(self) -> list[str]:
        """All that lie below the folder."""
        return find_files(self.folder)

    def _count(self, what: str, typed: str, found: str) -> None:
        self._counts[what] += 1
        if what not in self._examples:
            self._examples[what] = f"{typed} ({readable(found)})"

    def _place(self, typed: str) -> tuple[str, _Listing] | None:
        """A folder as the disk spells it, and its content. Both spellings end in a slash, or are empty."""
        if typed not in self._folders:
            self._folders[typed] = None
            if (self.folder / typed).is_dir():
                self._folders[typed] = typed, _Listing(self.folder / typed)
            elif typed:
                above, slash, name = typed[:-1].rpartition("/")
                if (parent := self._place(above + slash)) and (found := parent[1].find(name)[0]):
                    spelt = f"{parent[0]}{found}/"
                    self._folders[typed] = self._place(spelt)
                elif not slash and not is_absolute(typed) and folded(name) == folded(self.folder.name):
                    self._folders[typed] = self._place("")  # the paths start with the table's own folder
        return self._folders[typed]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return _by(lambda file: _split(file.rpartition("/")[2])[0], filter(is_image, self.files))

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        numbered = (file for file in self.files if is_image(file) and _split(file)[0][-1:].isdecimal())
        return _by(lambda file: re.split(r"\D", _split(file)[0])[-1].lstrip("0"), numbered)

    def _search(self, name: str, label: str, mask: bool) -> str:
        """The one file below the folder that has this bare name, or this number."""
        stem, suffix = _split(name)
        found = _ending_in(suffix, self._by_name.get(stem, []))
        if not found and name.isdecimal():
            found = self._by_number.get(name.lstrip("0"), [])
        if len(found) > 1:
            found = [file for file in found if in_mask_folder(file) == mask]
        if len(found) > 1:
            found = [file for file in found if folded(label) in folded(file).split("/")[:-1]] or found
        if len(found) > 1 and not re.search(KVASIR_NAME, name):  # Kvasir-Capsule copies a frame into each class
            self._count("fit files in several folders, and need the folder too", name, " or ".join(found[:2]))
            return name
        if found:
            self._count("name no folder, and were found by their name", name, found[0])
        return found[0] if found else name
