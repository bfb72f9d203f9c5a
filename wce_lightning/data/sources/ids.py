"""The patient, the source and the part of a split that a frame's path names, where no column says them."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile

import pandas as pd

from wce_lightning.data.table import FrameTable, part_named
from wce_lightning.errors import first_few
from wce_lightning.names import folded
from wce_lightning.vocabulary import words_of

_PATIENT_WORD = "p|pt|pat|pid|patient|case|subj|subject|participant"
# These are matched against a name's words, joined by spaces.
_PATIENT = re.compile(rf"\b(?:{_PATIENT_WORD})(?: id| no| nr)? ([0-9]+)\b")
_PATIENT_AND_FRAME = re.compile(rf"(?:{_PATIENT_WORD})[ _-]?[0-9]+(?=[^0-9].*[0-9].*\.)", re.IGNORECASE)
_SOURCE = re.compile(
    r"(hyper ?)?kvasir.*|see ?ai.*|kid( [12])?|aiims|cad ?cap|crohn ?ipi|galar|giana|wce ?bleed ?gen|pillcam.*"
    r"|olympus.*|mirocam|navicam|capsocam|omom"
    r"|(site|hospital|clinic|cent(er|re)|source|device) ?\w*|\w+ (hospital|clinic)"
)
_CONTAINER = re.compile(
    r"((all|raw|new|old|more|extra|final|original|labell?ed|cropped|resized|augmented|images?|imgs?|frames?|stills"
    r"|pictures|pics|data|dataset|files|export|jpe?g|png|bmp|small|medium|large|mild|moderate|severe)( |$))*"
    r"|(obj )?(train|val|valid|validation|test) (data|(19|20)[0-9][0-9])"
    r"|(fold|part|batch|chunk|set|round|grade|type|cam|camera|v) \w+|(19|20)[0-9][0-9]|(224|256|320|336|512|576)( .*)?"
)
_DATE = re.compile(r"(19|20)[0-9]{2} [0-9]{1,2}( [0-9]{1,2})?|[0-9]{1,2} [0-9]{1,2} (19|20)[0-9]{2}|20[0-9]{6}")
_VISIT = re.compile(r"((visit|video|vid|clip|seq|sequence|session|exam|study|day|run|segment) )?[0-9]+")
_ENOUGH = 5  # folders, for a default split to keep them whole


def id_key(name: str) -> str:
    """Return a key that is equal for ids that may be one patient, such as `P-07`, `patient 7` and `7.0`."""
    words = " ".join(words_of(name.removesuffix(".0")))
    numbered = _PATIENT.fullmatch(words)
    return numbered[1] if numbered else words or folded(name)


def patient_named(name: str) -> str:
    """Return the patient that a name such as `P07` or `ulcer_patient_7` plainly holds, as "p7", or else ""."""
    found = _PATIENT.search(" ".join(words_of(name)))
    return f"p{found[1]}" if found else ""


def with_ids_from_paths(table: FrameTable, turned_off: Collection[str] = ()) -> FrameTable:
    """Fill in `fold`, `source` and `patient` from the frames' paths, except for the columns that are `turned_off`."""
    frames = table.frames
    has_id = (frames["patient"] != "") | (frames["video"] != "")
    has_split = (frames["fold"] != "").any()
    if frames.empty or (has_id.all() and has_split):
        return table
    folder = pd.Series([path.rpartition("/")[0] for path in frames["path"].tolist()], frames.index)
    chains = _chains(folder.unique().tolist())
    notes = list(table.notes)
    if not has_split and "fold" not in turned_off:
        parts = {name: next(filter(None, map(part_named, chain)), "") for name, chain in chains.items()}
        frames = frames.assign(fold=folder.map(parts))
    if (frames["source"] == "").all() and "source" not in turned_off:
        sources = {name: next(filter(names_a_source, chain), "") for name, chain in chains.items()}
        frames = frames.assign(source=folder.map(sources))
    if not has_id.all() and "patient" not in turned_off:
        found = _patients(frames, folder, chains, fewest=_ENOUGH if table.layout == "manifest" else 3)
        found = _as_in_column(found, frames["patient"]).where(~has_id, "")
        taken = found[found != ""]
        if len(taken):
            frames = frames.assign(patient=frames["patient"].mask(found != "", found))
            notes.append(
                f"The paths of {len(taken):,} frames are taken to name their patient: {first_few(taken.unique())}. "
                "If those are no patients, give --data.columns '{\"patient\": null}'."
            )
    return replace(table, frames=frames, notes=tuple(notes))


