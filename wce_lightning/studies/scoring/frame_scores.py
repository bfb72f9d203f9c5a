"""Scoring a study once. All that a later decision needs is stored in `frames.csv`."""

from array import array
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from wce_lightning.console import progress
from wce_lightning.data.studies.study import Study
from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import Predictor
from wce_lightning.names import readable
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.scan_folder import DISTINCT, EMBEDDINGS, FRAMES, growing_array
from wce_lightning.studies.scoring.exposure import DARK, WASHED_OUT, exposure
from wce_lightning.studies.scoring.reading import distinct_batches
from wce_lightning.studies.stills.keeping import StillKeeper


@dataclass(frozen=True)
class Scored:
    """A model's outputs for a study. A row is a distinct frame, and stands for its repeats too."""

    frames: pd.DataFrame  # `frame`, `time`, `repeat` and a folder's `path`, of every frame
    probabilities: np.ndarray  # [rows, classes]
    strangeness: np.ndarray  # [rows], NaN if the model cannot tell
    exposure: np.ndarray | None  # [rows]; None in a scan of version 0.1.0

    @classmethod
    def read(cls, folder: Path, classes: Sequence[str]) -> Self:
        columns = [f"p_{name}" for name in classes]
        kinds = {"path": str, "unreadable": str, "section": str, "predicted": str} | dict.fromkeys(columns, np.float32)
        missing = {"time": [""], "strangeness": [""]}
        try:
            table = pd.read_csv(folder / FRAMES, dtype=kinds, keep_default_na=False, na_values=missing)
            rows = table[~table["repeat"]]
            probabilities = rows[columns].to_numpy()
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / FRAMES} is damaged. Delete it, and scan the study again.") from error
        strangeness = rows.reindex(columns=["strangeness"])["strangeness"].to_numpy(np.float32)
        light = rows.get("unreadable")
        light = None if light is None else light.where(light.isin((DARK, WASHED_OUT)), "").to_numpy(object)
        return cls(table.filter(["frame", "time", "repeat", "path"]), probabilities, strangeness, light)

    @cached_property
    def firsts(self) -> np.ndarray:
        """The position in `frames` of each row, and then their count."""
        return np.append(np.flatnonzero(~self.frames["repeat"]), len(self.frames))

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.asarray(self.frames["frame"])

    @cached_property
    def times(self) -> np.ndarray:
        return np.asarray(self.frames["time"], float)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From rows to all frames."""
        return np.repeat(values, np.diff(self.firsts), axis=0)

    def moment(self, row: int) -> dict[str, Any]:
        return {"best_frame": int(self.numbers[self.firsts[row]]), "time": self._time(self.firsts[row])}

    def span(self, start: int, end: int) -> dict[str, Any]:
        """Of the rows from `start` to before `end`, as inclusive frame numbers and times."""
        first, last = self.firsts[start], self.firsts[end] - 1
        numbers = {"start": int(self.numbers[first]), "end": int(self.numbers[last])}
        return numbers | {"start_time": self._time(first), "end_time": self._time(last)}

    def _time(self, position: int) -> float | None:
        return None if np.isnan(self.times[position]) else float(self.times[position])


def score_study(predictor: Predictor, rule: Rule, study: Study, folder: Path) -> Scored:
    """Write the embeddings and the stills."""
    log, stills, lesions = array("d"), StillKeeper(folder), rule.classes.having("lesion")
    parts: list[tuple[np.ndarray, ...]] = []
    pending = progress(study.pending(), f"Scanning {readable(study.path.name)}", study.expected)
    batches = distinct_batches(study, pending, predictor.preprocessing, predictor.batch, log)
    with closing(batches), growing_array(folder / EMBEDDINGS) as append:
        for batch in batches:
            pixels = np.stack([frame.pixels for frame in batch])
            outputs = predictor.run(pixels)
            append(outputs.embeddings / np.linalg.norm(outputs.embeddings, axis=1, keepdims=True).clip(1e-12))
            probabilities = outputs.probabilities.astype(np.float32)
            strangeness = np.full(len(batch), np.nan) if outputs.strangeness is None else outputs.strangeness
            parts.append((probabilities, strangeness.astype(np.float32), exposure(pixels)))
            for frame, score, own in zip(batch, rule.scores(probabilities), probabilities[:, lesions], strict=True):
                stills.add(frame.number, frame.view, score, own)
        if not parts:
            raise InputError(f"No frame of {study.path} could be read. Copy or export it again.")
    stills.finish()
    numbers, times, repeats = np.reshape(log, (-1, 3)).T
    frames = pd.DataFrame({"frame": numbers.astype(int), "time": times.round(3), "repeat": repeats > 0})
    np.save(folder / DISTINCT, frames.loc[~frames["repeat"], ["frame", "time"]].to_numpy(float))
    if study.images:
        frames["path"] = np.array([readable(image) for image in study.images], object)[frames["frame"]]
    return Scored(frames, *map(np.concatenate, zip(*parts, strict=True)))
