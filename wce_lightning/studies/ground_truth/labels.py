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
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded
from wce_lightning.text import uncell

_COLUMNS = Columns(dict.fromkeys(("path", "patient", "fold", "mask", "section")))  # those that say nothing here


class Truth(NamedTuple):
    rows: pd.DataFrame  # `frame` and `label`; a frame has a row for each of its labels
    listed: np.ndarray | None = None  # of a Galar file: the frame of each of its rows, which is a file's number


def read_labels(path: Path, studies: Sequence[str]) -> dict[str, Truth]:
    """For each study that the labels name, by name or by file name."""
    if path.is_dir():
        found_files = (file for place in ("", "[Ll]abels/", "*/[Ll]abels/") for file in path.glob(f"{place}*.csv"))
        files = {int(file.stem): file for file in sorted(found_files) if file.stem.isdecimal()}
        if not files:
            raise InputError(f"{path} holds no Galar label files, such as Labels/1.csv. Name a table of labels.")
    elif header_of(path, _is_header) or not has_columns(path, ("frame", "index")):
        return _table(path, studies)
    elif path.stem.isdecimal() and any(map(str.isdecimal, studies)):
        files = {int(path.stem): path}
    elif len(studies) == 1:
        return {studies[0]: _galar(path)}
    else:
        raise InputError(f"{path} does not say which study it labels. Name each study by its number in Galar.")
    found = {name: _galar(files[int(name)]) for name in studies if name.isdecimal() and int(name) in files}
    if not found:
        raise InputError(
            f"{path} labels study {first_few(files)}, but the studies are {first_few(studies)}. Use their names."
        )
    return found


def _galar(file: Path) -> Truth:
    marks = galar.read_study(file)
    rows, columns = np.nonzero(marks.to_numpy() == PRESENT)
    return Truth(pd.DataFrame({"frame": marks.index[rows], "label": marks.columns[columns]}), marks.index.to_numpy())


def _is_header(keys: list[str]) -> bool:
    return {"frame", "label"} <= _COLUMNS.find(keys).keys()


def _table(file: Path, studies: Sequence[str]) -> dict[str, Truth]:
    whole = find_sheet(file, _is_header, "the columns frame, label. Add one above the first frame")
    found = _COLUMNS.find(list(whole.headers))
    sheet = pd.DataFrame({name: whole.rows[key].map(uncell) for name, key in found.items()})
    if (empty := (sheet[["frame", "label"]] == "").any(axis=1)).any():
        raise InputError(f"{file}, row {empty.idxmax()} lacks its frame or its label. Fill it in or delete the row.")
    sheet["frame"] = whole_numbers(file, sheet["frame"]).astype(int)
    if unused := [header for key, header in whole.headers.items() if key not in found.values()] + whole.skipped:
        note(f"Not used in {file.name}: {first_few(unused, 20)}.")
    if "video" not in sheet:
        if len(studies) > 1:
            raise InputError(f"{file} does not say which study a row is from. Add a `video` column.")
        return {studies[0]: Truth(sheet)}
    if (nameless := sheet["video"] == "").any():
        raise InputError(f"{file}, row {nameless.idxmax()} names no video. Fill it in or delete the row.")
    known = {folded(name): name for name in studies}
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
