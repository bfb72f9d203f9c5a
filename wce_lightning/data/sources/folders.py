"""Class folders, with or without `train/`, `val/` and `test/` above them.

WCEBleedGen, KID and CAD-CAP are class folders too, each with its own way to name masks.
"""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import find_files, is_image
from wce_lightning.data.sources.file_names import with_kvasir_ids
from wce_lightning.data.sources.ids import patient_named
from wce_lightning.data.sources.masks import in_mask_folder, pair_masks
from wce_lightning.data.table import FrameTable, frame_table, note_unused, part_named
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import composed, readable
from wce_lightning.vocabulary import is_untagged, role_by_name

_RESULTS = ("/run.json", "/findings.json")  # mark a run or a scan, whose pictures are no class
_KNOWN_SETS = {
    "WCEBleedGen": {"bleeding", "non-bleeding"},
    "CAD-CAP": {"inflammatory", "vascularlesions"},
    "KID": {"inflammatory", "normal-small-bowel"},
}


def read(root: Path) -> FrameTable:
    """Read the frames below `root`, each with the name of its class folder as its label, and with its mask if any."""
    files = find_files(root)
    result_folders = tuple(file.rpartition("/")[0] + "/" for file in files if file.endswith(_RESULTS))
    images = [file for file in files if is_image(file) and not file.startswith(result_folders)]
    mask_of = {frame: mask for frame, mask in pair_masks(images).items() if not in_mask_folder(frame)}
    notes: list[str] = []
    splits = _split_folders(root, mask_of)
    folder_of = _class_folders(root, mask_of, bool(splits), notes)
    if not folder_of:
        found = f"its {len(images):,} images are in no class folder" if images else "it holds no images"
        note_unused(files, images, notes)
        raise InputError(
            f"No labelled frames in {root}: {found}. Put frames in one folder for each class, "
            f"or give a manifest with the columns path and label. {' '.join(notes)}".strip()
        )

    labels = _class_names(root, sorted(set(folder_of.values())))
    records = [
        (frame, labels[folder], splits.get(frame.split("/")[0], ""), mask_of[frame])
        for frame, folder in folder_of.items()
    ]
    rows = pd.DataFrame(records, columns=["path", "label", "fold", "mask"], dtype=object)
    layout = _known_set(labels.values())
    if layout is None:
        layout = "class folders"
        _note_masks_among_frames(mask_of.values(), notes)
    return frame_table(root, with_kvasir_ids(rows), layout, notes, files)


def _split_folders(root: Path, frames: Iterable[str]) -> dict[str, str]:
    """Return the role of each top folder, or nothing if the top folders are not named like `train` and `test`."""
    tops = {frame.split("/")[0] for frame in frames if "/" in frame}
    roles = {top: part_named(top) for top in tops if part_named(top)}
    if roles and not all(top in roles or is_untagged(top) for top in tops):
        raise InputError(
            f"{root} mixes split folders ({first_few(sorted(roles))}) with others "
            f"({first_few(sorted(tops - set(roles)))}). Move the others into a split folder or out of the way."
        )
    return roles


def _class_folders(root: Path, frames: Iterable[str], has_splits: bool, notes: list[str]) -> dict[str, str]:
    """Return the name of each frame's class folder. A frame that lies in none is left out."""
    first = 1 if has_splits else 0
    folders_of = {}
    for frame in frames:
        folders = frame.split("/")[:-1]
        if folders and not is_untagged(folders[0]):
            folders = folders[first:]
        if folders:
            folders_of[frame] = folders
    # An `images/` that holds every frame is the companion of `masks/`, and no class.
    if folders_of and all(folders[0].lower() == "images" for folders in folders_of.values()):
        below_images = {frame: folders[1] for frame, folders in folders_of.items() if len(folders) > 1}
        return below_images or dict.fromkeys(folders_of, _only_class(root, notes))
    depth = 1 if _classes_lie_deeper({tuple(folders[:2]) for folders in folders_of.values()}) else 0
    return {frame: folders[depth] for frame, folders in folders_of.items()}


def _classes_lie_deeper(places: set[tuple[str, ...]]) -> bool:
    """Return whether the top folders are patients or sources, each with class folders of its own."""
    tops = {place[0] for place in places}
    if any(len(place) < 2 for place in places) or any(role_by_name(top) == "normal" for top in tops):
        return False
    with_normal_class = {top for top, inner in places if role_by_name(inner) == "normal"}
    has_classes = len({inner for _, inner in places}) > 1
    return has_classes and (len(with_normal_class) > 1 or all(map(patient_named, tops)))


def _only_class(root: Path, notes: list[str]) -> str:
    """Return the class of a set that has no class folders: the set's own name, or polyp for Kvasir-SEG."""
    label = "polyp" if re.fullmatch(r"kvasir.?(?:capsule)?.?seg", root.name.lower()) else readable(root.name)
    notes.append(f"The frames are in no class folder, so all take the class {label}. data.label_map can rename it.")
    return label


def _class_names(root: Path, folders: list[str]) -> dict[str, str]:
    """Return each folder's class. Folders that differ only in the spelling of an accent are one class."""
    spellings: dict[str, list[str]] = {}
    for folder in folders:
        key = re.sub(r"\s+", "", composed(folder).casefold())
        alike = spellings.setdefault(key, [])
        if alike and composed(alike[0]) != composed(folder):
            raise InputError(f"{root} has class folders {alike[0]!r} and {folder!r}. Give them one spelling.")
        alike.append(folder)
    names = {}
    for alike in spellings.values():
        for folder in alike:
            names[folder] = composed(folder) if len(alike) > 1 else readable(folder)
    return names


def _known_set(labels: Iterable[str]) -> str | None:
    """Return the name of the public set that these classes point to, if any."""
    names = {label.lower() for label in labels}
    for set_name, telling_classes in _KNOWN_SETS.items():
        if telling_classes <= names:
            return set_name
    return None


def _note_masks_among_frames(masks: Iterable[str], notes: list[str]) -> None:
    beside = [readable(mask) for mask in masks if mask and not in_mask_folder(mask)]
    if beside:
        notes.append(
            f"{len(beside):,} images are named like the mask of a frame, and read as such: {first_few(beside, 3)}."
        )
