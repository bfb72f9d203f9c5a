"""What the readers of exports share: the files that they may draw on, and the way from their frames to a table."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
from yaml import YAMLError

from wce_lightning.data.boxes import LabelledBox
from wce_lightning.data.sources.annotations.frame_index import FrameIndex, part_of
from wce_lightning.data.sources.empty_frames import normal_where_empty
from wce_lightning.data.sources.file_names import common_spellings, with_kvasir_ids
from wce_lightning.data.table import FrameTable, frame_table
from wce_lightning.errors import InputError, first_few
from wce_lightning.text import counted

_LIST_OF_PART = re.compile(r"(data/|imagesets/main/)?(train|val|valid|validation|test)\.txt", re.IGNORECASE)


@dataclass
class ListedFrame:
    """A frame as an export lists it."""

    path: str  # relative to the export's folder
    part: str = ""  # of the export's own split
    boxes: list[LabelledBox] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)  # labels without a box


@dataclass
class Export:
    """The folder of an export. It keeps count of the files that were read, so that the others can be named."""

    root: Path
    files: list[str]
    notes: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)

    @cached_property
    def index(self) -> FrameIndex:
        """The export's images."""
        return FrameIndex(self.files)

    def frame(self, typed: str, part: str = "") -> ListedFrame:
        """Return the frame that the export calls `typed`. One that is not found is later reported as missing."""
        path = self.index.find(typed, part) or typed
        return ListedFrame(path, part or part_of(path.rpartition("/")[0]))

    @contextmanager
    def reading(self, file: str) -> Iterator[bytes]:
        """Yield a file's content, and refuse the file if what is done with it finds it malformed."""
        self.used.add(file)
        try:
            yield (self.root / file).read_bytes()
        except (OSError, ValueError, LookupError, TypeError, AttributeError, ParseError, YAMLError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"Cannot read {self.root / file}: {cause}. Correct it, or export it again.") from error

    def lines(self, file: str) -> list[str]:
        """Return the lines of a text file that are not empty."""
        with self.reading(file) as content:
            return [line.strip() for line in content.decode("utf-8-sig").splitlines() if line.strip()]

    def frames_of_parts(self) -> Iterator[ListedFrame]:
        """Yield the frames that files such as `train.txt` list. CVAT lists a frame without objects only there."""
        for file in filter(_LIST_OF_PART.fullmatch, self.files):
            paths = {line: self.index.find(line) for line in self.lines(file)}
            yield from (ListedFrame(path, part_of(file)) for path in paths.values() if path)
            absent = [line for line, path in paths.items() if not path]
            if absent:
                self.notes.append(f"{file} lists {counted(len(absent), 'frame')} with no file: {first_few(absent, 3)}.")

    def table(self, listed: Iterable[ListedFrame], layout: str) -> FrameTable:
        """Return the frame table. A frame's labels are its tags and its boxes' classes, wherever it is listed."""
        frames = _merged(listed)
        names = [[name.strip() for name in (*one.tags, *(box.label for box in one.boxes))] for one in frames]
        spelling = common_spellings([name for own in names for name in own], "the export's classes", self.notes)
        rows = pd.DataFrame(
            {
                "path": [frame.path for frame in frames],
                "fold": [frame.part for frame in frames],
                "labels": [tuple(dict.fromkeys(spelling.get(name, name) for name in own if name)) for own in names],
                "boxes": [tuple(dict.fromkeys(frame.boxes)) for frame in frames],
            },
            dtype=object,
        )
        if not any(rows["labels"]):
            raise InputError(f"The {layout} export in {self.root} has no box and no tag. Label frames, and export it.")
        is_test = rows["fold"] == "test"
        withheld = is_test & (not any(rows["labels"][is_test]))
        if withheld.any():
            self.notes.append("No test frame has a box or a tag, so their labels are taken to be withheld.")
        normal = normal_where_empty(rows["labels"], rows["boxes"], ~withheld, self.notes)
        rows["label"] = [labels or (name,) for labels, name in zip(rows["labels"], normal, strict=True)]
        rows["labels"] = rows["label"]
        rows = rows.explode("label", ignore_index=True)
        rows = with_kvasir_ids(rows[rows["label"] != ""])
        return frame_table(self.root, rows, layout, self.notes, [file for file in self.files if file not in self.used])


def _merged(listed: Iterable[ListedFrame]) -> list[ListedFrame]:
    """Return each frame once. One that any file holds out stays held out."""
    frames: dict[str, ListedFrame] = {}
    for frame in listed:
        kept = frames.setdefault(frame.path, ListedFrame(frame.path))
        kept.part = max(kept.part, frame.part, key=("", "train", "val", "test").index)
        kept.boxes += frame.boxes
        kept.tags += frame.tags
    return list(frames.values())
