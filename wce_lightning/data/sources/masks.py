"""Telling lesion masks from frames in folders that hold both."""

import re
from functools import lru_cache

_MASK_FOLDER = re.compile(r"(?:(.*)[-_ ])?(?:annotations?|masks?)", re.IGNORECASE)
_SUFFIXES = ("m", "_a", "_mask")  # KID, CAD-CAP, and the usual name


def pair_masks(images: list[str]) -> dict[str, str]:
    """Map each frame to its mask, or to "". A file is a mask only when its frame exists."""
    places = {image: _place(image) for image in images}
    frames = {(folder, stem): image for image, (folder, stem, apart) in places.items() if not apart}
    paired = dict.fromkeys(images, "")
    for image, (folder, stem, apart) in places.items():
        stems = [stem.removesuffix(suffix) for suffix in _SUFFIXES if stem.endswith(suffix)]
        if apart:
            stems += [stem, re.sub("^ann", "img", stem)]  # the second is WCEBleedGen's naming
        frame = next((frames[folder, name] for name in stems if (folder, name) in frames), None)
        if frame in paired:
            paired[frame] = image
            del paired[image]
    return paired


def in_mask_folder(image: str) -> bool:
    """Return whether an image lies below a folder with a name such as `masks` or `annotations`."""
    return _place(image)[2]


def _place(image: str) -> tuple[tuple[str, ...], str, bool]:
    """Return the folder that a frame and its mask share, the image's stem, and whether a mask folder holds it."""
    parent, _, name = image.lower().rpartition("/")
    folder, apart = _shared_folder(parent)
    return folder, name.rpartition(".")[0], apart


@lru_cache(maxsize=4096)
def _shared_folder(parent: str) -> tuple[tuple[str, ...], bool]:
    """Return a folder's parts without `images` and `masks`, and whether any part is a mask folder."""
    folder: list[str] = []
    apart = False
    for part in filter(None, parent.split("/")):
        match = _MASK_FOLDER.fullmatch(part)
        if match:
            apart = True
            class_name = match[1]
            if class_name and folder[-1:] != [class_name]:  # `vascular-annotations` beside `vascular`
                folder.append(class_name)
        elif part != "images":
            folder.append(part)
    return tuple(folder), apart
