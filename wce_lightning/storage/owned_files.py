"""A command replaces only what it wrote itself, and only once the new results are complete."""

import os
import shutil
import signal
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wce_lightning.errors import InputError, WCEError, first_few
from wce_lightning.storage.files import digest, locked, read_json, write_json
from wce_lightning.storage.migrations.ownership import unlisted_files
from wce_lightning.text import slug


def claim_file(path: Path, *, overwrite: bool, ours: Callable[[Path], bool]) -> None:
    """Refuse to write `path` unless it is free, or `ours` knows it as an earlier result of the same command."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file name.")
    if path.exists() and path.stat().st_size and not ours(path):
        raise InputError(f"{path} is not an earlier result of this command, so it is kept. Choose another --out.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another --out, or add --overwrite.")


@dataclass(frozen=True)
class OwnedFiles:
    """The files that one command keeps in a folder, which may also hold other people's.

    A hidden list there has a digest of each file that the command wrote. A file that is not on it, or that
    was edited since, is never replaced or removed.
    """

    folder: Path
    owner: str  # tells this command's list from another's in the same folder

    @classmethod
    def of_file(cls, file: Path, command: str) -> Self:
        """Return the list of a command whose `--out` is one file."""
        if file.is_dir():
            raise InputError(f"{file} is a folder. Give --out a file name.")
        return cls(file.parent, f"{command}-{slug(file.name)}")

    def is_listed(self) -> bool:
        """Tell whether the command has left its list here. A copy of the folder may lack it."""
        return self._hidden("json").exists()

    def is_unedited(self, name: str) -> bool:
        """Tell whether the command wrote this file, and it is still as it was written."""
        return name in self._own(only=name)

    def check(self, *names: str, overwrite: bool) -> None:
        """Refuse, before the work starts, if one of these files is in the way."""
        if self._hidden("ready").exists():
            with locked(self.folder, self._hidden("lock").name):
                self._move_in()
        self._refuse_others(names, self._own())
        present = [self.folder / name for name in names if (self.folder / name).exists()]
        if present and not overwrite:
            raise InputError(f"{present[0]} already exists. Choose another --out, or add --overwrite.")

    @contextmanager
    def replacing(self, keep: Collection[str] = ()) -> Iterator[Path]:
        """Yield an empty folder whose files then take the place of all earlier ones, except those in `keep`.

        Until the block ends well, the earlier results stay as they are.
        """
        with locked(self.folder, self._hidden("lock").name):
            self._move_in()
            stage = self._hidden("partial")
            shutil.rmtree(stage, ignore_errors=True)  # a killed command's
            try:
                files = stage / "files"
                files.mkdir(parents=True)
                yield files
                own, new = self._own(), _digests(files)
                self._refuse_others(new, own)
                kept = {name: value for name, value in own.items() if name in keep}
                write_json(stage / "stale.json", sorted(set(own) - set(new) - set(kept)))
                write_json(stage / "list.json", kept | new)
                with _signals_held():
                    stage.rename(self._hidden("ready"))
                    self._move_in()
            except OSError as error:
                raise WCEError(
                    f"Could not write to {self.folder}: {error.strerror or error}. Earlier results are intact. "
                    "Free some space or choose a writable folder."
                ) from error
            finally:
                shutil.rmtree(stage, ignore_errors=True)

    def _hidden(self, suffix: str) -> Path:
        return self.folder / f".wce-{self.owner}.{suffix}"

    def _own(self, only: str | None = None) -> dict[str, str]:
        """Return the digests of the command's files, or of `only` one, that are still as it wrote them."""
        if self.is_listed():
            listed = read_json(self._hidden("json"))
        else:
            listed = dict.fromkeys(unlisted_files(self.folder, self.owner))
        files = {name: self._file(name) for name in listed if only in (None, name)}
        digests = {name: digest(file) for name, file in files.items() if file}
        return {name: value for name, value in digests.items() if listed[name] in (None, value)}

    def _file(self, name: str) -> Path | None:
        """A folder may come from a stranger, so its list reaches nothing outside it."""
        file = self.folder / name
        return file if file.is_file() and file.resolve().is_relative_to(self.folder.resolve()) else None

    def _refuse_others(self, names: Iterable[str], own: Collection[str]) -> None:
        others = [name for name in names if os.path.lexists(self.folder / name) and name not in own]
        folders = {str(parent) for name in names for parent in Path(name).parents}
        others += [name for name in folders if (self.folder / name).is_file()]
        if others:
            raise InputError(
                f"{first_few(self.folder / name for name in others)} would be replaced, "
                "but this command did not write it, or it was edited since. Move it away, or choose another --out."
            )

    def _move_in(self) -> None:
        """Only renames are left, and a command that was killed among them is finished by the next."""
        ready = self._hidden("ready")
        if not ready.exists():
            return
        if (ready / "list.json").exists():
            for file in _files(ready / "files"):
                target = self.folder / file.relative_to(ready / "files")
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
            for stale in filter(None, map(self._file, read_json(ready / "stale.json"))):
                stale.unlink()
            (ready / "list.json").replace(self._hidden("json"))
        shutil.rmtree(ready)


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())


def _digests(folder: Path) -> dict[str, str]:
    return {file.relative_to(folder).as_posix(): digest(file) for file in _files(folder)}


@contextmanager
def _signals_held() -> Iterator[None]:
    """Ctrl-C and SIGTERM take effect when the block ends."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    arrived: list[int] = []
    before = {number: signal.signal(number, lambda caught, _: arrived.append(caught)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])
