"""Finding the image that an export names. Tools keep frames apart from their labels, and rename what is uploaded."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from wce_lightning.data.frames.images import is_image
from wce_lightning.data.sources.masks import in_mask_folder
from wce_lightning.data.table import ROLE_NAMES
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded
from wce_lightning.vocabulary import words_of

# Folders that say what kind of file they hold, and so are no part of a frame's own name.
KIND_FOLDER = re.compile(r"(jpeg)?images?|imgs?|frames|data|annotations?|anns?|labels?|xmls?|txts?|\.*", re.IGNORECASE)
_UPLOAD = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before a file's name
_PART_FILLER = re.compile(r"[0-9]+|obj|data|set|split|images|labels|annotations?|instances|coco|cvat|json|xml|txt")

Key = tuple[str, ...]  # a frame's folders and its stem, as they are compared


def part_of(path: str) -> str:
    """Return the part of a split that a name such as `train2017` or `instances_val.json` in a path gives, or ""."""
    for name in path.split("/"):
        words = [word for word in words_of(name) if not _PART_FILLER.fullmatch(word)]
        if len(words) == 1 and words[0] in ROLE_NAMES:
            return ROLE_NAMES[words[0]]
    return ""


class FrameIndex:
    """The images among some relative paths, by name."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_stem: dict[str, list[tuple[Key, str]]] = defaultdict(list)
        for image in filter(is_image, files):
            if not in_mask_folder(image) and not image.startswith("Segmentation"):  # Pascal VOC's masks
                key = _key(image)
                self._by_stem[_as_uploaded(key[-1])].append((key, image))

    def find(self, typed: str, part: str = "") -> str | None:
        """Return the one image that `typed` means, which may lack its extension or be an address on a server.

        The folders that both name must agree, and so must the `part` of the split. Several such images are refused.
        """
        typed = typed.replace("\\", "/")
        on_server = "://" in typed or typed.startswith("/data/")
        if on_server:
            typed = unquote(typed.rpartition("?d=")[2].partition("?")[0])
        *folders, stem = _key(typed)
        if "/upload/" in typed:  # an upload keeps nothing of its folder
            folders = []
        found = self._fitting((*folders, stem), part) or self._fitting((*folders, _UPLOAD.sub("", stem)), part)
        if len(found) > 1:
            found = [image for image in found if folded(image).endswith(folded(typed.rpartition("/")[2]))] or found
        if len(found) > 1:
            raise InputError(f"The labels of {typed} fit {first_few(found, 3)}. Keep only the file that was labelled.")
        return found[0] if found else None

    def _fitting(self, wanted: Key, part: str) -> list[str]:
        alike = self._by_stem.get(_as_uploaded(wanted[-1]), [])
        in_part = [(key, image) for key, image in alike if not part or part_of(image) in ("", part)]
        exact = [image for key, image in in_part if key == wanted]
        return exact or [image for key, image in in_part if _end_alike(key[:-1], wanted[:-1])]


def _key(path: str) -> Key:
    *folders, name = folded(path).split("/")
    stem = name.rpartition(".")[0] if is_image(name) else name
    return (*(part_of(folder) or folder for folder in folders if not KIND_FOLDER.fullmatch(folder)), stem)


def _end_alike(first: Key, second: Key) -> bool:
    return all(one == other for one, other in zip(reversed(first), reversed(second), strict=False))


def _as_uploaded(stem: str) -> str:
    """Label Studio stores `img (1)` as `img_1`."""
    return re.sub(r"[^\w.-]", "", stem.replace(" ", "_"))
