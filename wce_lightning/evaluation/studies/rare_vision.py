"""Events, and their mean average precision as the RARE-VISION challenge (ICPR 2026) defines it."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

LABELS = (
    *("mouth", "esophagus", "stomach", "small intestine", "colon", "z-line", "pylorus", "ileocecal valve"),
    *("active bleeding", "angiectasia", "blood", "erosion", "erythema", "hematin", "lymphangioectasis"),
    *("polyp", "ulcer"),
)
OVERLAPS = {"map_50": 0.5, "map_95": 0.95}


class Event(NamedTuple):
    """Consecutive frames with one label."""

    start: int
    end: int  # inclusive
    label: str


def cut_where_labels_change(events: Sequence[Event]) -> list[Event]:
    """Cut events wherever any label starts or ends, as the organisers' truth is.

    The events keep their order. The pieces of each go longest first, since a short one is more often an accident.
    """
    edges = np.unique([edge for event in events for edge in (event.start, event.end + 1)])
    pieces = []
    for start, end, label in events:
        inside = edges[np.searchsorted(edges, start) : np.searchsorted(edges, end + 1) + 1].tolist()
        longest_first = sorted(pairwise(inside), key=lambda piece: piece[0] - piece[1])
        pieces += [Event(first, after - 1, label) for first, after in longest_first]
    return pieces


def mean_average_precision(
    predicted: Sequence[Event], truth: Sequence[Event], labels: Collection[str], overlap: float
) -> float:
    """Return the mean over `labels` for one study. `predicted` is in order of rank."""
    precisions = [_average_precision(_spans(predicted, label), _spans(truth, label), overlap) for label in labels]
    return float(np.mean(precisions))


def _spans(events: Sequence[Event], label: str) -> np.ndarray:
    return np.array([(event.start, event.end) for event in events if event.label == label]).reshape(-1, 2)


def _average_precision(predicted: np.ndarray, truth: np.ndarray, overlap: float) -> float:
    """A label with no true event scores 1 if none is predicted, which is why an empty file scores well above 0."""
    if not len(truth):
        return float(not len(predicted))
    starts, ends = truth[truth[:, 0].argsort()].T
    free = np.ones(len(truth), bool)
    hits = 0
    total = 0.0
    for rank, (start, end) in enumerate(predicted, 1):
        shared = np.minimum(ends, end) - np.maximum(starts, start) + 1
        matches = free & (shared / (np.maximum(ends, end) - np.minimum(starts, start) + 1) >= overlap)
        if matches.any():
            free[matches.argmax()] = False
            hits += 1
            total += hits / rank
    return total / len(truth)
