"""Where in the gut each frame is. A capsule only moves forwards, so the sections come in one order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.studies.scoring.frame_scores import Scored

_FLOOR = 1e-3  # so that one frame which the model is sure of, and wrong about, cannot outvote many
_STEADY = 0.8  # of the distinct frames that are repeated equally often in an export that repeats them all


def decode_sections(probabilities: np.ndarray) -> np.ndarray:
    """`[N, K]` in the gut's order, to the likeliest `[N]` that never goes back. It may start late or skip a section."""
    count, kinds = probabilities.shape
    totals = np.vstack([np.zeros(kinds), np.log(probabilities.astype(float).clip(_FLOOR)).cumsum(0)])
    best, entries = totals[:, 0], []  # the best sum over the first t frames, with the sections so far
    for total in totals.T[1:]:
        entries.append(best - total)
        best = total + np.maximum.accumulate(entries[-1])
    path, end = np.zeros(count, int), count
    for section in range(kinds - 1, 0, -1):
        start = int(entries[section - 1][: end + 1].argmax())
        path[start:end], end = section, start
    return path


def copies_of_each(scored: Scored) -> int:
    """How often the export shows each image that the capsule took."""
    lengths = np.diff(scored.firsts)
    usual = int(np.bincount(lengths).argmax())
    return usual if len(lengths) >= 20 and (lengths % usual == 0).mean() >= _STEADY else 1


def section_spans(
    scored: Scored, path: np.ndarray, names: Sequence[str], capture_rate: float | None
) -> list[dict[str, Any]]:
    spans: list[dict[str, Any]] = [
        {"label": name, **scored.span(*rows)} for index, name in enumerate(names) for rows in runs(path == index)
    ]
    rate = capture_rate and capture_rate * copies_of_each(scored)
    return [span | {"transit_seconds": rate and (span["end"] - span["start"] + 1) / rate} for span in spans]


def place(frame: int, sections: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A frame's section, and its share of the way through it, by time spent."""
    for one in sections:
        if one["start"] <= frame <= one["end"]:
            share = (frame - one["start"]) / max(1, one["end"] - one["start"])
            return {"section": one["label"], "section_share": share}
    return {"section": None, "section_share": None}
