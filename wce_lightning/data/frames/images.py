"""Finding image files and decoding them to 8-bit RGB."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.names import natural_key

Pixels = NDArray[np.uint8]

MAX_SIDE = 8192
# Pillow knows these too, but they are icons, drawings or containers, and EPS would start another program.
_NOT_FRAMES = {"BUFR", "CUR", "EPS", "GRIB", "HDF5", "ICNS", "ICO", "IPTC", "MPEG", "WMF"}
Image.preinit()  # so that the usual formats are tried first
_SUFFIX_FORMATS = Image.registered_extensions()
_FORMATS = [name for name in Image.ID if name not in _NOT_FRAMES]
EXTENSIONS = frozenset(suffix for suffix, name in _SUFFIX_FORMATS.items() if name in _FORMATS)
_VIDEOS = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts"),
)
_CLUTTER = re.compile(r"thumbs\.db|desktop\.ini|(?:readme|licen[cs]e).*", re.IGNORECASE)


def is_hidden(name: str) -> bool:
    """Return whether a file or folder is one that a system or an editor keeps for itself."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def is_image(name: str) -> bool:
    """Return whether a name has an image's extension and is not hidden."""
    return name[name.rfind(".") :].lower() in EXTENSIONS and not is_hidden(name)


def is_video(name: str) -> bool:
    """Return whether a name has a video's extension."""
    return name.lower().endswith(_VIDEOS)


def is_clutter(name: str) -> bool:
    """Return whether a name is that of a file which nobody expects to be read, such as `Thumbs.db` or a README."""
    return bool(_CLUTTER.fullmatch(name)) and not is_image(name)


def entries(folder: Path) -> dict[str, Path]:
    """Return the visible content of a folder by lower-case name. A path that is no folder has none."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return {name.lower(): folder / name for name in names if not is_hidden(name)}


def find_files(root: Path) -> list[str]:
    """Return every visible file below `root`, as relative POSIX paths in natural order."""
    found: list[str] = []
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_refuse_folder):
        here = Path(folder)
        above = {parent.resolve() for parent in (here, *here.parents)}  # a link to one of these loops
        subfolders[:] = [name for name in subfolders if not is_hidden(name) and (here / name).resolve() not in above]
        prefix = "" if here == root else here.relative_to(root).as_posix() + "/"
        found += [prefix + name for name in names if not is_hidden(name) and not is_clutter(name)]
    return sorted(found, key=natural_key)


def find_images(root: Path) -> list[str]:
    """Return every image below `root`, as relative POSIX paths in natural order."""
    return [file for file in find_files(root) if is_image(file)]


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"Cannot list {error.filename}: {error.strerror}. Check the path and its permissions.")


def read_image(file: str | Path) -> Pixels:
    """Decode a grey, palette, RGB(A) or 16-bit image to `[H, W, 3]`, upright as a viewer shows it."""
    with _opened(file) as (image, deep):
        return _pixels(image, deep, file)


def to_pixels(image: Image.Image, name: str) -> Pixels:
    """Convert an image that is already open as `read_image` would. `name` stands for it in messages."""
    upright = ImageOps.exif_transpose(image)
    deep = np.asarray(upright) if _is_deep_grey(upright) else None
    return _pixels(upright, deep, name)


def read_mask(file: str | Path) -> NDArray[np.bool_]:
    """Return a mask `[H, W]` that is true on the lesion.

    The file may hold 0 and 1, 0 and 255, or a small number for each lesion. It may have any depth, or be a JPEG.
    """
    with _opened(file) as (image, deep):
        values = np.atleast_3d(_rgb(image) if deep is None else deep).max(2)
        numbered = values.max() < 16 and image.format != "JPEG"  # one number for each lesion
        threshold = 0 if numbered else values.max() / 2
        return np.asarray(values > threshold)


@contextmanager
def _opened(file: str | Path) -> Iterator[tuple[Image.Image, np.ndarray | None]]:
    """Yield the upright image, with its values if they have more than 8 bits."""
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if max(image.size) > MAX_SIDE:
                raise Image.DecompressionBombError
            if _is_film(image):
                raise InputError(f"{file} holds several frames. Save each as a file of its own, or remove it.")
            deep_colour = re.search(r";16[BLN]", str(image.tile))  # of which Pillow keeps the high bytes only
            ImageOps.exif_transpose(image, in_place=True)
            if _is_deep_grey(image):
                yield image, np.asarray(image)
            elif deep_colour:
                yield image, cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            else:
                yield image, None
    except Image.DecompressionBombError as error:
        raise InputError(f"{file} is over the limit of {MAX_SIDE} px a side. Shrink or remove it.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{file} is not a readable image ({error}). Replace or remove it.") from error


def _is_deep_grey(image: Image.Image) -> bool:
    """Return whether an image has one channel of integers or floats with more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def _is_film(image: Image.Image) -> bool:
    """Return whether a file holds several frames. A second picture of another size is only a preview."""
    if not getattr(image, "is_animated", False) or image.format in ("MPO", "PSD"):
        return False
    size = image.size
    image.seek(1)
    same = image.size == size
    image.seek(0)
    return same


def _pixels(image: Image.Image, deep: np.ndarray | None, file: str | Path) -> Pixels:
    """Return an image as 8-bit RGB. `deep` holds its values if they have more than 8 bits."""
    if deep is not None and image.mode == "F":
        whole_bytes = np.array_equal(deep, deep.clip(0, 255).round())
        if not whole_bytes or deep.max() == 1:  # a peak of 1 may well mean white
            raise InputError(f"{file} holds floating-point values, whose scale is unknown. Save it with 8 bits.")
    elif deep is not None:
        _check_range(file, deep)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
            return np.repeat((deep >> 8).astype(np.uint8)[..., None], 3, axis=2)
    return _rgb(image)


def _rgb(image: Image.Image) -> Pixels:
    if image.has_transparency_data:  # what is transparent lies outside the field of view
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _check_range(file: str | Path, values: np.ndarray) -> None:
    """Refuse 16-bit values that use too little of their range, and warn of doubtful ones.

    A file does not say that it uses only 8, 10 or 12 of its 16 bits, and it would be read as black.
    """
    low, high = int(values.min()), int(values.max())
    fits = low >= 0 and high < 2**16
    if fits and (high >= 2**14 or not (values % 257).any()):  # 257 widens 8 bits to 16
        return
    if not fits or high < 2**12:
        raise InputError(
            f"{file} holds values from {low:,} to {high:,}, but a 16-bit image runs from 0 to 65,535, so its "
            "brightness is unknown. Scale it to that range, or save it with 8 bits."
        )
    _warn_of_dim_frames(Path(file).parent)


@cache
def _warn_of_dim_frames(folder: Path) -> None:
    note(f"Warning: 16-bit frames in {folder} are very dark. If they use only 14 bits, scale them to 0 to 65,535.")
