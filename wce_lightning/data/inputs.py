"""Frames to predict on, which need no labels."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from wce_lightning.data.images import find_images, is_image
from wce_lightning.data.sources import read_frames
from wce_lightning.data.sources.manifest import locate
from wce_lightning.data.sources.masks import in_mask_folder, pair_masks
from wce_lightning.data.sources.sheets import SUFFIXES, read_sheet
from wce_lightning.errors import InputError
from wce_lightning.text import uncell


def find_frames(source: str | Path, classes: list[str]) -> pd.DataFrame:
    """`path`, `file` and `label` ("" if unknown) of an image, of a manifest's rows or of a folder's images."""
    source = Path(source).expanduser().absolute()
    if source.is_dir():
        return _in_folder(source, classes)
    if not source.exists():
        raise InputError(f"{source} does not exist. Name an image, a folder of images or a manifest.")
    if is_image(source.name):
        return pd.DataFrame({"path": [source.name], "file": str(source), "label": ""})
    if source.suffix.lower() not in SUFFIXES:
        raise InputError(f"{source} is neither an image nor a manifest. For a video, use `wce scan`.")
    sheet = read_sheet(source, ("path",)).map(uncell)
    if (pathless := sheet["path"] == "").any():
        raise InputError(f"{source}, row {pathless.idxmax()} has no path. Fill it in or delete the row.")
    paths = [locate(source.parent, path) for path in sheet["path"]]
    files = [str(source.parent / path) for path in paths]
    return pd.DataFrame({"path": paths, "file": files, "label": sheet.get("label", "")}).reset_index(drop=True)


def unlabelled_images(folder: Path) -> list[str]:
    return [image for image in pair_masks(find_images(folder)) if not in_mask_folder(image)]


def _in_folder(folder: Path, classes: list[str]) -> pd.DataFrame:
    paths = unlabelled_images(folder)
    frames = pd.DataFrame({"path": paths, "file": [(folder / path).as_posix() for path in paths], "label": ""})
    if frames.empty:
        raise InputError(f"{folder} holds no images. Name a folder of JPEG, PNG, BMP or TIFF frames.")
    with suppress(InputError):  # a folder with no labels is the usual case
        listed = read_frames(folder).frames
        if listed["label"].isin(classes).any():  # else its subfolders are studies, not classes
            frames = frames[~frames["file"].isin(listed["mask"])].reset_index(drop=True)
            frames["label"] = frames["file"].map(listed.set_index("file")["label"]).fillna("")
    return frames
