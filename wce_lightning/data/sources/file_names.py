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
    """For each name that is also spelt another way, the commonest spelling."""
    counts = pd.Series(names, dtype=object).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    kinds: dict[str, list[str]] = {}
    for name in map(str, counts.index):
        kinds.setdefault(folded(name), []).append(name)
    spelling = {name: composed(kind[0]) for kind in kinds.values() if len(kind) > 1 for name in kind}
    if merged := [f"{name!r} as {kept!r}" for name, kept in spelling.items() if composed(name) != kept]:
        notes.append(f"In {what}, read {first_few(merged)}.")
    return spelling


def originals(paths: pd.Series) -> pd.Series:
    """Paths without the hash that Roboflow gives each turned or cropped copy of a frame."""
    plain = [_ROBOFLOW.sub(r"\1", path) if ".rf." in path else path for path in paths.tolist()]
    return pd.Series(plain, paths.index, dtype=object)


def copied_from(paths: pd.Series) -> np.ndarray:
    """For each of Roboflow's copies the name of its original, and "" for other frames."""
    names = (_ROBOFLOW.sub("", path).rpartition("/")[2] if ".rf." in path else "" for path in paths.tolist())
    return np.fromiter(names, object, len(paths))


def with_kvasir_ids(rows: pd.DataFrame) -> pd.DataFrame:
    """Kvasir-Capsule's file names hold the video and frame number, in whichever set they turn up."""
    ids = originals(rows["path"]).str.extract(KVASIR_NAME)
    rows = rows.assign(video=rows.get("video", ""), frame=rows.get("frame", -1))
    named = ids[0].notna() & (rows["video"] == "")
    rows.loc[named, "video"] = ids[0][named].astype(str)
    rows.loc[named, "frame"] = ids[1][named].astype(int)
    return rows
