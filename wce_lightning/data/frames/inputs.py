"""Frames to predict on, which need no labels."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from wce_lightning.console import note
from wce_lightning.data.frames.images import find_files, find_images, is_image
from wce_lightning.data.sources import read_frames
from wce_lightning.data.sources.manifest.columns import SPELLINGS
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.reader import located, open_manifest
from wce_lightning.data.sources.manifest.sheets import SUFFIXES
from wce_lightning.data.sources.masks import in_mask_folder, pair_masks
from wce_lightning.data.table import note_unused
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import readable
from wce_lightning.text import counted


def find_frames(source: str | Path, classes: list[str]) -> pd.DataFrame:
    """`path`, `file` and `label` ("" if unknown) of an image, of a manifest's rows or of a folder's images.

    What is set aside is said on standard error.
    """
    source = Path(source).expanduser().absolute()
    if source.is_dir():
        return _in_folder(source, classes)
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
    return _without_masks(find_images(folder))


def set_aside(folder: Path, used: list[str]) -> list[str]:
    """Sentences on the files of a folder that are not among the `used` images. Tables are no frames to begin with."""
    files, notes, known = find_files(folder), list[str](), set(used)
    if masks := [readable(file) for file in files if is_image(file) and file not in known]:
        notes.append(f"Taken for masks and left out: {counted(len(masks), 'image')}: {first_few(masks, 3)}.")
    note_unused([file for file in files if not is_image(file) and not file.lower().endswith(SUFFIXES)], [], notes)
    return notes


def _without_masks(images: list[str]) -> list[str]:
    return [image for image in pair_masks(images) if not in_mask_folder(image)]


def _frames(folder: Path, paths: list[str]) -> pd.DataFrame:
    files = pd.Series([(folder / path).as_posix() for path in paths], dtype=object)
    return pd.DataFrame({"path": [readable(path) for path in paths], "file": files, "label": ""})


def _in_folder(folder: Path, classes: list[str]) -> pd.DataFrame:
    paths, labels = unlabelled_images(folder), {}
    if not paths:
        unread = " ".join(set_aside(folder, []))
        raise InputError(f"{folder} holds no images. Name a folder of JPEG, PNG, BMP or TIFF frames. {unread}".strip())
    with suppress(InputError):  # a folder with no labels is the usual case
        listed = read_frames(folder).frames
        if listed["label"].isin(classes).any():  # else its subfolders are studies, not classes
            labels, masks = dict(zip(listed["file"], listed["label"], strict=True)), set(listed["mask"])
            paths = [path for path in paths if (folder / path).as_posix() not in masks]
    for line in set_aside(folder, paths):
        note(line)
    frames = _frames(folder, paths)
    return frames.assign(label=[labels.get(file, "") for file in frames["file"]])
