"""Recognising frames and splits again after the data has moved."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.frames.cache import map_files
from wce_lightning.data.frames.images import entries
from wce_lightning.errors import InputError, first_few


def with_identity(frames: pd.DataFrame) -> pd.DataFrame:
    """Add `digest`, a hash of the file's bytes, and `key`, which also covers its path and label."""
    files = frames["file"].tolist()
    require_files(files)
    digests = list(map_files(_file_digest, files, "Reading frames"))
    rows = zip(frames["path"], frames["label"], digests, strict=True)
    keys = [_hash("\0".join(map(str, row)).encode(errors="surrogateescape")) for row in rows]
    return frames.assign(digest=np.array(digests, np.int64), key=np.array(keys, np.int64))


def require_files(files: list[str]) -> None:
    if missing := [file for file in files if not os.path.isfile(file)]:
        first = Path(missing[0])
        alike = [file.name for file in entries(first.parent).values() if file.stem.lower() == first.stem.lower()]
        raise InputError(
            f"{len(missing):,} of {len(files):,} listed frames are missing: {first_few(missing, 3)}. "
            + (f"There is {first_few(alike)} instead: correct the paths. " if alike else "")
            + "Restore the files or remove their rows."
        )


def fingerprint(*key_sets: np.ndarray | pd.Series) -> str:
    """A short name for some sets of frames, whatever the order within each."""
    content = b"|".join(np.sort(np.asarray(keys, "<i8")).tobytes() for keys in key_sets)
    return hashlib.sha256(content).hexdigest()[:16]


def _file_digest(file: str) -> int:
    try:
        return _hash(Path(file).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little", signed=True)
