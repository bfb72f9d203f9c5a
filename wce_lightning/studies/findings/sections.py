"""Where in the gut each frame is. A capsule only moves forwards, so the sections come in one order."""

from collections.abc import Sequence

import numpy as np

from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.spans import Section

_FLOOR = 1e-3  # so that one frame which the model is sure of, and wrong about, cannot outvote many


def decode_sections(probabilities: np.ndarray) -> np.ndarray:
    """Turn probabilities `[N, K]`, in the gut's order, into the likeliest sections `[N]` that never go back.

    A study may start late or skip a section.
    """
    count, kinds = probabilities.shape
    totals = np.vstack([np.zeros(kinds), np.log(probabilities.astype(float).clip(_FLOOR)).cumsum(0)])
    best = totals[:, 0]  # the best sum over the first t frames, with the sections so far
    entries = []  # for each later section, what entering it at frame t is worth
    for total in totals.T[1:]:
        entries.append(best - total)
        best = total + np.maximum.accumulate(entries[-1])
    path = np.zeros(count, int)
    end = count
    for section in range(kinds - 1, 0, -1):
        start = int(entries[section - 1][: end + 1].argmax())
        path[start:end] = section
        end = start
    return path


def find_sections(scores: FrameScores, names: np.ndarray, frames_a_second: float | None) -> list[Section]:
    """Return the stretch of each section, from the name of each row's. The rate is the examination's, if known."""
    sections = []
    for name in dict.fromkeys(names):
        for start, end in runs(names == name):
            extent = scores.extent(start, end)
            frames = extent["end"] - extent["start"] + 1
            seconds = frames / frames_a_second if frames_a_second else None
            sections.append(Section(**extent, label=name, transit_seconds=seconds))
    return sections


def place_in_gut(frame: int, sections: Sequence[Section]) -> tuple[str | None, float | None]:
    """Return a frame's section, and its share of the way through it, by time spent."""
    for section in sections:
        if section.covers(frame):
            return section.label, (frame - section.start) / max(1, section.end - section.start)
    return None, None
