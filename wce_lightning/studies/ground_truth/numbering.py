"""Matching the frame numbers of a label file with the positions of a study's frames."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from wce_lightning.errors import InputError, first_few
from wce_lightning.studies.findings.events_file import UNLISTED
from wce_lightning.studies.ground_truth.labels import Truth

Numbering = Literal["position", "file"]


class PlacedLabels(NamedTuple):
    """A study's labels under one way of reading their frame numbers."""

    numbering: Numbering
    rows: pd.DataFrame  # `frame`, as a position from 0, and `label`
    counted_by: Literal["position", "file", "index"] = "position"  # how the labels' own events count frames
    event_numbers: np.ndarray | None = None  # that count at each position, unless it is the position


def place_labels(
    study: str, truth: Truth, images: Sequence[str], count: int | None, numbering: Numbering | None
) -> list[PlacedLabels]:
    """Return the labels under each way of reading their numbers that fits the study, or refuse them.

    `images` are the files of a folder, and `count` is the number of frames, if the whole study was read.
    """
    rows, numbers = truth.rows, _numbers_in_names(images)
    if truth.listed is not None and not images and count == len(truth.listed):  # a video of just the listed frames
        numbers = truth.listed.index.tolist()
    if truth.listed is not None and numbers:
        numbering = numbering or "file"
    if numbering == "file" and images and not numbers:
        raise InputError(f"The files of {study} have no numbers that tell them apart. Leave out --numbering file.")
    placed, faults = [], []
    if numbering != "file" or not numbers:
        if count is None or (rows["frame"] < count).all():
            placed.append(_by_position(truth))
        else:
            faults.append(f"frame {rows['frame'].max():,} of {study}, whose last is {count - 1:,}. Count from 0")
    if numbering != "position" and numbers and (numbering or numbers != list(range(len(numbers)))):
        lacking = rows["frame"][~rows["frame"].isin(numbers)].unique()
        if len(lacking):
            faults.append(
                f"frame {first_few(lacking)}, but no file of {study} has that number. Correct or delete those rows"
            )
        else:
            placed.append(_by_file(truth, numbers))
    if not placed:
        raise InputError(f"The labels name {', or use the file numbers. They also name '.join(faults)}.")
    return placed


def _by_position(truth: Truth) -> PlacedLabels:
    if truth.listed is None:
        return PlacedLabels("position", truth.rows)
    return PlacedLabels("position", truth.rows, "index", _indices(truth.listed, range(truth.listed.index.max() + 1)))


def _by_file(truth: Truth, numbers: list[int]) -> PlacedLabels:
    rows = truth.rows.assign(frame=pd.Index(numbers).get_indexer(truth.rows["frame"]))
    if truth.listed is not None:
        return PlacedLabels("file", rows, "index", _indices(truth.listed, numbers))
    if numbers == sorted(numbers):
        return PlacedLabels("file", rows, "file", np.array(numbers))
    return PlacedLabels("file", rows)


def _indices(listed: pd.Series, frames: Sequence[int]) -> np.ndarray:
    return np.asarray(listed.reindex(frames, fill_value=UNLISTED))


def _numbers_in_names(names: Collection[str]) -> list[int] | None:
    """Return the number in each file name, or None if no number tells all the names apart.

    Of several numbers, the last that tells them apart counts. That is the 105 in `frame_000105_v2.png`.
    """
    from_the_end = [re.findall("[0-9]{1,15}", Path(name).stem)[::-1] for name in names]
    for column in zip(*from_the_end, strict=False):
        numbers = [int(digits) for digits in column]
        if len(set(numbers)) == len(names):
            return numbers
    return None
