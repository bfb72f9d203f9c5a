"""Galar: `Labels/<study>.csv` with a 0/1 column for each label, and a folder of frames for each study."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.frames.images import entries, is_image
from wce_lightning.data.labels.label_matrix import ABSENT, PRESENT, UNKNOWN, names_where, rarest
from wce_lightning.data.table import FrameTable, frame_table, same_tuple, several_labels_note
from wce_lightning.errors import InputError, first_few
from wce_lightning.vocabulary import GOOD_VIEW, plain_name, role_by_name

_FIRST_TEST_STUDY = 61
_METADATA = "galar_labels_and_metadata"
_FRAME_NAME = re.compile(r"frame_([0-9]+)\.\w+", re.IGNORECASE)


def matches(root: Path) -> bool:
    """Return whether `root` holds Galar's label files."""
    return bool(_label_files(root))


def read(root: Path) -> FrameTable:
    """Read every study. `label` is a frame's rarest finding, and `labels` has them all, with anatomy and view."""
    studies = {study: read_study(file) for study, file in _label_files(root).items()}
    if root.name.lower() == _METADATA and not _study_folders(root):
        root = root.parent
    folders = _study_folders(root)
    notes: list[str] = []
    studies = _unpacked(studies, folders, notes)

    parts = []
    strays = []
    for study, marks in studies.items():
        paths, unlabelled = _paths(root, study, folders.get(study), marks.index.tolist())
        strays += unlabelled
        fold = "test" if study >= _FIRST_TEST_STUDY else "train"
        parts.append(pd.DataFrame({"path": paths, "frame": marks.index, "video": str(study), "fold": fold}))

    names = sorted({name for marks in studies.values() for name in marks})
    every = np.concatenate([marks.reindex(columns=names, fill_value=UNKNOWN) for marks in studies.values()])
    roles = {name: role_by_name(name) for name in names}
    findings = [name for name in names if roles[name] == "lesion"]
    found = every[:, np.isin(names, findings)] == PRESENT
    with_several = int((found.sum(1) > 1).sum())
    if with_several:
        notes.append(several_labels_note(with_several))
    rows = pd.concat(parts).assign(
        label=rarest(found, findings, "normal"),
        labels=names_where(every == PRESENT, names),
        unknown=names_where(every == UNKNOWN, names),
        judged=same_tuple(names, len(every)),
    )
    return frame_table(root, rows, "Galar", notes, strays, roles=roles)


def _unpacked(studies: dict[int, pd.DataFrame], folders: dict[int, Path], notes: list[str]) -> dict[int, pd.DataFrame]:
    """Return the studies that have frames, or all if none has. Few people unpack every archive of ten studies."""
    with_frames = {study: marks for study, marks in studies.items() if study in folders}
    absent = sorted(studies.keys() - folders.keys())
    if with_frames and absent:
        notes.append(f"Study {first_few(absent, 10)} has labels but no folder of frames, and is left out.")
    unlabelled = sorted(folders.keys() - studies.keys())
    if unlabelled:
        notes.append(f"Study {first_few(unlabelled, 10)} has frames but no label file, and is left out.")
    return with_frames or studies


def _paths(root: Path, study: int, folder: Path | None, numbers: list[int]) -> tuple[list[str], list[str]]:
    """Return the path of each labelled frame, on the disk or not, and the paths of the study's other frames."""
    on_disk = _frame_files(root, folder) if folder else {}
    prefix = folder.relative_to(root).as_posix() if folder else study
    paths = [on_disk.pop(number, "") or f"{prefix}/frame_{number:06d}.PNG" for number in numbers]
    return paths, [on_disk[number] for number in sorted(on_disk)]


def read_study(file: Path) -> pd.DataFrame:
    """Return a study's marks: one column for each label, sections included, indexed by frame number."""
    sheet = _read_sheet(file)
    marks = {
        name: _marks(file, sheet[name])
        for name in sheet
        if name not in ("frame", "index", "section") and not name.startswith("unnamed")
    }
    if "section" in sheet and not any(role_by_name(name) == "section" for name in marks):
        section = sheet["section"].dropna().astype(str).str.strip().str.lower().reindex(sheet.index)
        marks |= {name: section == name for name in section.dropna().unique() if role_by_name(name) == "section"}
    table = pd.DataFrame(marks, sheet.index).astype(np.int8)
    # The makers judged the view in six studies only. In the others, its columns hold zeros that say nothing.
    view = [name for name in table if role_by_name(name) == "poor_view" or plain_name(name) == GOOD_VIEW]
    if not (table[view] == PRESENT).any(axis=None):
        table[view] = np.int8(UNKNOWN)
    return table.set_axis(sheet["frame"].to_numpy())


def _read_sheet(file: Path) -> pd.DataFrame:
    try:
        sheet = pd.read_csv(file, low_memory=False, skip_blank_lines=False).dropna(how="all")
        sheet.columns = sheet.columns.str.strip().str.lower()
        sheet["frame"] = sheet["frame"].astype(int)
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{file} is not a Galar label file with a `frame` column of numbers ({error}). "
            "Restore it from the download."
        ) from error
    if sheet["frame"].duplicated().any():
        sheet = sheet.drop_duplicates(sheet.columns.difference(["index"]))
    twice = sheet["frame"].duplicated()
    if twice.any():
        raise InputError(f"{file} gives frame {sheet['frame'][twice].iloc[0]} two sets of labels. Keep one row.")
    return sheet


def _marks(file: Path, cells: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    wrong = cells.notna() & ~numbers.isin((PRESENT, ABSENT, UNKNOWN))
    if wrong.any():
        row = wrong.idxmax()
        raise InputError(f"{file}, row {row + 2}: {cells.name} is {cells[row]}. Write 1, 0, or nothing for unknown.")
    return numbers.fillna(UNKNOWN)


def _label_files(root: Path) -> dict[int, Path]:
    """Return each study's label file, in the order of the studies' numbers."""
    metadata = entries(root).get(_METADATA, root)
    folder = entries(metadata).get("labels")
    content = entries(folder) if folder else {}
    files = {int(file.stem): file for name, file in content.items() if re.fullmatch(r"[0-9]+\.csv", name)}
    return dict(sorted(files.items()))


def _study_folders(root: Path) -> dict[int, Path]:
    """Return each study's folder. It lies at the top or in its archive's folder, which may be there twice."""
    found: dict[int, Path] = {}
    for name, path in entries(root).items():
        if name.startswith("galar_frames"):
            inside = _study_folders(path)
        else:
            inside = {int(name): path} if name.isdecimal() and path.is_dir() else {}
        for study in inside.keys() & found.keys():
            raise InputError(f"Study {study} is in both {found[study]} and {inside[study]}. Move one of them away.")
        found |= inside
    return found


def _frame_files(root: Path, folder: Path) -> dict[int, str]:
    prefix = folder.relative_to(root).as_posix()
    numbered = (_FRAME_NAME.fullmatch(name) for name in os.listdir(folder) if is_image(name))
    return {int(match[1]): f"{prefix}/{match[0]}" for match in numbered if match}
