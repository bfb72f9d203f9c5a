"""Class folders, with or without `train/`, `val/` and `test/` above them.

WCEBleedGen, KID and CAD-CAP are class folders too, each with its own way to name masks.
"""

import re
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import find_files, is_image
from wce_lightning.data.sources.file_names import with_kvasir_ids
from wce_lightning.data.sources.masks import in_mask_folder, pair_masks
from wce_lightning.data.table import ROLE_NAMES, FrameTable, frame_table, note_unused
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import composed, readable

_RESULTS = ("/run.json", "/findings.json")  # mark a run or a scan, whose pictures are no class
_KNOWN_SETS = {
    "WCEBleedGen": {"bleeding", "non-bleeding"},
    "CAD-CAP": {"inflammatory", "vascularlesions"},
    "KID": {"inflammatory", "normal-small-bowel"},
}


def read(root: Path) -> FrameTable:
    files = find_files(root)
    results = tuple(file.rpartition("/")[0] + "/" for file in files if file.endswith(_RESULTS))
    images, notes = [file for file in files if is_image(file) and not file.startswith(results)], list[str]()
    masks = {image: mask for image, mask in pair_masks(images).items() if not in_mask_folder(image)}
    tops = {image.split("/")[0] for image in masks if "/" in image}
    roles = {top: ROLE_NAMES[top.lower()] for top in tops if top.lower() in ROLE_NAMES}
    if roles and len(roles) < len(tops):
        raise InputError(
            f"{root} mixes split folders ({first_few(sorted(roles))}) with others "
            f"({first_few(sorted(tops - set(roles)))}). Move the others into a split folder or out of the way."
        )
    below = {image: parts for image in masks if (parts := image.split("/")[1 if roles else 0 : -1])}
    if below and all(parts[0].lower() == "images" for parts in below.values()):  # beside `masks/`, and no class
        below = {image: parts[1:] for image, parts in below.items() if parts[1:]} or _one_class(root, below, notes)
    if not below:
        found = f"its {len(images):,} images are in no class folder" if images else "it holds no images"
        note_unused(files, images, notes)
        raise InputError(
            f"No labelled frames in {root}: {found}. Put frames in one folder for each class, "
            f"or give a manifest with the columns path and label. {' '.join(notes)}".strip()
        )
    labels = _spellings(root, sorted({parts[0] for parts in below.values()}))
    records = [
        (image, labels[parts[0]], roles.get(image.split("/")[0], ""), masks[image]) for image, parts in below.items()
    ]
    rows = pd.DataFrame(records, columns=["path", "label", "fold", "mask"], dtype=object)
    names = {label.lower() for label in labels.values()}
    layout = next((name for name, marks in _KNOWN_SETS.items() if marks <= names), "class folders")
    if layout == "class folders" and (beside := [readable(m) for m in masks.values() if m and not in_mask_folder(m)]):
        notes.append(
            f"{len(beside):,} images are named like the mask of a frame, and read as such: {first_few(beside, 3)}."
        )
    return frame_table(root, with_kvasir_ids(rows), layout, notes, files)


def _one_class(root: Path, images: dict[str, list[str]], notes: list[str]) -> dict[str, list[str]]:
    label = "polyp" if re.fullmatch(r"kvasir.?(?:capsule)?.?seg", root.name.lower()) else readable(root.name)
    notes.append(f"The frames are in no class folder, so all take the class {label}. data.label_map can rename it.")
    return {image: [label] for image in images}


def _spellings(root: Path, folders: list[str]) -> dict[str, str]:
    """Each folder's class. Folders that differ only in the spelling of an accent are one."""
    kinds: dict[str, list[str]] = {}
    for folder in folders:
        kind = kinds.setdefault(re.sub(r"\s+", "", composed(folder).casefold()), [])
        if kind and composed(kind[0]) != composed(folder):
            raise InputError(f"{root} has class folders {kind[0]!r} and {folder!r}. Give them one spelling.")
        kind.append(folder)
    return {folder: composed(folder) if kind[1:] else readable(folder) for kind in kinds.values() for folder in kind}
