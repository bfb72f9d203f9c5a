"""Joining frame tables as one, and renaming their classes."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from wce_lightning.data.labels.public_names import fitted_to
from wce_lightning.data.sources.cleaning import respelt
from wce_lightning.data.sources.file_names import common_spellings
from wce_lightning.data.sources.ids import id_key, patient_named
from wce_lightning.data.table import FrameTable, part_named
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded, readable
from wce_lightning.vocabulary import CLASS_ROLES, match_name, role_by_name


def join(roots: list[Path], tables: list[FrameTable]) -> FrameTable:
    """Return one table of the sets that were read from `roots`. Each path starts with the name of its set.

    An id that occurs in two sets is one patient: joining two by mistake costs little, and splitting one is a leak.
    """
    own_names = [readable(root.stem if root.is_file() else root.name) for root in roots]
    names = own_names
    if len(set(names)) < len(names):
        names = [f"{position}-{name}" for position, name in enumerate(names, 1)]
    named = list(zip(names, tables, strict=True))
    parts = [_under(name, own, table.frames) for own, (name, table) in zip(own_names, named, strict=True)]
    notes = [f"{name}: {note}" for name, table in named for note in table.notes]
    notes += _on_shared_ids(parts)
    frames = pd.concat(parts, ignore_index=True)
    spelling = common_spellings(frames["label"], "the joined sets' classes", notes)
    first_wins = tables[::-1]
    return FrameTable(
        frames=respelt(frames, spelling),
        layout=" + ".join(table.layout for table in tables),
        notes=tuple(notes),
        unlisted=[f"{name}/{image}" for name, table in named for image in table.unlisted],
        roles={spelling.get(name, name): role for table in first_wins for name, role in table.roles.items()},
        titles={spelling.get(name, name): title for table in first_wins for name, title in table.titles.items()},
        joined=True,
    )


def _under(name: str, own_name: str, frames: pd.DataFrame) -> pd.DataFrame:
    """Put a set's name before its paths and sources. A set called `test` or `p07` says so of its frames."""
    has_id = (frames["patient"] != "") | (frames["video"] != "")
    return frames.assign(
        path=f"{name}/" + frames["path"],
        source=(f"{name}/" + frames["source"]).str.rstrip("/"),
        patient=frames["patient"].where(has_id, patient_named(own_name)),
        fold=frames["fold"].where(frames["fold"] != "", part_named(own_name)),
    )


def _on_shared_ids(parts: list[pd.DataFrame]) -> list[str]:
    for column in ("patient", "video"):
        by_set = [{id_key(name): name for name in part[column].unique() if name} for part in parts]
        ids = pd.concat([pd.Series(names, dtype=object) for names in by_set])
        shared = ids[ids.index.duplicated()].unique()
        if len(shared):
            return [f"The {column} {first_few(shared)} is in more than one of the joined sets, and stays on one side."]
    return []


def relabel(table: FrameTable, label_map: Mapping[str, str | None]) -> FrameTable:
    """Rename classes, or drop those mapped to None. The key `*` stands for every class that is not named."""
    wanted = {
        match_name(str(old), table.classes) or str(old): None if new is None else str(new)
        for old, new in fitted_to(label_map, table.classes).items()
    }
    notes = [*table.notes, *_absent_keys(table.classes, wanted)]
    new = {label: wanted.get(label, wanted.get("*", label)) for label in table.classes}
    frames = table.frames.assign(label=table.frames["label"].map(new))
    dropped = [label for label, name in new.items() if name is None]
    if dropped:
        notes.append(f"The label map leaves out {frames['label'].isna().sum():,} frames of {first_few(dropped, 20)}.")
    roles = {name: role for name, role in table.roles.items() if name not in new}  # of labels beside the rarest
    titles = {}
    for name in dict.fromkeys(filter(None, new.values())):
        sources = {old: table.roles.get(old, role_by_name(old)) for old in new if new[old] == name}
        role = _merged_role(name, set(sources.values()))
        if role != "lesion" or sources.keys() & table.roles.keys():
            roles[name] = role
        no_lesions = [old for old in sources if sources[old] not in ("lesion", "normal")]
        if role == "lesion" and no_lesions:
            notes.append(
                f"Warning: the label map makes {first_few(no_lesions)} part of {name}, which counts as a lesion."
            )
        if list(sources) == [name] and name in table.titles:
            titles[name] = table.titles[name]
    kept = frames.dropna(subset="label").reset_index(drop=True)
    return replace(table, frames=kept, notes=tuple(notes), roles=roles, titles=titles)


def _absent_keys(classes: list[str], wanted: Mapping[str, str | None]) -> list[str]:
    """A map may list two spellings of a class, of which the data has one. Any other unknown name is a slip."""
    present = set(classes)
    absent = [old for old in wanted if old != "*" and old not in present]
    reached = {wanted[old] for old in present & wanted.keys()} - {None}
    unnamed = {folded(name) for name in present - wanted.keys()}
    slips = [old for old in absent if wanted[old] not in reached or get_close_matches(folded(old), unnamed, 1, 0.7)]
    if slips:
        raise InputError(
            f"data.label_map names {first_few(slips)}, but the classes are {first_few(classes, 20)}. "
            "Correct the spelling or remove the entry."
        )
    return [f"The label map also names {first_few(absent, 20)}, which the data does not have."] if absent else []


def _merged_role(name: str, roles: set[str]) -> str:
    """A new name that says what it is decides. Otherwise a class that holds any lesion is a lesion."""
    if name in CLASS_ROLES:
        return name
    if role_by_name(name) != "lesion":
        return role_by_name(name)
    return next(role for role in ("lesion", *CLASS_ROLES) if role in roles)
