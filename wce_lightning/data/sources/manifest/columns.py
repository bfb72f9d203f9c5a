"""Which of a manifest's columns is which."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from wce_lightning.data.sources.manifest.sheets import column_key
from wce_lightning.errors import InputError, first_few


def _ids(*nouns: str) -> list[str]:
    return [noun + ending for noun in nouns for ending in ("", "id", "no", "nr", "num", "number", "code", "name")]


# Without spaces or punctuation, and best first. `videofile` is HyperKvasir's name for a frame, `imagenumber` SEE-AI's.
SPELLINGS = {
    "path": [
        *(noun + ending for ending in ("path", "file", "filename") for noun in ("", "image", "img", "frame")),
        *("filepath", "imagename", "imgname", "framename", "image", "img", "imageid", "imagenumber", "videofile"),
    ],
    "label": [
        *("label", "labels", "labelname", "classname", "classlabel", "class", "classes", "findingclass", "finding"),
        *("findings", "diagnosis", "groundtruth", "category", "target"),
    ],
    "patient": [*_ids("patient", "subject", "participant", "case"), "pid", "patid", "mrn"],
    "video": [*_ids("video", "study", "exam", "examination", "recording"), "videofile"],
    "frame": ["frame", "framenumber", "frameno", "framenr", "framenum", "frameindex", "frameidx", "frameid"],
    "fold": ["fold", "split", "foldid", "kfold", "cvfold", "splitindex", "datasplit", "subset", "partition", "set"],
    "mask": ["mask", "maskpath", "maskfile", "maskname", "maskfilename"],
    "section": ["section"],
}


def bare(key: str) -> str:
    return re.sub(r"[\W_]+", "", key)


@dataclass(frozen=True)
class Columns:
    """`given` maps our names to a file's headers. An empty header turns a column off."""

    given: Mapping[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if wrong := [name for name in self.given if name not in SPELLINGS]:
            raise InputError(
                f"data.columns names {first_few(wrong)}. Map one of {first_few(SPELLINGS, 10)} to the file's header, "
                'as in {"patient": "Hospital number"}.'
            )

    def find(self, keys: list[str]) -> dict[str, str]:
        """The key of each of our columns that a header row has."""
        chosen = {name: column_key(str(header)) for name, header in self.given.items() if header}
        found = {name: key for name, key in chosen.items() if key in keys}
        listed = self.label_list(keys)
        free = {bare(key): key for key in reversed(keys) if key not in (*found.values(), *listed)}
        for name, spellings in SPELLINGS.items():
            if name in found or (name in self.given and name not in chosen) or (name == "label" and listed):
                continue
            if spelling := next((one for one in spellings if one in free), None):
                found[name] = free.pop(spelling)
        return found

    def label_list(self, keys: list[str]) -> list[str]:
        """The keys of `label: "ulcer;polyp"`, which names one column for each label."""
        listed = [column_key(header) for header in str(self.given.get("label") or "").split(";")]
        return [key for key in listed if key] if len(listed) > 1 and set(listed) - {""} <= set(keys) else []

    def used_by(self, keys: list[str]) -> frozenset[str]:
        found = {name for name, header in self.given.items() if header and column_key(str(header)) in keys}
        return frozenset(found | ({"label"} if self.label_list(keys) else set()))

    def is_header(self, keys: list[str]) -> int:
        found = self.find(keys)
        return ("path" in found) * (1 + ("label" in found))
