"""Finding image files and decoding them to 8-bit RGB."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wce_lightning.errors import InputError
from wce_lightning.text import natural_key

Pixels = NDArray[np.uint8]

EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
MAX_SIDE = 8192


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def is_image(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS) and not is_hidden(name)


def entries(folder: Path) -> dict[str, Path]:
    """The visible content of a folder, by lower-case name."""
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return {path.name.lower(): path for path in found if not is_hidden(path.name)}


def find_images(root: Path) -> list[str]:
    """Every visible image below `root`, as relative POSIX paths in natural order."""
    found: list[str] = []
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_refuse_folder):
        here = Path(folder)
        above = {parent.resolve() for parent in (here, *here.parents)}  # a link to one of these loops
        subfolders[:] = [n for n in subfolders if not is_hidden(n) and (here / n).resolve() not in above]
        prefix = "" if here == root else here.relative_to(root).as_posix() + "/"
        found += [prefix + name for name in names if is_image(name)]
    return sorted(found, key=natural_key)


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"Cannot list {error.filename}: {error.strerror}. Check the path and its permissions.")


def read_image(file: str | Path) -> Pixels:
    """Decode a grey, palette, RGB(A) or 16-bit image to `[H, W, 3]`."""
    try:
        with Image.open(file) as image:
            if max(image.size) > MAX_SIDE:
                raise Image.DecompressionBombError
            if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
                grey = (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
                return np.repeat(grey[..., None], 3, axis=2)
            if image.has_transparency_data:  # what is transparent lies outside the field of view
                black = Image.new("RGBA", image.size, "black")
                return np.asarray(Image.alpha_composite(black, image.convert("RGBA")).convert("RGB"))
            return np.asarray(image.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise InputError(f"{file} is over the limit of {MAX_SIDE} px a side. Shrink or remove it.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not a readable image ({error}). Replace or remove it.") from error
