"""Recognising frames and splits again after the data has moved."""

import hashlib
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.console import progress
from wce_lightning.data.frames.cache import map_files
from wce_lightning.data.frames.images import entries
from wce_lightning.errors import InputError, first_few

BY_NAME = "frames_known_by"  # among the fingerprints of data that was too large to read
STILLS = "stills-of-"  # and a video's digest: the cache's folder for that video's frames
_STILL = re.compile(rf"{STILLS}[0-9a-f]{{16}}/[^/]+$")


def with_identity(frames: pd.DataFrame, by_content: bool = True) -> pd.DataFrame:
    """Add `digest`, a hash of the file's bytes, and `key`, which also covers its path and label.

    Reading all of Galar would take hours, so without `by_content` a frame's folder, name and size stand for its bytes.
    """
    if not by_content:
        return _by_name_and_size(frames)
    files = frames["file"].tolist()
    require_files(files)
    digests = list(map_files(_file_digest, files, "Reading frames"))
    rows = zip(frames["path"], frames["label"], digests, strict=True)
    keys = [frame_key(*row) for row in rows]
    return frames.assign(digest=np.array(digests, np.int64), key=np.array(keys, np.int64))


def frame_key(path: str, label: str, digest: int, by_content: bool = True) -> int:
    """Return the `key` that `with_identity` gives one frame."""
    if by_content:
        return _hash_of_parts(str(path), str(label), str(digest))
    return digest ^ _hash_of_parts(path, label)


def frame_id(digest: int) -> str:
    """Spell a digest for a table. It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"f{int(digest) % 2**64:016x}"


def require_files(files: list[str]) -> None:
    """Refuse a table that lists a missing file."""
    missing = [file for file in files if not os.path.isfile(file)]
    if missing:
        first = Path(missing[0])
        alike = [file.name for file in entries(first.parent).values() if file.stem.lower() == first.stem.lower()]
        raise InputError(
            f"{len(missing):,} of {len(files):,} listed frames are missing: {first_few(missing, 3)}. "
            + (f"There is {first_few(alike)} instead: correct the paths. " if alike else "")
            + "Restore the files or remove their rows."
        )


def fingerprint(*key_sets: np.ndarray | pd.Series) -> str:
    """Return a short name for some sets of frames, whatever the order within each."""
    content = b"|".join(np.sort(np.asarray(keys, "<i8")).tobytes() for keys in key_sets)
    return hashlib.sha256(content).hexdigest()[:16]


def _by_name_and_size(frames: pd.DataFrame) -> pd.DataFrame:
    files = frames["file"].tolist()
    digests = np.zeros(len(files), np.int64)
    for row, file in enumerate(progress(files, "Finding frames", len(files))):
        try:
            digests[row] = _hash_of_parts(*file.rsplit("/", 2)[1:], str(os.stat(file).st_size))
        except OSError:
            require_files(files)  # names all that are missing
            raise
    rows = np.fromiter(map(_hash_of_parts, frames["path"].tolist(), frames["label"].tolist()), np.int64, len(files))
    return frames.assign(digest=digests, key=digests ^ rows)


def _hash_of_parts(*parts: str) -> int:
    return _hash("\0".join(parts).encode(errors="surrogateescape"))


def _file_digest(file: str) -> int:
    """A video's still is known by its video and its place, since another decoder may give it other bytes."""
    still = _STILL.search(file)
    if still:
        return _hash_of_parts(still[0])
    try:
        return _hash(Path(file).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little", signed=True)
