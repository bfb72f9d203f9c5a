"""Opening a study of either kind, once for each of its cameras."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.frames.field_of_view import find_pictures
from wce_lightning.data.studies.study import FrameFolder, Study
from wce_lightning.errors import InputError


def open_study(path: Path) -> Study:
    """Open a folder of numbered frames, or a video's first track, with whole frames. `open_cameras` opens it all.

    `path` must be absolute, since the decoder would take a name such as `exam10:30.mp4` for a protocol.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a video or a folder of numbered frames.")
    if path.is_dir():
        return FrameFolder(path)
    from wce_lightning.data.studies.video import Video  # its decoder is slow to import

    return Video(path)


def open_cameras(path: Path, boxes: Sequence[Box] = ()) -> list[Study]:
    """Open a study once for each of its cameras: each track, and each picture in that track's frames.

    The pictures are found once, from a sample of the frames, unless `boxes` says where they are.
    """
    cameras = []
    for track in open_study(path).tracks():
        sample = track.sample()
        if boxes and sample:
            height, width = sample[len(sample) // 2].shape[:2]
            if not all(map(Box(0, 0, width, height).holds, boxes)):
                raise InputError(f"--box reaches outside the frames of {path}, which have {width} x {height} px.")
        pictures = boxes or find_pictures(sample)
        cameras += [track.through(replace(track.camera, box=box)) for box in pictures] or [track]
    return cameras
