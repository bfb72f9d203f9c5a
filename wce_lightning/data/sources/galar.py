"""Galar: `labels/<study>.csv` with a 0/1 column for each label, and `Galar_Frames_*/<study>/`."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.images import entries, is_image
from wce_lightning.data.sources.sheets import column_key
from wce_lightning.data.table import FrameTable, frame_table, several_labels_note
from wce_lightning.errors import InputError

_FIRST_TEST_STUDY = 61
# These columns say where the capsule is or how well it sees. All other 0/1 columns are findings.
_NOT_FINDINGS = {
    *("frame", "index", "section", "mouth", "esophagus", "stomach", "small_intestine", "colon"),
    *("z_line", "pylorus", "ampulla_of_vater", "ileocecal_valve"),
    *("bubbles", "dirt", "no_view", "reduced_view", "good_view"),
}


def matches(root: Path) -> bool:
    return bool(_label_files(root))


def read(root: Path) -> FrameTable:
    studies = {study: _read_marks(file) for study, file in _label_files(root).items()}
    totals = pd.concat([marks.sum() for marks in studies.values()]).groupby(level=0).sum()
    rarest_first = list(totals.sort_values(kind="stable").index)
    labels = np.array([*rarest_first, "normal"], object)
    folders = {
        int(name): folder
        for archive_name, archive in entries(root).items()
        if archive_name.startswith("galar_frames")
        for name, folder in entries(archive).items()
        if name.isdecimal()
    }
    parts, strays, several = [], [], 0
    for study, marks in studies.items():
        found = marks.reindex(columns=rarest_first, fill_value=False).to_numpy(bool)
        several += int((found.sum(1) > 1).sum())
        first = np.column_stack([found, np.ones(len(found), bool)]).argmax(1)
        on_disk = _frame_files(root, folders[study]) if study in folders else {}
        paths = [on_disk.get(n) or f"Galar_Frames/{study}/frame_{n:06d}.PNG" for n in marks.index.tolist()]
        strays += [on_disk[number] for number in sorted(on_disk.keys() - set(marks.index))]
        fold = "test" if study >= _FIRST_TEST_STUDY else "train"
        part = pd.DataFrame({"path": paths, "label": labels[first], "frame": marks.index})
        parts.append(part.assign(video=str(study), fold=fold))
    notes = [several_labels_note(several)] if several else []
    return frame_table(root, pd.concat(parts), "Galar", notes, strays)


def _label_files(root: Path) -> dict[int, Path]:
    folder = entries(root).get("labels")
    names = entries(folder) if folder else {}
    return dict(sorted((int(n[:-4]), f) for n, f in names.items() if re.fullmatch(r"[0-9]+\.csv", n)))


def _read_marks(file: Path) -> pd.DataFrame:
    """One boolean column for each finding, indexed by frame number."""
    try:
        sheet = pd.read_csv(file, low_memory=False).dropna(how="all")
        sheet.columns = sheet.columns.str.strip().str.lower()
        sheet.index = pd.Index(sheet["frame"].astype(int))
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{file} is not a Galar label file with a `frame` column of numbers ({error}). "
            "Restore it from the download."
        ) from error
    findings = [n for n in sheet.columns if column_key(n) not in _NOT_FINDINGS and "unnamed" not in n]
    return sheet[findings].apply(pd.to_numeric, errors="coerce") == 1


def _frame_files(root: Path, folder: Path) -> dict[int, str]:
    prefix = folder.relative_to(root).as_posix()
    numbered = (re.fullmatch(r"frame_([0-9]+)\.\w+", name) for name in os.listdir(folder) if is_image(name))
    return {int(match[1]): f"{prefix}/{match[0]}" for match in numbered if match}
