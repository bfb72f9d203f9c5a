"""Which source each frame has: the data set or hospital whose camera took it, under the name that results show."""

import re
from collections.abc import Mapping

import pandas as pd

from wce_lightning.data.sources.file_names import common_spellings
from wce_lightning.data.sources.ids import id_key, names_a_source, patient_named
from wce_lightning.data.table import FrameTable, part_named
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import natural_key
from wce_lightning.vocabulary import match_name

UNNAMED = "unnamed"
SINGLE_STUDIES = "single studies"  # their own names may be patients'
_MANY_FOLDERS = 5
_FILE_NAME = re.compile(r".*\.(avi|mp4|mpe?g|mov|mkv|wmv|webm|gvi|jpe?g|png|bmp|tiff?)", re.IGNORECASE)


def source_names(table: FrameTable, renamed: Mapping[str, str] | None = None) -> tuple[pd.Series, list[str]]:
    """Return the name of each frame's source, or "" for all if there is only one, and notes on what was guessed.

    The table's column `source` tells apart all that was filed apart. Here, parts of a split are one source, and so are
    all that hold a single patient or video. `renamed` gives sources other names, and `*` stands for all the rest.
    """
    frames = table.frames
    filed = {source: _own_name(source, table.joined) for source in frames["source"].unique()}
    if len(filed) == 1 and not renamed:
        return pd.Series("", frames.index, object), []
    spelling = common_spellings(filed.values(), "the sources", [])
    filed = {source: spelling.get(name, name) for source, name in filed.items()}

    recordings = _recordings(frames, filed)
    single = {name for name, ids in recordings.items() if _is_one_study(name, ids)}
    folders = _patients_folders(table, filed, recordings, single)
    names = {name: SINGLE_STUDIES if name in single or name in folders else name for name in recordings}
    chosen = _chosen_names(names, renamed or {})
    notes = []
    if guessed := [name for name in folders if name not in chosen]:
        notes.append(
            f"So many joined sets name no patient that each is taken for one study, not for a source: "
            f"{first_few(guessed)}. In training, data.sources can name them."
        )
    names |= chosen
    if len(set(names.values())) == 1:
        return pd.Series("", frames.index, object), notes
    return frames["source"].map({source: names[name] for source, name in filed.items()}), notes


def in_order(sources: pd.Series) -> list[str]:
    """Return the distinct names, in the order of the folds that hold them out."""
    return sorted(set(sources.unique()) - {""}, key=natural_key)


def _own_name(source: str, joined: bool) -> str:
    """A joined set's own sources count, if it has any. Of a path, only the end is kept."""
    whole, _, inner = source.partition("/") if joined else ("", "", source)
    inner = re.split(r"[/\\]", inner.strip().rstrip("/\\"))[-1]
    return next((name for name in (inner, whole) if name and not part_named(name)), UNNAMED)


def _recordings(frames: pd.DataFrame, filed: Mapping[str, str]) -> dict[str, set[str]]:
    """Return the patients or videos under each name. They include "" if some frames have neither."""
    found: dict[str, set[str]] = {}
    for source, patient, video in frames[["source", "patient", "video"]].drop_duplicates().itertuples(index=False):
        found.setdefault(filed[source], set()).add(id_key(patient or video))
    return found


def _is_one_study(name: str, recordings: set[str]) -> bool:
    if name == UNNAMED or names_a_source(name):
        return False
    return (len(recordings) == 1 and "" not in recordings) or bool(patient_named(name) or _FILE_NAME.fullmatch(name))


def _patients_folders(
    table: FrameTable, filed: Mapping[str, str], recordings: Mapping[str, set[str]], single: set[str]
) -> list[str]:
    """Return the joined sets that name no patient, if they are too many to be hospitals and are not named like any."""
    whole_sets = {name for source, name in filed.items() if table.joined and "/" not in source} - single - {UNNAMED}
    folders = [name for name in whole_sets if recordings[name] == {""} and not names_a_source(name)]
    return sorted(folders, key=natural_key) if len(folders) >= _MANY_FOLDERS else []


def _chosen_names(names: Mapping[str, str], renamed: Mapping[str, str]) -> dict[str, str]:
    """Return the user's name for each source that has one. `names` maps the sources as filed to their usual names."""
    known = {*names, *names.values()}
    typed = {old: "*" if old == "*" else match_name(str(old), known) for old in renamed}
    if unknown := [old for old, name in typed.items() if name is None]:
        sources = sorted(set(names.values()), key=natural_key)
        raise InputError(
            f"data.sources names {first_few(unknown)}, but the sources are {first_few(sources, 20)}. "
            "Correct the spelling or remove the entry."
        )
    if wrong := [repr(new) for new in renamed.values() if not str(new or "").strip() or re.search(r"[/\\]", str(new))]:
        raise InputError(f"data.sources gives the name {first_few(wrong)}. Use a word that a report may show.")
    wanted = {typed[old]: match_name(str(new), known) or str(new) for old, new in renamed.items()}
    chosen = {name: wanted.get(name) or wanted.get(usual) or wanted.get("*") for name, usual in names.items()}
    return {name: new for name, new in chosen.items() if new}
