"""What it means that a set of boxes lists a frame and draws nothing on it."""

import pandas as pd

from wce_lightning.text import counted
from wce_lightning.vocabulary import means_no_lesion, role_by_name


def normal_where_empty(labels: pd.Series, boxes: pd.Series, seen: pd.Series | bool, notes: list[str]) -> pd.Series:
    """Return the name of the normal class for each frame that was `seen` and has no labels, and "" for all others.

    Where nobody drew a box, or normal frames have a tag of their own, an empty frame is only unlabelled.
    """
    has_boxes = boxes.map(bool).astype(bool)
    tags = {name for names in labels[~has_boxes].unique() for name in names}
    drawn = {name for names in labels[has_boxes].unique() for name in names}
    is_empty = (labels.map(len) == 0) & seen
    found = pd.Series("", labels.index, object)
    if not is_empty.any() or not drawn or any(map(_is_normal, tags)):
        return found
    name = min(filter(_is_normal, drawn), default="normal")
    notes.append(f"Listed with no box, and so read as {name}: {counted(int(is_empty.sum()), 'frame')}.")
    return found.mask(is_empty, name)


def _is_normal(name: str) -> bool:
    return means_no_lesion(name, role_by_name(name))
