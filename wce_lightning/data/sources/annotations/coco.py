"""COCO: a JSON file of `images`, `annotations` and `categories`, for all frames or for each part of the split."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from wce_lightning.data.boxes import LabelledBox, Point, corners, stated_size
from wce_lightning.data.sources.annotations.export import Export, ListedFrame
from wce_lightning.data.sources.annotations.frame_index import part_of
from wce_lightning.errors import first_few

NAME = "COCO"
SUFFIX = ".json"
SIGNATURE = re.compile(rb'\A(?=.*"file_name"\s*:)(?=.*"categories"\s*:)', re.DOTALL)


def read(export: Export, files: Sequence[str]) -> Iterator[ListedFrame]:
    """Yield every image of each file, with the boxes of its annotations."""
    unlabelled = []
    for file in files:
        with export.reading(file) as content:
            coco = json.loads(content)
            if "annotations" not in coco or not coco["categories"]:  # it lists frames that are still to be labelled
                unlabelled.append(file)
                continue
            frames = _frames(export, file, coco)
        yield from frames
    if unlabelled:
        export.notes.append(f"Not used, having no classes or no annotations: {first_few(unlabelled)}.")


def _frames(export: Export, file: str, coco: dict[str, Any]) -> list[ListedFrame]:
    names = {str(category["id"]): str(category["name"]) for category in coco["categories"]}
    folder, part = posixpath.dirname(file), part_of(file)
    frames, sizes = {}, {}
    for image in coco["images"]:
        number = str(image["id"])
        if number in frames:
            raise ValueError(f"two images have the id {number}")
        beside = export.index.find(posixpath.join(folder, image["file_name"]), part)
        frames[number] = export.frame(beside or image["file_name"], part)
        sizes[number] = stated_size(image.get("width"), image.get("height"))
    for annotation in coco["annotations"]:
        number, category = str(annotation["image_id"]), str(annotation["category_id"])
        if number not in frames or category not in names:
            raise ValueError(f"an annotation has the image {number} and the category {category}, and one is not listed")
        points = _points(annotation)
        if points:
            frames[number].boxes.append(LabelledBox.around(names[category], points, sizes[number]))
        else:
            frames[number].tags.append(names[category])
    return list(frames.values())


def _points(annotation: dict[str, Any]) -> list[Point]:
    """Return the corners of the box, or else of the polygons. A label for the whole frame has neither."""
    box = [float(value) for value in annotation.get("bbox") or ()]
    if any(box):
        return corners(*box[:4])
    polygons = annotation.get("segmentation")
    values = [value for polygon in polygons for value in polygon] if isinstance(polygons, list) else []
    return list(zip(values[::2], values[1::2], strict=True))
