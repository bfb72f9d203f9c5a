"""From the rows as they were filed to one row for each labelled frame.

People leave frames untagged, copy a frame into the folder of each of its classes, and correct a label in a second
manifest. The readers report those rows as they find them, and this step settles them.
"""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.frames.images import read_image
from wce_lightning.data.sources.file_names import common_spellings
from wce_lightning.data.table import FrameTable, rarest_first, several_labels_note
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded
from wce_lightning.storage.files import digest
from wce_lightning.text import counted
from wce_lightning.vocabulary import is_untagged, match_name, plain_name, role_by_name

_MOST_OPENED = 200_000  # frames; in larger data, a frame is known by its path alone
_SEPARATOR = re.compile(r"[,|+&/\n]| and ")
_LISTS = ("labels", "unknown", "judged")
# Each with what marks a gap in it.
_PLACE = {"patient": "", "video": "", "frame": -1, "fold": "", "mask": "", "boxes": (), "section": ""}


def cleaned(table: FrameTable, named: Collection[str] = ()) -> FrameTable:
    """Return the table without untagged frames, with one spelling for each label, and with each frame once.

    `named` are the classes that the user's settings name. Such a class stays, even if it is called `no_label`.
    """
    if table.settled:
        return table
    notes = list(table.notes)
    named = [str(name) for name in named]
    frames = _without_untagged(table.frames, named, notes)
    frames = _with_lists_split(frames, [*named, *table.roles], notes)
    frames = _with_one_spelling(frames, table.joined, notes)
    frames = _with_each_frame_once(frames, table, notes)
    return replace(table, frames=frames.reset_index(drop=True), notes=tuple(notes), settled=True)


def _without_untagged(frames: pd.DataFrame, named: list[str], notes: list[str]) -> pd.DataFrame:
    names = {name for labels in frames["labels"].unique() for name in labels}
    untagged = {name for name in names if is_untagged(name) and match_name(name, named) is None}
    if not untagged:
        return frames
    rest = frames["labels"].map(lambda labels: tuple(name for name in labels if name not in untagged))
    affected = frames["label"].isin(untagged)
    left_out = affected & (rest.map(len) == 0)
    notes.append(f"Untagged, and so left out: {counted(left_out.sum(), 'frame')} of {first_few(sorted(untagged))}.")
    label = frames["label"].mask(affected, rest.map(lambda labels: labels[0] if labels else ""))
    return frames.assign(label=label, labels=rest)[~left_out]


def _with_lists_split(frames: pd.DataFrame, named: list[str], notes: list[str]) -> pd.DataFrame:
    """Read a label such as `ulcer, polyp` as two, if each of its parts is also a label by itself."""
    names = sorted({name for labels in frames["labels"].unique() for name in labels})
    lists = {}
    doubtful = []
    for name in names:
        parts = [part.strip(" []'\"") for part in _SEPARATOR.split(name)]
        if len(parts) < 2 or match_name(name, named):
            continue
        labels = [label for label in (match_name(part, names) for part in parts) if label]
        if len(labels) == len(parts):
            lists[name] = labels
        elif labels:
            doubtful.append(name)
    if doubtful:
        notes.append(
            f"Warning: {first_few(map(repr, doubtful))} is read as one class, since a part of it is no label by "
            "itself. If it means several labels, put ; between them."
        )
    if not lists:
        return frames
    order = rarest_first(frames["label"])

    def split(labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part for name in labels for part in lists.get(name, [name])))

    rarest = {name: next((one for one in order if one in parts), parts[0]) for name, parts in lists.items()}
    notes.append(f"Read as several labels: {first_few(map(repr, lists))}.")
    notes.append(several_labels_note(int(frames["label"].isin(lists).sum())))
    return frames.assign(label=frames["label"].replace(rarest), labels=frames["labels"].map(split))


def _with_one_spelling(frames: pd.DataFrame, joined: bool, notes: list[str]) -> pd.DataFrame:
    """Spell each section one way wherever it is named, and each label one way in all of the joined sets."""
    in_column = set(frames["section"].unique()) - {""}
    in_lists = [name for column in _LISTS for names in frames[column].unique() for name in names]
    spelling = common_spellings(in_lists, "the joined sets' labels", notes) if joined else {}
    sections = {plain_name(name) for name in in_column}
    variants: dict[str, list[str]] = {}
    for name in sorted(in_column.union(in_lists)):
        if plain_name(name) in sections or role_by_name(name) == "section":
            variants.setdefault(plain_name(name), []).append(name)
    for plain, alike in variants.items():
        kept = plain if plain in alike else alike[0]
        spelling |= dict.fromkeys(alike, kept)
        if len(alike) > 1:
            notes.append(f"The sections {first_few(map(repr, alike))} are read as {kept!r}.")
    return respelt(frames, spelling)


def respelt(frames: pd.DataFrame, spelling: dict[str, str]) -> pd.DataFrame:
    """Return the frames with their labels and sections renamed by `spelling`."""
    changes = {old: new for old, new in spelling.items() if old != new}
    if not changes:
        return frames
    frames = frames.assign(label=frames["label"].replace(changes), section=frames["section"].replace(changes))
    for column in _LISTS:
        lists = {names: tuple(changes.get(name, name) for name in names) for names in frames[column].unique()}
        frames[column] = frames[column].map(lists.get)
    return frames