def _chains(folders: list[str]) -> dict[str, list[str]]:
    """Return the parts of each folder's path, without those at the start that all of them share."""
    parts = [folder.split("/") for folder in folders]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*parts, strict=False))))
    return {folder: own[shared:] for folder, own in zip(folders, parts, strict=True)}


def names_a_source(name: str) -> bool:
    """Return whether a name is that of a public set, a camera or a hospital, such as `SEE-AI` or `site 2`."""
    return bool(_SOURCE.fullmatch(" ".join(words_of(name)))) and not patient_named(name)


def _patients(frames: pd.DataFrame, folder: pd.Series, chains: dict[str, list[str]], fewest: int) -> pd.Series:
    """Return each frame's patient, or "". A name such as `p07` counts at any depth, and in a file's name too."""
    classes = {" ".join(words_of(name)) for labels in frames["labels"].unique() for name in labels}
    sources = set(frames["source"].unique())
    candidates = {name: _candidates(chain, classes, sources) for name, chain in chains.items()}
    plain = folder.map({name: next(filter(None, map(_plain_patient, own)), "") for name, own in candidates.items()})
    in_file_names = (_PATIENT_AND_FRAME.match(path.rpartition("/")[2]) for path in frames["path"].tolist())
    plain = plain.where(plain != "", [found[0] if found else "" for found in in_file_names])

    def level(depth: int) -> pd.Series:
        names = {name: own[depth] if depth < len(own) else "" for name, own in candidates.items()}
        return folder.map(names).where(plain == "", "")

    for depth in range(max(map(len, candidates.values()))):
        names = level(depth)
        if _holds_patients(names, level(depth + 1)):
            continue
        if _are_patients(names, frames["label"], fewest, beside=plain):
            return plain.where(plain != "", names)
    return plain


def _candidates(chain: list[str], classes: set[str], sources: set[str]) -> list[str]:
    """Return the folders of a path that could be named after a patient, without any class's name in them."""
    names = []
    for name in chain:
        words = " ".join(words_of(name))
        is_source = name in sources or names_a_source(name)
        if words in classes or is_source or part_named(name) or _CONTAINER.fullmatch(words):
            continue
        rest = words
        for label in sorted(classes, key=len, reverse=True):
            if len(label) > 2 and not label.isdecimal():
                rest = f" {rest} ".replace(f" {label} ", " ").strip()
        if rest == words:
            names.append(name)
        elif not _CONTAINER.fullmatch(rest):
            names.append(rest)
    # One patient can come on two days, so a date counts only if no other folder does.
    return sorted(names, key=lambda name: bool(_DATE.fullmatch(" ".join(words_of(name)))))


def _plain_patient(name: str) -> str:
    """Return a folder's own name if it is only a patient's number, and else the patient that it holds."""
    patient = patient_named(name)
    return name if patient and id_key(name) == id_key(patient) else patient


def _holds_patients(names: pd.Series, below: pd.Series) -> bool:
    """Return whether a few folders, such as towns, hold many others that are no visits or clips."""
    inner = [" ".join(words_of(name)) for name in below.unique() if name]
    are_visits = all(_VISIT.fullmatch(name) or _DATE.fullmatch(name) for name in inner)
    pairs = pd.DataFrame({"name": names, "below": below})[below != ""].drop_duplicates()
    count_again = pairs["below"].duplicated().any()
    return names[names != ""].nunique() < _ENOUGH <= len(inner) and not (are_visits and count_again)


def _are_patients(names: pd.Series, labels: pd.Series, fewest: int, beside: pd.Series) -> bool:
    """Return whether these folders look like patients, and not like sources, classes or one folder for each frame."""
    sizes = names[names != ""].value_counts()
    if sizes.empty or sizes.max() == 1:
        return False
    if (beside != "").any():
        return True
    in_own_class = pd.DataFrame({"name": names, "label": labels})[names != ""].value_counts().groupby("name").max()
    are_classes = len(sizes) <= labels.nunique() and in_own_class.sum() > 0.9 * sizes.sum()
    return len(sizes) >= fewest and not are_classes


def _as_in_column(found: pd.Series, recorded: pd.Series) -> pd.Series:
    """Where other frames of a folder have their patient in a column, the whole folder takes that name."""
    both = (found != "") & (recorded != "")
    by_folder = dict(zip(found[both], recorded[both], strict=True))
    return found.map(lambda name: by_folder.get(name, name))
