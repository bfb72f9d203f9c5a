"""Class folders, with or without `train/`, `val/` and `test/` above them.

WCEBleedGen, KID and CAD-CAP are class folders too, each with its own way to name masks.
"""

import re
from pathlib import Path

import pandas as pd

from wce_lightning.data.images import find_images
from wce_lightning.data.sources.masks import in_mask_folder, pair_masks
from wce_lightning.data.table import ROLE_NAMES, FrameTable, frame_table
from wce_lightning.errors import InputError, some

KVASIR_NAME = r"(?:^|/)([0-9a-f]{16})_([0-9]+)\.\w+$"
_KNOWN_SETS = {
    "WCEBleedGen": {"bleeding", "non-bleeding"},
    "CAD-CAP": {"inflammatory", "vascularlesions"},
    "KID": {"inflammatory", "normal-small-bowel"},
}


def read(root: Path) -> FrameTable:
    images = find_images(root)
    masks = {image: mask for image, mask in pair_masks(images).items() if not in_mask_folder(image)}
    tops = {image.split("/")[0] for image in masks if "/" in image}
    roles = {top: ROLE_NAMES[top.lower()] for top in tops if top.lower() in ROLE_NAMES}
    if roles and len(roles) < len(tops):
        raise InputError(
            f"{root} mixes split folders ({some(sorted(roles))}) with others "
            f"({some(sorted(tops - set(roles)))}). Move the others into a split folder or out of the way."
        )
    depth = 1 if roles else 0
    records = [
        (image, parts[depth], roles.get(parts[0], ""), mask)
        for image, mask in masks.items()
        if len(parts := image.split("/")) > depth + 1
    ]
    if not records:
        found = f"its {len(images):,} images are in no class folder" if images else "it holds no images"
        raise InputError(
            f"No labelled frames in {root}: {found}. Put frames in one folder for each class, "
            "or give a manifest with the columns path and label."
        )
    rows = pd.DataFrame(records, columns=["path", "label", "fold", "mask"])
    _refuse_near_twins(root, sorted(set(rows["label"])))
    names = {label.lower() for label in rows["label"]}
    layout = next((name for name, marks in _KNOWN_SETS.items() if marks <= names), "class folders")
    return frame_table(root, with_kvasir_ids(rows), layout, images=images)


def with_kvasir_ids(rows: pd.DataFrame) -> pd.DataFrame:
    """Kvasir-Capsule's file names hold the video and frame number, in whichever set they turn up."""
    ids = rows["path"].str.extract(KVASIR_NAME)
    return rows.assign(video=ids[0].fillna(""), frame=ids[1].fillna("-1").astype(int))


def _refuse_near_twins(root: Path, labels: list[str]) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        if (twin := seen.setdefault(re.sub(r"\s+", "", label.casefold()), label)) != label:
            raise InputError(f"{root} has class folders {twin!r} and {label!r}. Give them one spelling.")
