"""The DSCL authors' `Fold-K/{train,val}/<class>/`, in which `val` is the test fold."""

import re
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import entries, find_files, is_image
from wce_lightning.data.table import FrameTable, frame_table
from wce_lightning.errors import InputError

_FRAME = re.compile(r"fold[-_ ]?([0-9]+)/(train|val)/(([^/]+)/.+)", re.IGNORECASE)


def matches(root: Path) -> bool:
    folds = [path for name, path in entries(root).items() if re.fullmatch(r"fold[-_ ]?[0-9]+", name)]
    return any({"train", "val"} <= set(entries(fold)) for fold in folds)


def read(root: Path) -> FrameTable:
    """Every fold holds a copy of every frame. The table keeps the copy that is tested."""
    images = [file for file in find_files(root) if not file.endswith(("/train.txt", "/val.txt"))]
    kept: dict[str, tuple[str, str, str]] = {}
    for image in images:
        if is_image(image) and (match := _FRAME.fullmatch(image)):
            fold, part, name, label = match.groups()
            if part.lower() == "train":
                kept.setdefault(name, (image, label, "train"))
            elif name in kept and kept[name][2] != "train":
                raise InputError(f"In {root}, two folds test {name}: {kept[name][0]} and {image}. Remove one.")
            else:
                kept[name] = (image, label, str(int(fold)))
    rows = pd.DataFrame(list(kept.values()), columns=["path", "label", "fold"])
    strays = [image for image in images if not (is_image(image) and _FRAME.fullmatch(image))]
    return frame_table(root, rows, "DSCL fold folders", images=strays)
