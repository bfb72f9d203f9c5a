"""Frames decoded once, into a memory-mapped file."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock

from wce_lightning.console import progress
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError, first_few
from wce_lightning.storage.files import PARTIAL, atomic
from wce_lightning.storage.private import private_folder

T = TypeVar("T")
DEFAULT_GB = 20.0
_VERSION = 3  # raise it when decoding or preprocessing gives other pixels
_CHUNK = 256


def cache_folder() -> Path:
    """Return the folder for decoded frames, or refuse with the remedy if it cannot be made."""
    try:
        return private_folder()
    except OSError as error:
        raise InputError(
            f"Cannot use {error.filename} as the frame cache: {error.strerror}. Set WCE_CACHE to another folder."
        ) from error


def map_files(work: Callable[[str], T], files: Sequence[str], description: str) -> Iterator[T]:
    """Apply `work` to each file in order, on several threads, holding few results at a time."""
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        starts = range(0, len(files), _CHUNK)
        for start in progress(starts, description, len(starts)):
            yield from pool.map(work, files[start : start + _CHUNK])


class FrameCache:
    """The preprocessed frames of `files`, by position.

    The cache file is named after the settings and every frame's path, size and change time, so
    an edited frame is never served stale. The cache folder stays within `max_gb`, of which this
    file takes at most `share`; frames that do not fit are decoded at each use.
    """

    def __init__(
        self, files: Sequence[str], preprocessing: Preprocessing, max_gb: float = DEFAULT_GB, share: float = 1
    ) -> None:
        self.files = files
        self.preprocessing = preprocessing
        self._frame_bytes = 3 * preprocessing.size**2
        self.stored = min(len(files), int(share * max_gb * 1e9) // self._frame_bytes)
        self._budget = int(max_gb * 1e9)
        if self.stored:
            _ = self._map  # a file that is mapped now stays readable even if another run deletes it

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Pixels:
        if index < self.stored:
            return np.array(self._map[index])
        return self.preprocessing.load(self.files[index])

    def __getstate__(self) -> dict[str, Any]:
        """Leave the memory map out, so that a spawned loader worker maps the file again and gets no copy of it."""
        return {key: value for key, value in vars(self).items() if key != "_map"}

    @cached_property
    def _map(self) -> Pixels:
        folder = cache_folder()
        path = folder / f"{self._key()}.frames"
        try:
            lock = FileLock(folder / "lock").acquire()
        except OSError as error:
            raise InputError(
                f"Cannot use {folder} as the frame cache: {error.strerror}. Set WCE_CACHE to another folder."
            ) from error
        with lock:
            for stored in folder.glob("*.frames"):
                with suppress(OSError):  # another user's, in a folder that they share
                    stored.chmod(0o600)
            if not path.exists() or path.stat().st_size != self.stored * self._frame_bytes:
                _make_room(folder, self._budget - self.stored * self._frame_bytes)
                self._write(path)
            now = time.time_ns()
            os.utime(path, ns=(now, now))  # marks it as the most recently used
            size = self.preprocessing.size
            return np.memmap(path, np.uint8, "r", shape=(self.stored, size, size, 3))

    def _key(self) -> str:
        key = hashlib.sha256(repr((_VERSION, self.preprocessing)).encode())
        for file in self.files[: self.stored]:
            state = os.stat(file)
            key.update(repr((file, state.st_size, state.st_mtime_ns, state.st_ctime_ns)).encode())
        return key.hexdigest()[:32]

    def _write(self, path: Path) -> None:
        def load(file: str) -> Pixels | InputError:
            try:
                return self.preprocessing.load(file)
            except InputError as error:
                return error

        failures: list[tuple[str, InputError]] = []
        files = self.files[: self.stored]
        with atomic(path) as partial, partial.open("wb") as out:
            partial.chmod(0o600)  # it holds patients' pictures
            for file, frame in zip(files, map_files(load, files, "Decoding frames"), strict=True):
                if isinstance(frame, InputError):
                    failures.append((file, frame))
                else:
                    out.write(frame.tobytes())
            if failures:
                raise InputError(_describe_failures(failures))


def _describe_failures(failures: list[tuple[str, InputError]]) -> str:
    """Return the first file's error in full, followed by the names of the other files."""
    _, first_error = failures[0]
    others = [file for file, _ in failures[1:]]
    if not others:
        return str(first_error)
    return f"{first_error} Also unreadable: {first_few(others)}."


def _make_room(folder: Path, allowed_bytes: int) -> None:
    """Delete what killed writers left, and then the least recently used files. The caller must hold the lock."""
    for leftover in folder.glob(f".*.frames.*{PARTIAL}"):
        leftover.unlink()
    newest_first = sorted(folder.glob("*.frames"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    for path in newest_first:
        allowed_bytes -= path.stat().st_size
        if allowed_bytes < 0:
            with suppress(PermissionError):  # Windows keeps a file that another run has mapped
                path.unlink()
