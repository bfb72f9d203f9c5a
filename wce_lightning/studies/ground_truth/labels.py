"""The labelled frames that a scan is scored against: a table of frames and labels, or Galar's label files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wce_lightning.console import note
from wce_lightning.data.labels.label_matrix import PRESENT
from wce_lightning.data.sources.manifest.columns import Columns
from wce_lightning.data.sources.manifest.sheets import find_sheet, has_columns, header_of, whole_numbers
from wce_lightning.data.sources.public import galar
from wce_lightning.data.studies.camera import camera_name
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded
from wce_lightning.text import uncell

_COLUMNS = Columns(dict.fromkeys(("path", "patient", "fold", "mask", "section")))  # those that say nothing here
_MOST_CAMERAS = 4


class Truth(NamedTuple):
    """One study's labels, with the frame numbers that their file has."""

    rows: pd.DataFrame  # `frame` and `label`; a frame has a row for each of its labels
    listed: pd.Series | None = None  # of a Galar file: the `index` of each of its rows, by the row's `frame`


def read_labels(path: Path, studies: Sequence[str]) -> dict[str, Truth]:
    """Return the labels of each of these studies that they name, by its name or its file's, and of its cameras."""
    if path.is_dir():
        files = _galar_files(path)
        if not files:
            raise InputError(f"{path} holds no Galar label files, such as Labels/1.csv. Name a table of labels.")
    elif header_of(path, _is_header) or not has_columns(path, ("frame", "index")):
        return _table(path, studies)
    elif path.stem.isdecimal() and any(map(str.isdecimal, studies)):
        files = {int(path.stem): path}
    elif len(studies) == 1:
        return {studies[0]: read_galar(path)}
    else:
        raise InputError(f"{path} does not say which study it labels. Name each study by its number in Galar.")
    found = {name: read_galar(files[int(name)]) for name in studies if name.isdecimal() and int(name) in files}
    if not found:
        raise InputError(
            f"{path} labels study {first_few(files)}, but the studies are {first_few(studies)}. Use their names."
        )
    return found


def read_galar(file: Path) -> Truth:
    """Return the labels in one of Galar's files. RARE-VISION counts frames by its `index` column."""
    marks = galar.read_study(file)
    rows, columns = np.nonzero(marks.to_numpy() == PRESENT)
    sheet = pd.read_csv(file, usecols=lambda name: name.strip().lower() in ("frame", "index"))
    sheet = sheet.rename(columns=lambda name: name.strip().lower()).dropna(subset="frame")
    index = pd.to_numeric(sheet["index"], errors="coerce") if "index" in sheet else pd.Series(range(len(sheet)))
    if not (index >= 0).all():
        raise InputError(f"{file} has a row whose `index` is no count of frames. Restore it from the download.")
    listed = pd.Series(index.to_numpy(int), sheet["frame"].to_numpy(int))
    labels = pd.DataFrame({"frame": marks.index[rows], "label": marks.columns[columns]})
    return Truth(labels, listed[~listed.index.duplicated()])


def galar_file_beside(study: Path) -> Path | None:
    """Return the label file of a study's folder that lies in Galar's download, at its top or in an archive's folder."""
    if not study.is_dir() or not study.name.isdecimal():
        return None
    for root in study.parents:
        for metadata in root.glob("[Gg]alar_labels_and_metadata"):
            return _galar_files(metadata).get(int(study.name))
        if not root.name.lower().startswith("galar_frames"):
            break
    return None


def _galar_files(folder: Path) -> dict[int, Path]:
    files = (file for place in ("", "[Ll]abels/", "*/[Ll]abels/") for file in folder.glob(f"{place}*.csv"))
    return {int(file.stem): file for file in sorted(files) if file.stem.isdecimal()}


def _is_header(keys: list[str]) -> bool:
    return {"frame", "label"} <= _COLUMNS.find(keys).keys()


def _table(file: Path, studies: Sequence[str]) -> dict[str, Truth]:
    whole = find_sheet(file, _is_header, "the columns frame, label. Add one above the first frame")
    found = _COLUMNS.find(list(whole.headers))
    sheet = pd.DataFrame({name: whole.rows[key].map(uncell) for name, key in found.items()})
    empty = (sheet[["frame", "label"]] == "").any(axis=1)
    if empty.any():
        raise InputError(f"{file}, row {empty.idxmax()} lacks its frame or its label. Fill it in or delete the row.")
    sheet["frame"] = whole_numbers(file, sheet["frame"]).astype(int)
    unused = [header for key, header in whole.headers.items() if key not in found.values()] + whole.skipped
    if unused:
        note(f"Not used in {file.name}: {first_few(unused, 20)}.")
    if "video" not in sheet:
        if len(studies) > 1:
            raise InputError(f"{file} does not say which study a row is from. Add a `video` column.")
        return {studies[0]: Truth(sheet)}
    nameless = sheet["video"] == ""
    if nameless.any():
        raise InputError(f"{file}, row {nameless.idxmax()} names no video. Fill it in or delete the row.")
    cameras = [camera_name(study, number) for number in range(_MOST_CAMERAS, 0, -1) for study in studies]
    known = {folded(name): name for name in cameras}
    names = sheet["video"].map(lambda name: known.get(folded(name)) or known.get(folded(Path(name).stem)))
    if names.isna().all():
        raise InputError(
            f"{file} labels {first_few(sheet['video'].unique())}, but the studies are {first_few(studies)}. "
            "Use their names."
        )
    if names.isna().any():
        note(
            f"Not used in {file.name}: the rows of {first_few(sheet['video'][names.isna()].unique())}, "
            "not scanned here."
        )
    return {str(name): Truth(rows) for name, rows in sheet.groupby(names)}
