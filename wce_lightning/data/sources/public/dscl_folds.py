"""The DSCL authors' `Fold-K/{train,val}/<class>/`, in which `val` is the test fold."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wce_lightning.data.frames.images import entries, find_files, is_image
from wce_lightning.data.table import FrameTable, frame_table
from wce_lightning.errors import InputError

_FRAME = re.compile(r"fold[-_ ]?([0-9]+)/(train|val)/(([^/]+)/.+)", re.IGNORECASE)


class _Row(NamedTuple):
    path: str
    label: str
    fold: str


def matches(root: Path) -> bool:
    """Return whether `root` holds a fold's folder with both `train/` and `val/`."""
    folds = [path for name, path in entries(root).items() if re.fullmatch(r"fold[-_ ]?[0-9]+", name)]
    return any({"train", "val"} <= set(entries(fold)) for fold in folds)


def read(root: Path) -> FrameTable:
    """Read each frame once. Every fold holds a copy of every frame, and the table keeps the copy that is tested."""
    files = [file for file in find_files(root) if not file.endswith(("/train.txt", "/val.txt"))]
    kept: dict[str, _Row] = {}
    strays = []
    for file in files:
        match = _FRAME.fullmatch(file)
        if not match or not is_image(file):
            strays.append(file)
            continue
        fold, part, name, label = match.groups()
        if part.lower() == "train":
            kept.setdefault(name, _Row(file, label, "train"))
        elif name in kept and kept[name].fold != "train":
            raise InputError(f"In {root}, two folds test {name}: {kept[name].path} and {file}. Remove one.")
        else:
            kept[name] = _Row(file, label, str(int(fold)))
    rows = pd.DataFrame(list(kept.values()), columns=list(_Row._fields))
    return frame_table(root, rows, "DSCL fold folders", images=strays)
