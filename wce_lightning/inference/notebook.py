"""A trained model for a notebook or a script: frames in, tables and arrays out, and nothing written."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from wce_lightning.data.frames.images import Pixels, read_image, to_pixels
from wce_lightning.data.frames.inputs import find_frames
from wce_lightning.errors import InputError
from wce_lightning.inference.heatmaps.drawing import PICTURE_SIZE, overlay
from wce_lightning.inference.predictor import Precision, Predictor
from wce_lightning.inference.tables import output_table
from wce_lightning.names import readable


def load(
    model: str | Path,
    *,
    device: str = "auto",
    precision: Precision = "auto",
    sensitivity: float | None = None,
    threshold: float | None = None,
) -> "Model":
    """Open a run folder, a cross-validation's folder, a `.ckpt` or an exported `.onnx`.

    `sensitivity` or `threshold` sets the lesion score from which a frame is flagged, in place of the model's own.
    """
    predictor = Predictor.load(model, device, precision)
    predictor.calibration = predictor.calibration.at(sensitivity, threshold)
    return Model(predictor)


@dataclass(frozen=True)
class _Frame:
    path: str  # "" for one that is not a file
    label: str
    read: Callable[[], Pixels]


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model.

    `x` is an image file, a folder, a manifest, an 8-bit RGB array, a PIL image, or a list or batch of them.
    Every result has one row for each frame, in the order given, even for a single frame.
    """

    predictor: Predictor

    def __repr__(self) -> str:
        return f"Model(classes={self.classes})"

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of the probabilities."""
        return list(self.predictor.classes)

    @property
    def roles(self) -> dict[str, str]:
        """What each class means, such as `normal` or `lesion`."""
        return self.predictor.classes.as_dict()

    @property
    def threshold(self) -> float:
        """The lesion score from which a frame is flagged."""
        return self.predictor.calibration.threshold

    def predict(self, x: Any) -> pd.DataFrame:
        """Return the table of `wce predict`, with `predicted`, `lesion_score`, `flagged` and each `p_<class>`."""
        frames = self._frames(x)
        outputs = self.predictor.run_items(frames, lambda frame: frame.read())
        rows = pd.DataFrame([(frame.path, frame.label) for frame in frames], columns=["path", "label"])
        return output_table(rows, outputs, self.predictor).drop(columns="fold")

    def embed(self, x: Any) -> np.ndarray:
        """Return the embeddings, `[N, D]`."""
        return np.concatenate([self.predictor.embed(batch) for batch in self._batches(self._frames(x))])

    def heatmap(self, x: Any) -> np.ndarray:
        """Return `[N, 31, 31]`, from 0 to a peak of 1, over each frame as the model sees it: cropped, and square."""
        return self._heatmaps(self._frames(x))

    def overlay(self, x: Any) -> list[Image.Image]:
        """Return each frame as the model sees it, under its heatmap."""
        frames, large = self._frames(x), replace(self.predictor.preprocessing, size=PICTURE_SIZE)
        pairs = zip(frames, self._heatmaps(frames), strict=True)
        return [Image.fromarray(overlay(large(frame.read()), heatmap)) for frame, heatmap in pairs]

    def _heatmaps(self, frames: list[_Frame]) -> np.ndarray:
        return np.concatenate([self.predictor.require_heatmaps(batch) for batch in self._batches(frames)])

    def _batches(self, frames: list[_Frame]) -> Iterator[Pixels]:
        return self.predictor.batches(frames, lambda frame: self.predictor.preprocessing(frame.read()))

    def _frames(self, x: Any) -> list[_Frame]:
        if not (frames := list(_each_frame(x, self.classes))):
            raise InputError("There are no frames in what was given.")
        return frames


def _each_frame(x: Any, classes: list[str]) -> Iterator[_Frame]:
    if isinstance(x, str | os.PathLike):
        for row in find_frames(Path(x), classes).itertuples():
            path = readable(os.fspath(x)) if Path(row.file) == Path(x).expanduser().absolute() else row.path
            yield _Frame(path, row.label, partial(read_image, row.file))
    elif isinstance(x, Image.Image):
        yield _in_memory(to_pixels(x, "The image"))
    elif isinstance(x, pd.DataFrame | bytes) or not isinstance(x, Iterable):
        raise InputError(f"Cannot read frames from a {type(x).__name__}. Give paths, RGB arrays or PIL images.")
    elif hasattr(x, "shape") and (array := np.asarray(x)).dtype.kind not in "OU":
        yield from (_in_memory(_checked(one)) for one in (array if array.ndim == 4 else [array]))
    else:
        for item in x:
            yield from _each_frame(item, classes)


def _in_memory(pixels: Pixels) -> _Frame:
    kept = pixels.copy()  # a generator may fill the same array again
    return _Frame("", "", lambda: kept)


def _checked(array: np.ndarray) -> Pixels:
    """Other ranges and orders of axes are not guessed: a wrong guess would still give probabilities."""
    if array.dtype != np.uint8:
        raise InputError(f"A frame is an array of {array.dtype}. Give values from 0 to 255, as uint8.")
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(f"A frame has the shape {list(array.shape)}. Give [height, width, 3], in RGB order.")
    return array if array.shape[2:] == (3,) else to_pixels(Image.fromarray(array), "The array")
