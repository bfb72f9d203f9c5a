"""`wce suggest`: the frames that are most worth labelling."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.data.frames.identity import STILLS
from wce_lightning.data.frames.images import find_files, find_images, is_video
from wce_lightning.data.frames.inputs import find_frames
from wce_lightning.data.sources.video_table import patients_named, video_ids
from wce_lightning.data.studies.camera import Place
from wce_lightning.data.studies.stills import stills_at
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.suggestion import image_candidates, pick, video_candidates
from wce_lightning.inference.predictor import Predictor
from wce_lightning.names import readable
from wce_lightning.storage.files import write_bytes, write_csv
from wce_lightning.storage.owned_files import claim_file
from wce_lightning.text import as_cells, counted

_COLUMNS = ["path", "label", "patient", "video", "frame", "predicted", "confidence"]
_OF_VIDEOS = ["patient", "video", "frame"]


def suggest(
    model: PathLike, frames: PathLike, *, out: PathLike, count: int = 20, overwrite: bool = False
) -> pd.DataFrame:
    """List a small, varied set of frames that the model is least sure of, as a manifest to fill in.

    Args:
        model: A run folder, a cross-validation, a .ckpt or an exported .onnx.
        frames: A video, a folder of images or videos, or a manifest. If only some images have labels, those are
            skipped.
        out: The CSV file to write. The frames of videos are saved in a folder beside it.
        count: How many frames to list.
        overwrite: Replace an earlier list, unless it has been filled in.
    """
    out = Path(out).expanduser()
    claim_file(out, overwrite=overwrite, ours=_is_unfilled)
    if count < 1:
        raise InputError(f"--count is {count}. Use 1 or more.")
    predictor = Predictor.load(model)
    source = Path(frames).expanduser().absolute()
    stills = out.absolute().with_name(f"{out.stem}-frames")
    videos = _videos_in(source)
    images = _unlabelled_images(source, list(predictor.classes), stills, required=not videos)
    candidates = image_candidates(predictor, images) if images else []
    candidates += [one for video in videos for one in video_candidates(predictor, video, count)]
    picked = pick(candidates, count, predictor.classes.independent)

    rows = pd.DataFrame([{"path": one.file} | _about(one.file, one.place, videos) for one in picked], dtype=object)
    for video in {one.file for one in picked if one.place}:
        places = {row: one.place for row, one in enumerate(picked) if one.file == video and one.place}
        rows.loc[list(places), "path"] = _save_stills(Path(video), list(places.values()), stills)
    table = (
        rows.reindex(columns=_COLUMNS)
        .fillna("")
        .assign(
            path=[readable(Path(os.path.relpath(file, out.parent)).as_posix()) for file in rows["path"]],
            predicted=[predictor.classes[one.probabilities.argmax()] for one in picked],
            confidence=np.round([one.probabilities.max() for one in picked], 3),
        )
    )
    table = as_cells(table.drop(columns=[name for name in _OF_VIDEOS if (table[name] == "").all()]))
    write_csv(out, table)
    among = " and ".join(counted(len(files), noun) for files, noun in ((images, "image"), (videos, "video")) if files)
    print(f"Wrote {counted(len(table), 'frame')} of {among} to {out}. Fill in `label` for `wce enroll` or `wce fit`.")
    return table


def _videos_in(source: Path) -> list[str]:
    files = [source / name for name in find_files(source)] if source.is_dir() else [source]
    return [file.as_posix() for file in files if is_video(file.name)]


def _unlabelled_images(source: Path, classes: list[str], stills: Path, required: bool) -> list[str]:
    """Return the images to choose from, without the `stills` of an earlier list."""
    if not required and (not source.is_dir() or all(stills in (source / one).parents for one in find_images(source))):
        return []
    rows = find_frames(source, classes, with_videos=True)
    files = (rows[rows["label"] == ""] if (rows["label"] == "").any() else rows)["file"].tolist()
    return files if required else [file for file in files if stills not in Path(file).parents]


def _about(file: str, place: Place | None, videos: list[str]) -> dict[str, str | int]:
    """Return the columns by which a video's frames stay on one side of a split."""
    if place is None:
        return {}
    return {"patient": patients_named(videos)[file], "video": video_ids(videos)[file], "frame": place.number}


def _save_stills(video: Path, places: list[Place], folder: Path) -> list[str]:
    """Copy stills out of the cache. None is ever replaced or removed, since an earlier list may name it."""
    cached, _ = stills_at(video, places)
    files = []
    for place in places:
        video_digest = cached[place].parent.name.removeprefix(STILLS)
        file = folder / f"{readable(video.stem)}-{video_digest[:8]}-{place.name}.png"
        if not file.exists():
            write_bytes(file, cached[place].read_bytes())
        files.append(str(file))
    return files


def _is_unfilled(file: Path) -> bool:
    """An earlier list is this command's own only until someone has put a label in it."""
    with suppress(ValueError):
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        others = [name for name in table if name not in _OF_VIDEOS]
        return others == ["path", "label", "predicted", "confidence"] and not any(table["label"])
    return False


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(suggest, args)
