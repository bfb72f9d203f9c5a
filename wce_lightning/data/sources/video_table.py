"""Videos with a table of `video`, `frame` and `label`. The labelled frames are decoded into the cache."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from wce_lightning.data.frames.images import is_video
from wce_lightning.data.sources.ids import patient_named
from wce_lightning.data.sources.manifest.columns import Columns
from wce_lightning.data.sources.manifest.label_cells import mark_columns
from wce_lightning.data.sources.manifest.paths import Locator
from wce_lightning.data.sources.manifest.reader import checked_rows, manifest_of
from wce_lightning.data.sources.manifest.sheets import find_sheet, first_cells, header_of, whole_numbers
from wce_lightning.data.studies.camera import Place
from wce_lightning.data.table import FrameTable, frame_table, note_unused
from wce_lightning.errors import InputError, first_few
from wce_lightning.names import folded, readable
from wce_lightning.text import uncell

LAYOUT = "videos"
_CAMERA = re.compile(r"(.+)-camera([1-9])")


def matches(file: Path, columns: Columns) -> bool:
    """Return whether a table numbers frames of videos, and names no image of them."""
    keys = header_of(file, partial(_is_header, columns))
    if not keys:
        return False
    path_key = columns.find(keys).get("path")
    if path_key is None:
        return True
    return any(map(is_video, first_cells(file, partial(_is_header, columns), path_key)))


def read(file: Path, columns: Columns) -> FrameTable:
    """Read the table as a manifest of the stills. A video is named by its path, or by its name if that is unique."""
    sheet = find_sheet(file, partial(_is_header, columns), "the columns video, frame, label")
    found = columns.find(list(sheet.headers))
    others = [key for key in sheet.headers if key not in found.values()]
    if "label" not in found and not mark_columns(sheet.rows, others, counts=False):
        raise InputError(
            f"{file} has no column of labels, only {first_few(sheet.headers.values(), 20)}. "
            "Add one called label, or name yours with --data.columns."
        )
    video_key = found.get("path") or found["video"]
    locate = Locator(file.parent)
    frames = _frames(file, sheet.rows[video_key].map(uncell), sheet.rows[found["frame"]], locate)

    ours = frames[["path"]]
    if "path" not in found or "video" not in found:
        ours = ours.assign(video=frames["file"].map(video_ids(frames["file"].unique())))
    headers = {key: header for key, header in sheet.headers.items() if key not in (video_key, *ours)}
    as_typed = {key: key for key in ours}
    plain = replace(sheet, rows=sheet.rows[list(headers)].join(ours), headers=headers | as_typed)
    manifest = manifest_of(file, plain, Columns({**columns.given, **as_typed}))
    rows = checked_rows(manifest, manifest.rows)

    notes = manifest.notes
    labelled = frames[frames["path"].isin(rows["path"])].drop_duplicates("path").set_index("path")
    if "patient" not in rows and "patient" not in columns.given:
        rows["patient"] = rows["path"].map(_patients(labelled["file"], notes))
    stills = _stills(file.parent, labelled, notes)
    without_rows = sorted(set(filter(is_video, locate.files)) - set(labelled["file"]))
    if without_rows:
        notes.append(f"No row labels these videos, left out: {first_few(map(readable, without_rows))}.")
    note_unused([name for name in locate.files if not is_video(name)], [file.name], notes)
    table = frame_table(file.parent, rows, LAYOUT, notes, roles=manifest.roles)
    decoded = table.frames.assign(file=table.frames["path"].map(stills))
    return replace(table, frames=decoded, mapped=columns.used_by(list(sheet.headers)))


def video_ids(videos: Collection[str]) -> dict[str, str]:
    """Return each video's name without its extension, as a scan calls it. Those that share one keep their folders."""
    own = _own_names(videos)
    counts = Counter(folded(names[-1]) for names in own.values())
    ids = {video: "/".join(names) if counts[folded(names[-1])] > 1 else names[-1] for video, names in own.items()}
    return {video: readable(name) for video, name in ids.items()}


