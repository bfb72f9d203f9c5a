"""Joining frame tables as one, and renaming their classes."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from wce_lightning.data.sources.file_names import KVASIR_NAME, common_spellings, originals
from wce_lightning.data.table import FrameTable
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded, readable
from wce_lightning.vocabulary import CLASS_ROLES, match_name, role_by_name


def join(roots: list[Path], tables: list[FrameTable]) -> FrameTable:
    names = [readable(root.stem if root.is_file() else root.name) for root in roots]
    if len(set(names)) < len(names):
        names = [f"{position}-{name}" for position, name in enumerate(names, 1)]
    named = list(zip(names, tables, strict=True))
    joined = pd.concat([_under(name, table.frames) for name, table in named], ignore_index=True)
    if (twice := joined["file"].duplicated()).any():
        raise InputError(f"{joined['file'][twice].iloc[0]} is in two of the joined sets. List each frame once.")
    notes = [f"{name}: {note}" for name, table in named for note in table.notes]
    for column in ("patient", "video"):
        ids = pd.Series(joined[column].unique()).str.partition("/")[2].map(folded)
        if len(shared := ids[ids.duplicated() & (ids != "")].unique()):
            notes.append(
                f"Warning: the {column} {first_few(shared)} is in more than one of the joined sets, and counts as a "
                "different one in each. If they are the same, list the frames in one manifest."
            )
            break
    spelling = common_spellings(joined["label"], "the joined sets' classes", notes)
    if spelling:
        joined["label"] = joined["label"].replace(spelling)
        for column in ("labels", "unknown"):
            spelt = {one: tuple(spelling.get(name, name) for name in one) for one in joined[column].unique()}
            joined[column] = joined[column].map(spelt.get)
    return FrameTable(
        joined,
        " + ".join(table.layout for table in tables),
        tuple(notes),
        [f"{name}/{image}" for name, table in named for image in table.unlisted],
        {spelling.get(name, name): role for table in tables[::-1] for name, role in table.roles.items()},
        {spelling.get(name, name): title for table in tables[::-1] for name, title in table.titles.items()},
        joined=True,
    )


def _under(name: str, frames: pd.DataFrame) -> pd.DataFrame:
    # Patient 1 of one set is not patient 1 of another, but Kvasir's video ids are global.
    local_video = (frames["video"] != "") & ~originals(frames["path"]).str.fullmatch(".*" + KVASIR_NAME)
    return frames.assign(
        path=f"{name}/" + frames["path"],
        patient=frames["patient"].mask(frames["patient"] != "", f"{name}/" + frames["patient"]),
        video=frames["video"].mask(local_video, f"{name}/" + frames["video"]),
        source=(f"{name}/" + frames["source"]).str.rstrip("/"),
    )


def relabel(table: FrameTable, label_map: Mapping[str, str | None]) -> FrameTable:
    """Rename classes, or drop those mapped to None. The key `*` stands for every class that is not named."""
    wanted = {
        match_name(str(old), table.classes) or str(old): None if new is None else str(new)
        for old, new in label_map.items()
    }
    notes = [*table.notes, *_absent_keys(table.classes, wanted)]
    new = {label: wanted.get(label, wanted.get("*", label)) for label in table.classes}
    frames = table.frames.assign(label=table.frames["label"].map(new))
    if dropped := [label for label, name in new.items() if name is None]:
        notes.append(f"The label map leaves out {frames['label'].isna().sum():,} frames of {first_few(dropped, 20)}.")
    roles = {name: role for name, role in table.roles.items() if name not in new}  # of labels beside the rarest
    titles = {}
    for name in dict.fromkeys(filter(None, new.values())):
        sources = {old: table.roles.get(old, role_by_name(old)) for old in new if new[old] == name}
        role = _merged_role(name, set(sources.values()))
        if role != "lesion" or sources.keys() & table.roles.keys():
            roles[name] = role
        if role == "lesion" and (others := [old for old in sources if sources[old] not in ("lesion", "normal")]):
            notes.append(f"Warning: the label map makes {first_few(others)} part of {name}, which counts as a lesion.")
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
    if slips := [
        old for old in absent if wanted[old] not in reached or get_close_matches(folded(old), unnamed, 1, 0.7)
    ]:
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
