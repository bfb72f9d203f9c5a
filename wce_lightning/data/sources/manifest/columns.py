"""Which of a manifest's columns is which."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from wce_lightning.data.sources.manifest.sheets import column_key
from wce_lightning.errors import InputError, first_few


def _ids(*nouns: str) -> list[str]:
    """Return the headers that an id of each noun may have, such as `patient`, `patientid` and `patientno`."""
    return [noun + ending for noun in nouns for ending in ("", "id", "no", "nr", "num", "number", "code", "name")]


# Without spaces or punctuation, and best first. `videofile` is HyperKvasir's name for a frame, `imagenumber` SEE-AI's.
SPELLINGS = {
    "path": [
        *(noun + ending for ending in ("path", "file", "filename") for noun in ("", "image", "img", "frame")),
        "filepath",
        "imagename",
        "imgname",
        "framename",
        "image",
        "img",
        "imageid",
        "imagenumber",
        "videofile",
    ],
    "label": [
        "label",
        "labels",
        "labelname",
        "classname",
        "classlabel",
        "class",
        "classes",
        "findingclass",
        "finding",
        "findings",
        "diagnosis",
        "groundtruth",
        "category",
        "target",
    ],
    "patient": [*_ids("patient", "subject", "participant", "case"), "pid", "patid", "mrn"],
    "video": [*_ids("video", "study", "exam", "examination", "recording"), "videofile"],
    "frame": ["frame", "framenumber", "frameno", "framenr", "framenum", "frameindex", "frameidx", "frameid"],
    "fold": ["fold", "split", "foldid", "kfold", "cvfold", "splitindex", "datasplit", "subset", "partition", "set"],
    "mask": ["mask", "maskpath", "maskfile", "maskname", "maskfilename"],
    "section": ["section"],
    "source": ["source", "datasource", "dataset", "hospital", "centre", "center", "clinic", "institution"],
}


def bare(key: str) -> str:
    """Return a column key without its spaces and punctuation, as `SPELLINGS` has it."""
    return re.sub(r"[\W_]+", "", key)


@dataclass(frozen=True)
class Columns:
    """Finds our columns, such as `path` and `patient`, among a file's headers.

    `given` maps our names to the headers that the user chose, and an empty header turns a column off. The other
    columns are found by their usual spellings. The methods take a header row as `keys`, spelt by `column_key`.
    """

    given: Mapping[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        wrong = [name for name in self.given if name not in SPELLINGS]
        if wrong:
            raise InputError(
                f"data.columns names {first_few(wrong)}. Map one of {first_few(SPELLINGS, 10)} to the file's header, "
                'as in {"patient": "Hospital number"}.'
            )

    def find(self, keys: list[str]) -> dict[str, str]:
        """Return the key of each of our columns that the header row has. No key is guessed twice."""
        found = self._chosen(keys)
        label_keys = self.label_list(keys)
        taken = {*found.values(), *label_keys}
        free = {bare(key): key for key in reversed(keys) if key not in taken}  # of two alike, the first wins
        for name, spellings in SPELLINGS.items():
            turned_off = name in self.given and not self.given[name]
            if name in found or turned_off or (name == "label" and label_keys):
                continue
            for spelling in spellings:
                if spelling in free:
                    found[name] = free.pop(spelling)
                    break
        return found

    def label_list(self, keys: list[str]) -> list[str]:
        """Return the keys that a setting such as `label: "ulcer;polyp"` names, which is one column for each label.

        The list is empty if the setting is no such list, or if the header row lacks one of its columns.
        """
        headers = str(self.given.get("label") or "").split(";")
        if len(headers) < 2:
            return []
        listed = [key for key in map(column_key, headers) if key]
        return listed if set(listed) <= set(keys) else []

    def used_by(self, keys: list[str]) -> frozenset[str]:
        """Return the names in `given` whose headers the row has."""
        used = set(self._chosen(keys))
        if self.label_list(keys):
            used.add("label")
        return frozenset(used)

    def is_header(self, keys: list[str]) -> int:
        """Rate a row as a header: 2 if it names a path and a label, 1 for a path alone, and 0 without a path."""
        found = self.find(keys)
        if "path" not in found:
            return 0
        return 2 if "label" in found else 1

    def _chosen(self, keys: list[str]) -> dict[str, str]:
        """Return the key of each column that the user chose and the row has."""
        chosen = {name: column_key(str(header)) for name, header in self.given.items() if header}
        return {name: key for name, key in chosen.items() if key in keys}
