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
    """Return a name's stem and its image extension, or "" for none, in the spelling by which names are compared."""
    key = composed(name).casefold()
    dot = key.rfind(".")
    if key[dot:] in EXTENSIONS:
        return key[:dot], key[dot:]
    return key, ""


def _stem(file: str) -> str:
    return _split(file.rpartition("/")[2])[0]


def _last_number(file: str) -> str:
    """Return the digits that end a file's stem, without leading zeros."""
    return re.split(r"\D", _stem(file))[-1].lstrip("0")


def _ending_in(suffix: str, files: list[str]) -> list[str]:
    return [file for file in files if file.lower().endswith(suffix)]


def _grouped_by(key: Callable[[str], str], names: Iterable[str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for name in names:
        index[key(name)].append(name)
    return dict(index)


class _Listing:
    """The names in one folder, read once."""

    def __init__(self, folder: Path) -> None:
        try:
            self.names = set(os.listdir(folder))
        except (OSError, ValueError):  # its frames are then reported as missing
            self.names = set()

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        """The names that share each stem."""
        return _grouped_by(_stem, self.names)

    def find(self, typed: str) -> tuple[str | None, list[str]]:
        """Return the one entry that `typed` spells, or None, and the entries that share its stem.

        An exact match needs no search, so it comes with no such entries.
        """
        if typed in self.names or typed == "..":
            return typed, []
        stem, suffix = _split(typed)
        alike = self.by_stem.get(stem, [])
        fitting = _ending_in(suffix, alike)
        found = fitting[0] if len(fitting) == 1 else None
        return found, alike


class Locator:
    """Turns typed paths into POSIX paths as the disk spells them, relative to `folder` when inside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._prefix = self.folder.as_posix().rstrip("/") + "/"
        self._folders: dict[str, tuple[str, _Listing] | None] = {}
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def __call__(self, typed: str, label: str = "", mask: bool = False) -> str:
        """Return the path of the file that `typed` means. A path that leads nowhere is returned as it is.

        A bare name is searched for in every subfolder. If several files have it, `mask` says whether the one in a
        mask folder is meant, and `label` chooses between class folders.
        """
        if not typed:
            return ""
        path = posixpath.normpath(typed.replace("\\", "/")).removeprefix(self._prefix)
        folder, slash, name = path.rpartition("/")
        place = self._place(folder + slash)
        if place:
            spelt_folder, listing = place
            found, others = listing.find(name)
            if found:
                return spelt_folder + found
            if others:
                self._count("name no file, though one has the name with another extension or case", path, min(others))
                return path
        return path if slash else self._search(name, label, mask)

    @property
    def notes(self) -> list[str]:
        """One sentence for each kind of path that was guessed at or not found so far, with an example."""
        return [f"{count:,} paths {what}, such as {self._examples[what]}." for what, count in self._counts.items()]

    @cached_property
    def files(self) -> list[str]:
        """Every visible file below the folder, as a relative path."""
        return find_files(self.folder)

    def _count(self, what: str, typed: str, found: str) -> None:
        self._counts[what] += 1
        if what not in self._examples:
            self._examples[what] = f"{typed} ({readable(found)})"

    def _place(self, typed: str) -> tuple[str, _Listing] | None:
        """Return a folder as the disk spells it, and its content. Both spellings end in a slash, or are empty."""
        if typed not in self._folders:
            self._folders[typed] = None  # ends the search if it comes back to this spelling
            self._folders[typed] = self._find_folder(typed)
        return self._folders[typed]

    def _find_folder(self, typed: str) -> tuple[str, _Listing] | None:
        if (self.folder / typed).is_dir():
            return typed, _Listing(self.folder / typed)
        if not typed:
            return None
        above, slash, name = typed[:-1].rpartition("/")
        parent = self._place(above + slash)
        if parent:
            spelt_parent, listing = parent
            found, _ = listing.find(name)
            if found:
                return self._place(f"{spelt_parent}{found}/")
        if not slash and not is_absolute(typed) and folded(name) == folded(self.folder.name):
            return self._place("")  # the paths start with the table's own folder
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return _grouped_by(_stem, filter(is_image, self.files))

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        numbered = (file for file in self.files if is_image(file) and _stem(file)[-1:].isdecimal())
        return _grouped_by(_last_number, numbered)

    def _search(self, name: str, label: str, mask: bool) -> str:
        """Return the one file below the folder that has this bare name or number, or else the name as it is."""
        stem, suffix = _split(name)
        found = _ending_in(suffix, self._by_name.get(stem, []))
        if not found and name.isdecimal():
            found = self._by_number.get(name.lstrip("0"), [])
        if len(found) > 1:
            found = [file for file in found if in_mask_folder(file) == mask]
        if len(found) > 1:
            in_class_folder = [file for file in found if folded(label) in folded(file).split("/")[:-1]]
            found = in_class_folder or found
        if len(found) > 1 and not re.search(KVASIR_NAME, name):  # Kvasir-Capsule copies a frame into each class
            self._count("fit files in several folders, and need the folder too", name, " or ".join(found[:2]))
            return name
        if not found:
            return name
        self._count("name no folder, and were found by their name", name, found[0])
        return found[0]
