"""Roboflow's table of boxes: an `_annotations.csv` in each part's folder, with a row for each box."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from wce_lightning.data.frames.images import is_image
from wce_lightning.data.sources.annotations.export import Export, ListedFrame
from wce_lightning.data.sources.annotations.frame_index import part_of
from wce_lightning.data.sources.manifest.reader import open_manifest

NAME = "Roboflow CSV"
SUFFIX = "_annotations.csv"
SIGNATURE = re.compile(rb"\A[^\n]*filename[^\n]*xmin", re.IGNORECASE)


def read(export: Export, files: Sequence[str]) -> Iterator[ListedFrame]:
    """Yield the frames of each table, and Roboflow's others beside it: for a frame with no box it writes no row."""
    for file in files:
        folder, part = posixpath.dirname(file), part_of(file)
        manifest = open_manifest(export.root / file)
        export.used.add(file)
        export.notes += [f"{folder}/: {note}" for note in manifest.notes if note.startswith(("Warning", "Not used"))]
        for row in manifest.rows.itertuples():
            frame = export.frame(posixpath.join(folder, row.path), part)
            frame.boxes, frame.tags = list(getattr(row, "boxes", ())), list(row.labels)
            yield frame
        beside = (image for image in export.files if posixpath.dirname(image) == folder and is_image(image))
        yield from (ListedFrame(image, part) for image in beside if ".rf." in image)
