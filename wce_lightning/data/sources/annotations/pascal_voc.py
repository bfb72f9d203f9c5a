"""Pascal VOC: an XML file for each frame, beside it or in `Annotations/`."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from wce_lightning.data.boxes import LabelledBox, stated_size
from wce_lightning.data.sources.annotations.export import Export, ListedFrame
from wce_lightning.data.sources.annotations.frame_index import part_of

NAME = "Pascal VOC"
SUFFIX = ".xml"
SIGNATURE = re.compile(rb"<annotation[\s>/]")


def read(export: Export, files: Sequence[str]) -> Iterator[ListedFrame]:
    """Yield the frame of each file, and those that `ImageSets/Main/` lists."""
    for file in files:
        folder = posixpath.dirname(file)
        with export.reading(file) as content:
            annotation = ElementTree.fromstring(content)
            # Files get renamed in pairs, while the name inside stays, so that one counts second.
            stem, inside = file[: -len(SUFFIX)], (annotation.findtext("filename") or "").strip()
            part = part_of(folder)
            path = export.index.find(stem, part) or export.index.find(posixpath.join(folder, inside), part)
            frame = export.frame(path or inside or stem, part)
            _add_objects(frame, annotation)
        yield frame
    yield from export.frames_of_parts()


def _add_objects(frame: ListedFrame, annotation: ElementTree.Element) -> None:
    size = stated_size(annotation.findtext("size/width"), annotation.findtext("size/height"))
    for shape in annotation.findall("object"):
        name = (shape.findtext("name") or "").strip()
        if not name:
            raise ValueError("an object has no name")
        sides = {side.tag: side.text or "" for side in shape.findall("bndbox/*")}
        if sides:
            points = [(float(sides[f"x{end}"]), float(sides[f"y{end}"])) for end in ("min", "max")]
            frame.boxes.append(LabelledBox.around(name, points, size))
        else:
            frame.tags.append(name)
