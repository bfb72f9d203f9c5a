"""Where people marked a frame's lesions, with a mask or with boxes, in the frame as a model sees it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wce_lightning.data.boxes import box_mask
from wce_lightning.data.frames.images import read_image
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.vocabulary import match_name, role_by_name


def marked_frames(frames: pd.DataFrame, roles: Mapping[str, str]) -> pd.DataFrame:
    """Return the frames that have a mask, or a box around a lesion. Boxes of anything else are dropped.

    `roles` are those of the classes after any label map, while a box keeps the name that it was drawn with.
    """

    def is_lesion(name: str) -> bool:
        known = match_name(name, roles)
        return (role_by_name(name) if known is None else roles[known]) == "lesion"

    names = {box.label for boxes in frames["boxes"] for box in boxes}
    lesions = set(filter(is_lesion, names))
    shows_lesion = {text: any(map(is_lesion, text.split(";"))) for text in frames["label"].unique()}
    kept = [
        tuple(box for box in boxes if box.label in lesions and shows_lesion[label])
        for boxes, label in zip(frames["boxes"], frames["label"], strict=True)
    ]
    frames = frames.assign(boxes=pd.Series(kept, frames.index, object))
    return frames[(frames["mask"] != "") | frames["boxes"].map(bool)]


def lesion_mask(frame: pd.Series, preprocessing: Preprocessing) -> np.ndarray:
    """Return the share of lesion in each preprocessed pixel of one of those frames. A mask counts before boxes."""
    if frame["mask"]:
        return preprocessing.load_mask(frame["mask"], frame["file"])
    pixels = read_image(frame["file"])
    return preprocessing.mask_like(box_mask(frame["boxes"], *pixels.shape[:2]), pixels)