def patients_named(videos: Collection[str]) -> dict[str, str]:
    """Return the patient that each video's folders or name plainly hold, or ""."""
    return {video: next(filter(None, map(patient_named, names)), "") for video, names in _own_names(videos).items()}


def _own_names(videos: Collection[str]) -> dict[str, list[str]]:
    """Return each video's folders, less those that all share, and then its name without the extension."""
    shared = posixpath.commonpath([posixpath.dirname(video).lstrip("/") for video in videos])
    return {video: posixpath.splitext(video)[0].lstrip("/").removeprefix(f"{shared}/").split("/") for video in videos}


def _is_header(columns: Columns, keys: list[str]) -> int:
    found = columns.find(keys)
    if "frame" not in found or not found.keys() & {"video", "path"}:
        return 0
    return 2 if "label" in found else 1


def _frames(file: Path, typed: pd.Series, numbers: pd.Series, locate: Locator) -> pd.DataFrame:
    """Return each row's video `file`, its `place` in it, and the `path` by which results know the frame."""
    numbers = whole_numbers(file, numbers)
    incomplete = (typed == "") | (numbers == "")
    if incomplete.any():
        raise InputError(f"{file}, row {incomplete.idxmax()} lacks its video or frame. Fill it in or delete the row.")
    cameras = {name: _camera(file, name, locate) for name in typed.unique()}
    rows = []
    for name, number in zip(typed, numbers, strict=True):
        video, camera = cameras[name]
        place = Place(camera, int(number))
        rows.append((video, place, readable(f"{video}/{place.name}")))
    return pd.DataFrame(rows, typed.index, ["file", "place", "path"], object)


def _patients(videos: pd.Series, notes: list[str]) -> pd.Series:
    patients = videos.map(patients_named(videos.unique()))
    named = patients[patients != ""].unique()
    if len(named):
        notes.append(
            f"The videos' paths are taken to name their patient: {first_few(named)}. "
            "If those are no patients, give --data.columns '{\"patient\": null}'."
        )
    return patients


def _stills(folder: Path, frames: pd.DataFrame, notes: list[str]) -> dict[str, str]:
    """Return the file in the cache of each frame's still, by the frame's path."""
    from wce_lightning.data.studies.stills import stills_at  # which imports this package

    files: dict[str, str] = {}
    for video, own in frames.groupby("file"):
        stills, cameras = stills_at(folder / video, set(own["place"]))
        files |= {path: stills[place].as_posix() for path, place in own["place"].items()}
        unused = sorted(set(range(1, cameras + 1)) - {place.camera for place in stills})
        if unused:
            notes.append(f"No row labels camera {first_few(unused)} of {readable(video)}. A second is NAME-camera2.")
    return files


def _camera(file: Path, typed: str, locate: Locator) -> tuple[str, int]:
    """Return the video that a cell names, and the camera's number. `exam-camera2` is the second of `exam`."""
    found, camera = _videos_called(typed, locate), 1
    of_camera = _CAMERA.fullmatch(typed)
    if not found and of_camera:
        found, camera = _videos_called(of_camera[1], locate), int(of_camera[2])
    if not found:
        raise InputError(
            f"{file} labels the video {typed}, which is not in {file.parent} or below it. Put the table beside its "
            "videos, or give their paths. Frames that are images need a column `path`."
        )
    if len(found) > 1:
        raise InputError(f"{file} labels the video {typed}, which fits {first_few(found, 3)}. Give its path.")
    return found[0], camera


def _videos_called(typed: str, locate: Locator) -> list[str]:
    """Return the videos whose path is `typed` or ends in it, with or without the extension."""
    path = posixpath.normpath(typed.replace("\\", "/")).removeprefix(f"{locate.folder.as_posix()}/")
    if is_video(path) and (locate.folder / path).is_file():
        return [path]
    ending = folded(f"/{path}")
    spellings = {video: folded(f"/{video}") for video in locate.files if is_video(video)}
    return [
        video
        for video, spelling in spellings.items()
        if spelling.endswith(ending) or posixpath.splitext(spelling)[0].endswith(ending)
    ]
