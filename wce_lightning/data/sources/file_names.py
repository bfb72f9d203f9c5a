"""Names that people, file systems and export tools spell in more than one way."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from wce_lightning.errors import first_few
from wce_lightning.names import composed, folded

KVASIR_NAME = r"(?:^|/)([0-9a-f]{16})_([0-9]+)\.\w+$"
_ROBOFLOW = re.compile(r"(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[^/]*(\.\w+)$", re.IGNORECASE)


def common_spellings(names: Iterable[str], what: str, notes: list[str]) -> dict[str, str]:
    """Map each name that is also spelt another way to its commonest spelling.

    The changes are added to `notes`, where `what` says which column the names came from.
    """
    counts = pd.Series(names, dtype=object).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    variants: dict[str, list[str]] = {}  # the commonest first
    for name in map(str, counts.index):
        variants.setdefault(folded(name), []).append(name)
    spelling: dict[str, str] = {}
    for alike in variants.values():
        if len(alike) > 1:
            spelling.update(dict.fromkeys(alike, composed(alike[0])))
    merged = [f"{name!r} as {kept!r}" for name, kept in spelling.items() if composed(name) != kept]
    if merged:
        notes.append(f"In {what}, read {first_few(merged)}.")
    return spelling


def originals(paths: pd.Series) -> pd.Series:
    """Return the paths without the hash that Roboflow gives each turned or cropped copy of a frame."""
    plain = [_ROBOFLOW.sub(r"\1", path) if ".rf." in path else path for path in paths.tolist()]
    return pd.Series(plain, paths.index, dtype=object)


def copied_from(paths: pd.Series) -> np.ndarray:
    """Return the name of the original for each of Roboflow's copies, and "" for every other frame."""
    names = (_ROBOFLOW.sub("", path).rpartition("/")[2] if ".rf." in path else "" for path in paths.tolist())
    return np.fromiter(names, object, len(paths))


def with_kvasir_ids(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill in `video` and `frame` for the rows that have no video, but a file name from Kvasir-Capsule.

    Those names hold the video and the frame number, and they turn up in other sets too.
    """
    ids = originals(rows["path"]).str.extract(KVASIR_NAME)
    rows = rows.assign(video=rows.get("video", ""), frame=rows.get("frame", -1))
    named = ids[0].notna() & (rows["video"] == "")
    rows.loc[named, "video"] = ids[0][named].astype(str)
    rows.loc[named, "frame"] = ids[1][named].astype(int)
    return rows
