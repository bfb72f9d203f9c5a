"""YOLO: a text file for each frame, whose rows are `class cx cy w h` in shares of the frame, or a polygon."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from wce_lightning.data.boxes import LabelledBox, corners
from wce_lightning.data.sources.annotations.export import Export, ListedFrame
from wce_lightning.data.sources.annotations.frame_index import part_of
from wce_lightning.errors import InputError

NAME = "YOLO"
SUFFIX = ".txt"
SIGNATURE = re.compile(rb"\A(\xef\xbb\xbf)?\s*[0-9]+(\.0)?([ \t]+[-+0-9.e]+){4}")
_NAMES_FILE = re.compile(r"(^|/)(classes\.txt|[^/]+\.names|_darknet\.labels)$")
_SHARES = (1, 1)


def read(export: Export, files: Sequence[str]) -> Iterator[ListedFrame]:
    """Yield each frame that has a text file, even an empty one, or that a list such as `train.txt` names."""
    settings = _settings(export)
    names = _class_names(export, settings)
    has_keypoints = any("kpt_shape" in one for one in settings.values())  # which follow a row's box
    folders = _held_out_folders(settings.values())
    with_rows = set(files)
    for file in export.files:
        if not file.lower().endswith(SUFFIX) or _NAMES_FILE.search(file):
            continue
        part = part_of(file.rpartition("/")[0])
        stem = file[: -len(SUFFIX)]
        path = export.index.find(stem, part)
        if not path and file not in with_rows:
            continue
        frame = export.frame(path or stem, part)
        frame.part = next((role for folder, role in folders if frame.path.startswith(folder)), frame.part)
        with export.reading(file) as content:
            rows = [line.split() for line in content.decode("utf-8-sig").splitlines() if line.strip()]
            frame.boxes = [_box(row[:5] if has_keypoints else row, names) for row in rows]
        yield frame
    yield from export.frames_of_parts()


def _settings(export: Export) -> dict[str, dict[str, Any]]:
    """Return the content of each YAML file that names classes, with those `names` by their number."""
    found = {}
    for file in export.files:
        if not file.lower().endswith((".yaml", ".yml")) or "/" in file:
            continue
        with export.reading(file) as content:
            settings = yaml.load(content, yaml.BaseLoader)  # which keeps a class such as `no` as text
            if isinstance(settings, dict) and "names" in settings:
                names = settings["names"]
                pairs = enumerate(names) if isinstance(names, list) else names.items()
                found[file] = settings | {"names": {int(number): str(name) for number, name in pairs}}
    return found


def _held_out_folders(settings: Iterable[dict[str, Any]]) -> list[tuple[str, str]]:
    """Return the folders that `val` and `test` name, each with that role. People often repeat `train` there."""
    folders = []
    for one in settings:
        for role in ("test", "val"):
            given = one.get(role) or []
            own = [given] if isinstance(given, str) else given
            folders += [(str(name).strip("./") + "/", role) for name in own if given != one.get("train")]
    return folders


def _class_names(export: Export, settings: dict[str, dict[str, Any]]) -> dict[int, str]:
    found: dict[str, dict[int, str]] = {file: one["names"] for file, one in settings.items()}
    found |= {file: dict(enumerate(export.lines(file))) for file in export.files if _NAMES_FILE.search(file)}
    if not found:
        raise InputError(
            f"{export.root} holds YOLO labels, but no data.yaml or classes.txt that names their classes. "
            "Add a classes.txt with one name a line, starting with that of class 0."
        )
    (first, names), *others = found.items()
    for file, other_names in others:
        if other_names != names:
            raise InputError(f"{first} and {file} in {export.root} name the classes differently. Keep the right one.")
    return names


def _box(row: list[str], names: dict[int, str]) -> LabelledBox:
    number, *values = map(float, row)
    if number not in names:
        raise ValueError(f"class {row[0]} is not among the {len(names)} that the export names")
    if len(values) in (4, 5):  # the fifth is a confidence or a track
        x, y, width, height = values[:4]
        points = corners(x - width / 2, y - height / 2, width, height)
    elif len(values) >= 6 and len(values) % 2 == 0:
        points = list(zip(values[::2], values[1::2], strict=True))
    else:
        raise ValueError(f"a row has {len(row)} numbers, and is neither `class cx cy w h` nor a polygon")
    box = LabelledBox.around(names[int(number)], points, _SHARES)
    if max(box.right, box.bottom) > 2:
        raise ValueError("its numbers are pixels, but YOLO's are shares of the frame, from 0 to 1")
    return box
