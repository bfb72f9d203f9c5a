"""Frames to predict on, which need no labels."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from wce_lightning.console import note
from wce_lightning.data.frames.images import find_files, find_images, is_image, is_video
from wce_lightning.data.sources import read_table
from wce_lightning.data.sources.manifest.columns import SPELLINGS
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.reader import located, open_manifest
from wce_lightning.data.sources.manifest.sheets import SUFFIXES
from wce_lightning.data.sources.masks import in_mask_folder, pair_masks
from wce_lightning.data.table import note_unused
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import readable
from wce_lightning.text import counted
from wce_lightning.vocabulary import is_untagged


def find_frames(source: str | Path, classes: list[str], with_videos: bool = False) -> pd.DataFrame:
    """Return the `path`, `file` and `label` of an image, of a manifest's rows or of a folder's images.

    A label that is not known is "". What is set aside is said on standard error. `with_videos` says that the caller
    reads the folder's videos, which are then not named.
    """
    source = Path(source).expanduser().absolute()
    if source.is_dir():
        return _in_folder(source, classes, with_videos)
    if not source.exists():
        raise InputError(f"{source} does not exist. Name an image, a folder of images or a manifest.")
    if is_image(source.name):
        return _frames(source.parent, [source.name])
    if source.suffix.lower() not in SUFFIXES:
        raise InputError(f"{source} is neither an image nor a manifest. For a video, use `wce scan`.")
    manifest = open_manifest(source, dict.fromkeys(SPELLINGS.keys() - {"path", "label"}), labelled=False)
    locate = Locator(source.parent)
    rows = located(manifest, locate)
    for line in manifest.notes + locate.notes:
        note(line)
    frames = _frames(source.parent, rows["path"].tolist())
    if "labels" in rows:
        plain = rows.get("label", [""] * len(rows))
        frames["label"] = [";".join(labels) or name for labels, name in zip(rows["labels"], plain, strict=True)]
    return frames


def unlabelled_images(folder: Path) -> list[str]:
    """Return the images below a folder that are no masks, as relative paths."""
    return [image for image in pair_masks(find_images(folder)) if not in_mask_folder(image)]


def set_aside(folder: Path, used: list[str]) -> list[str]:
    """Return sentences on the files of a folder that are neither tables nor among the `used`."""
    files = find_files(folder)
    known = set(used)
    notes = []
    masks = [readable(file) for file in files if is_image(file) and file not in known]
    if masks:
        notes.append(f"Taken for masks and left out: {counted(len(masks), 'image')}: {first_few(masks, 3)}.")
    others = [file for file in files if not is_image(file) and not file.lower().endswith(SUFFIXES)]
    note_unused(others, used, notes)
    return notes


def _frames(folder: Path, paths: list[str]) -> pd.DataFrame:
    files = pd.Series([(folder / path).as_posix() for path in paths], dtype=object)
    return pd.DataFrame({"path": [readable(path) for path in paths], "file": files, "label": ""})


def _in_folder(folder: Path, classes: list[str], with_videos: bool) -> pd.DataFrame:
    """Return a folder's images, with their labels if its manifest or class folders name some of the `classes`."""
    paths = unlabelled_images(folder)
    labels = {}
    if not paths:
        unread = " ".join(set_aside(folder, []))
        raise InputError(f"{folder} holds no images. Name a folder of JPEG, PNG, BMP or TIFF frames. {unread}".strip())
    with suppress(InputError):  # a folder with no labels is the usual case
        listed = read_table(folder).frames
        if listed["label"].isin(classes).any():  # else its subfolders are studies, not classes
            untagged = [name for name in listed["label"].unique() if is_untagged(name) and name not in classes]
            labels = listed[~listed["label"].isin(untagged)].set_index("file")["label"].to_dict()
            masks = set(listed["mask"])
            paths = [path for path in paths if (folder / path).as_posix() not in masks]
    videos = list(filter(is_video, find_files(folder))) if with_videos else []
    for line in set_aside(folder, paths + videos):
        note(line)
    frames = _frames(folder, paths)
    return frames.assign(label=[labels.get(file, "") for file in frames["file"]])
