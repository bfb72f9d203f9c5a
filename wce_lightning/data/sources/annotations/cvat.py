"""CVAT for images: one XML file that lists every frame, with its shapes and tags."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from xml.etree import ElementTree

from wce_lightning.data.boxes import LabelledBox, Point, corners, stated_size, turned
from wce_lightning.data.sources.annotations.export import Export, ListedFrame
from wce_lightning.data.sources.annotations.frame_index import part_of
from wce_lightning.errors import first_few

NAME = "CVAT"
SUFFIX = ".xml"
SIGNATURE = re.compile(rb"<annotations[\s>].*<image\s", re.DOTALL)


def read(export: Export, files: Sequence[str]) -> Iterator[ListedFrame]:
    """Yield every image of each file. A shape of any kind counts as the box around it."""
    for file in files:
        with export.reading(file) as content:
            annotations = ElementTree.fromstring(content)
            frames = [_frame(export, file, image) for image in annotations.findall("image")]
        attributes = {attribute.get("name", "") for attribute in annotations.findall("image/*/attribute")}
        if attributes:
            export.notes.append(f"Not used in {file}: the attributes {first_few(sorted(attributes), 20)}.")
        yield from frames


def _frame(export: Export, file: str, image: ElementTree.Element) -> ListedFrame:
    name, subset = image.attrib["name"], image.get("subset", "")
    part = part_of(subset) or part_of(file)
    beside = export.index.find(posixpath.join(posixpath.dirname(file), subset, name), part)
    frame = export.frame(beside or name, part)
    size = stated_size(image.get("width"), image.get("height"))
    for shape in image:
        if shape.get("outside") == "1":
            continue
        points = _points(shape.attrib)
        if points:
            frame.boxes.append(LabelledBox.around(shape.attrib["label"], points, size))
        else:
            frame.tags.append(shape.attrib["label"])
    return frame


def _points(shape: Mapping[str, str]) -> list[Point]:
    """Return the corners of a polygon, a line, a box, an ellipse or a mask. A tag has none."""

    def numbers(*names: str) -> list[float]:
        return [float(shape[name]) for name in names]

    if "points" in shape:
        return [[float(value) for value in point.split(",")] for point in shape["points"].split(";")]
    if "xtl" in shape:
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        width, height = right - left, bottom - top
    elif "cx" in shape:
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        left, top, width, height = x - across, y - down, 2 * across, 2 * down
    elif "rle" in shape:
        left, top, width, height = numbers("left", "top", "width", "height")
    else:
        return []
    centre = (left + width / 2, top + height / 2)
    return turned(corners(left, top, width, height), float(shape.get("rotation", 0)), centre)
