"""Keeping local paths and patients' names out of files that are passed on.

A checkpoint holds a pseudonym in place of each. A pseudonym is a hash, so it can be recognised but not read. The paths
behind them stay on this machine: in the run's config.yaml, and in the user's cache folder.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_cache_path

from wce_lightning.names import folded
from wce_lightning.storage.run_folder import CONFIG

PATH_SETTINGS = ("root", "keep_split", "unlabelled", "weights", "encoder", "teacher", "calibration")
_PSEUDONYM = re.compile(r"private-[0-9a-f]{16}")


def private_folder(*parts: str) -> Path:
    """Return a folder within the cache, which is `WCE_CACHE` or else the user's own. Only its owner can read it."""
    chosen = os.environ.get("WCE_CACHE")
    cache = Path(chosen or user_cache_path("wce-lightning"))
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = cache.joinpath(*parts)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if parts or not chosen:  # a folder that the user chose may hold other things, and keeps its permissions
        folder.chmod(0o700)
    return folder


def pseudonym(name: str) -> str:
    """Return what stands for a name. A pseudonym stands for itself."""
    if is_pseudonym(name):
        return name
    return "private-" + hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:16]


def recording_pseudonym(name: str) -> str:
    """Return the pseudonym of an id, the same for `P-07` and `p7` and whichever joined set it came from.

    Checkpoints store these, so the spelling that is hashed must never change.
    """
    words = re.findall(r"[^\W\d_]+|\d+", folded(name.rpartition("/")[2]))
    return pseudonym(" ".join(word.lstrip("0") or "0" for word in words) or name)


def is_pseudonym(value: object) -> bool:
    """Tell whether a value is what `pseudonym` returns."""
    return isinstance(value, str) and _PSEUDONYM.fullmatch(value) is not None


def remembered(path: str | Path) -> str:
    """Return the pseudonym of a local path, and remember that path on this machine for `with_paths`."""
    absolute = os.path.abspath(path)
    with suppress(OSError):  # then the user is asked for the path when it is needed
        (private_folder("paths") / pseudonym(absolute)).write_bytes(os.fsencode(absolute))
    return pseudonym(absolute)


def without_paths(settings: Any) -> Any:
    """Return nested settings with a pseudonym for each local path, and remember those paths on this machine."""

    def hidden(name: str, text: str) -> str:
        path = os.path.expanduser(text)
        if not (os.path.isabs(path) or (name in PATH_SETTINGS and os.path.exists(path))):
            return text
        return remembered(path)

    return _map_texts(settings, hidden)


def with_paths(settings: Any, checkpoint: Path | None = None) -> Any:
    """Undo `without_paths`, as far as this machine or the config.yaml beside the checkpoint knows the paths."""
    beside = {pseudonym(text): text for text in _texts_beside(checkpoint)} if checkpoint else {}

    def known(_: str, text: str) -> str:
        if text in beside or not is_pseudonym(text):
            return beside.get(text, text)
        with suppress(OSError):
            return os.fsdecode((private_folder("paths") / text).read_bytes())
        return text

    return _map_texts(settings, known)


def _texts_beside(checkpoint: Path) -> Iterator[str]:
    with suppress(OSError, yaml.YAMLError):
        for event in yaml.parse(checkpoint.with_name(CONFIG).read_bytes(), yaml.SafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                yield event.value


def _map_texts(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """`change` gets each text, after the name of the setting that it belongs to."""
    if isinstance(value, dict):
        return {key: _map_texts(inner, change, str(key)) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_texts(inner, change, name) for inner in value)
    return change(name, value) if isinstance(value, str) else value
