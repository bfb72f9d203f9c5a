"""Writing results whole or not at all."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from wce_lightning.errors import InputError, WCEError

PARTIAL = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden file beside `path`, which replaces it once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise WCEError(
            f"Could not write {path}: {error.strerror or error}. Any earlier version is intact. "
            "Free some space or choose a writable folder."
        ) from error


@contextmanager
def locked(folder: Path, name: str = ".lock", wait: bool = False) -> Iterator[None]:
    """Hold the lock `name` in `folder`, or refuse if another process does. A killed process frees its lock."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / name).acquire(blocking=wait)
    except Timeout as error:
        raise InputError(f"Another process is writing {folder}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Choose another --out.") from error
    with lock:
        yield


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the only process that writes `folder`, and remove the partial files that a killed one left."""
    with locked(folder):
        for leftover in folder.glob(f".*.[0-9]*{PARTIAL}"):
            leftover.unlink()
        yield


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Write a file whole or not at all."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text whole or not at all."""
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    """Write plain values as JSON. NaN is refused, since other programs cannot read it."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table, without its index, whole or not at all."""
    with atomic(path) as partial:
        table.to_csv(partial, index=False)


def read_json(path: Path) -> Any:
    """Return the content of a JSON file."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Restore it or write it again.") from error


def digest(path: Path) -> str:
    """Return a short hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