def _with_each_frame_once(frames: pd.DataFrame, table: FrameTable, notes: list[str]) -> pd.DataFrame:
    """Merge the rows of a frame that is in several class folders, or in several of the joined sets."""
    frames = frames.reset_index(drop=True)
    sets = frames["source"].str.partition("/")[0].to_numpy() if table.joined else np.full(len(frames), "")
    in_class_folder = _in_class_folder(frames)
    candidates = frames if table.joined else frames[in_class_folder]
    repeated = _same_frames(candidates, sets[candidates.index], open_files=len(frames) <= _MOST_OPENED)
    if not repeated:
        return frames

    rank = {name: place for place, name in enumerate(rarest_first(frames["label"]))}
    authority = _authority(pd.unique(sets), table.layout)
    columns = {name: frames[name].tolist() for name in ("path", "label", *_LISTS, *_PLACE)}
    dropped: set[int] = set()
    refiled: list[str] = []
    relisted: list[str] = []
    corrected: list[str] = []
    for rows in repeated:
        first_in_set = {}
        for name in dict.fromkeys(sets[rows]):
            own = [row for row in rows if sets[row] == name]
            filed = sorted((row for row in own if in_class_folder[row]), key=lambda row: rank[columns["label"][row]])
            first_in_set[name] = filed[0] if filed else own[0]
            if _is_one_frame_in_several_classes(columns, filed):
                columns["labels"][filed[0]] = tuple(dict.fromkeys(n for row in filed for n in columns["labels"][row]))
                _complete(columns, filed[0], filed[1:])
                dropped.update(filed[1:])
                refiled.append(columns["path"][filed[0]])
        if len(first_in_set) > 1:
            kept, *others = (first_in_set[name] for name in sorted(first_in_set, key=authority.__getitem__))
            last_word = others[-1]
            changed = set(columns["labels"][kept]) != set(columns["labels"][last_word])
            (corrected if changed else relisted).append(columns["path"][kept])
            for column in ("label", *_LISTS):
                columns[column][kept] = columns[column][last_word]
            _complete(columns, kept, others)
            dropped.update(row for row in rows if sets[row] != sets[kept])

    if refiled:
        notes.append(f"Filed in several class folders: {counted(len(refiled), 'frame')}: {first_few(refiled, 3)}.")
        notes.append(several_labels_note(len(refiled)))
    if corrected:
        notes.append(
            f"Another set corrects the label of {counted(len(corrected), 'frame')}: {first_few(corrected, 3)}."
        )
    if relisted:
        notes.append(f"In several sets, and counted once: {counted(len(relisted), 'frame')}: {first_few(relisted, 3)}.")
    merged = {name: pd.Series(values, dtype=frames[name].dtype) for name, values in columns.items()}
    return frames.assign(**merged).drop(index=list(dropped))


def _in_class_folder(frames: pd.DataFrame) -> np.ndarray:
    """Return a mask of the frames that lie below a folder with the name of their label."""
    if len(frames) > _MOST_OPENED:
        return np.zeros(len(frames), bool)
    places = list(zip((path.rpartition("/")[0] for path in frames["path"].tolist()), frames["label"], strict=True))
    inside = {(folder, label): folded(label) in map(folded, folder.split("/")) for folder, label in set(places)}
    return np.array([inside[place] for place in places], bool)


def _same_frames(frames: pd.DataFrame, sets: np.ndarray, open_files: bool) -> list[list[int]]:
    """Return the rows of each frame that occurs with several labels or in several sets.

    Only files that share their size with such a row are opened. Two blank files are not taken for one frame.
    """
    files = [os.path.normpath(file) for file in frames["file"].tolist()]
    rows = pd.DataFrame({"label": frames["label"], "set": sets, "file": files, "content": files}, frames.index)
    if open_files:
        rows = _in_several_places(rows.assign(size=[_size(file) for file in files]), "size")
        rows = _in_several_places(rows.assign(content=rows["file"].map(_content)), "content")
        examples = rows.drop_duplicates("content")
        blank = examples["content"][examples["file"].map(_is_blank).astype(bool)]
        rows = rows.assign(content=rows["content"].mask(rows["content"].isin(blank), rows["file"]))
    return [alike.index.tolist() for _, alike in _in_several_places(rows, "content").groupby("content", sort=False)]


def _in_several_places(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the rows whose value in `column` occurs with several labels or in several sets."""
    values = rows.drop_duplicates([column, "label", "set"])[column]
    return rows[rows[column].isin(values[values.duplicated()])]


def _is_blank(file: str) -> bool:
    try:
        pixels = read_image(file)
    except InputError:  # a later step reports it
        return True
    return bool((pixels == pixels[0, 0]).all())


def _size(file: str) -> int:
    """Return a file's size, or 0 if it is missing, which a later step reports."""
    try:
        return os.stat(file).st_size
    except (OSError, ValueError):
        return 0


def _content(file: str) -> str:
    try:
        return digest(Path(file))
    except (OSError, ValueError):  # a later step reports it
        return file


def _authority(sets: Iterable[str], layout: str) -> dict[str, tuple[bool, int]]:
    """Return a key by which the set whose label counts comes last: a manifest beats folders, and else the later."""
    layouts = layout.split(" + ")
    return {name: (layouts[place] == "manifest", place) for place, name in enumerate(sets)}


def _is_one_frame_in_several_classes(columns: dict[str, list], rows: list[int]) -> bool:
    """Equal files under two patients stay two rows, for the audit to report."""
    labels = {columns["label"][row] for row in rows}
    recordings = {(columns["patient"][row], columns["video"][row]) for row in rows} - {("", "")}
    return len(labels) > 1 and len(recordings) <= 1


def _complete(columns: dict[str, list], kept: int, others: list[int]) -> None:
    """Fill the gaps in the `kept` row from the frame's other rows. If one is a test frame, so is the kept one."""
    for column, gap in _PLACE.items():
        values = [columns[column][row] for row in (kept, *others)]
        columns[column][kept] = next((value for value in values if value != gap), gap)
    if any(columns["fold"][row] == "test" for row in others):
        columns["fold"][kept] = "test"
