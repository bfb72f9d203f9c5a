"""A generated study with planted lesions, as a video."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image

from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.phantom import phantom_frame
from wce_lightning.storage.files import write_csv

_RATE = 25
_TURN = 2  # degrees by which the capsule turns between two frames of one lesion
_LESIONS = {range(60, 61): "vascular", range(170, 172): "inflammatory", range(290, 300): "vascular"}


def write_study(path: Path, frames: int = 400) -> tuple[Path, Path]:
    """Write a video and the table of its lesion frames, and return the paths of both.

    The video's patient is in no generated training set.
    """
    rng = np.random.default_rng(1)
    planted = {number: label for numbers, label in _LESIONS.items() for number in numbers}

    def each_frame() -> Iterator[Pixels]:
        for number in range(frames):
            if number not in planted or number - 1 not in planted:
                scene, first = phantom_frame(planted.get(number, "normal"), rng, patient=0)[0], number
            yield np.asarray(Image.fromarray(scene).rotate(_TURN * (number - first), Image.Resampling.BICUBIC))

    write_video(path, each_frame())
    labels = path.with_suffix(".csv")
    write_csv(labels, pd.DataFrame({"frame": list(planted), "label": planted.values()}))
    return path, labels


def write_video(
    path: Path, frames: Iterable[Pixels], codec: str = "mpeg4", ticks: Sequence[int] | None = None, **options: str
) -> None:
    """Encode RGB frames as a video of 25 frames a second.

    `ticks` are the frames' times in 25ths of a second, for a variable rate. `options` go to the codec.
    """
    with av.open(str(path.absolute()), "w") as container:
        quality = {"qmin": "3", "qmax": "3"} if "mpeg" in codec else {}
        stream = container.add_stream(codec, _RATE, quality)
        assert isinstance(stream, av.VideoStream)
        stream.options |= options
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.height, stream.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = ticks[number] if ticks else number
            frame.time_base = Fraction(1, _RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
