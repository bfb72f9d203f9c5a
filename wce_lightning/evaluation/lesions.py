"""Lesions as runs of frames, and how many of them a scan found."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

TOP = 100  # frames that a reader looks at
_COUNTS = ("frames", "lesions", "lesions_found", f"lesions_in_top_{TOP}_frames", "false_findings")


def normal_classes(classes: Sequence[str]) -> list[str]:
    return [name for name in classes if name == "N" or name.lower().startswith(("normal", "non-bleeding"))]


def runs(marked: np.ndarray) -> list[tuple[int, int]]:
    """The start and the exclusive end of each stretch of True."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def lesion_scores(scores: np.ndarray, hits: np.ndarray, labels: np.ndarray, frames: int) -> dict[str, Any]:
    """One entry for each distinct frame: `labels` is "" where there is no lesion, and `scores` NaN if unread.

    A lesion is a run of one label. Any finding that touches it finds it, whatever class it names.
    """
    lesions = [slice(*run) for name in set(labels) - {""} for run in runs(labels == name)]
    in_top = np.zeros(len(scores), bool)
    in_top[np.argsort(-scores, kind="stable")[:TOP]] = True
    in_top &= ~np.isnan(scores)
    found, found_in_top = (sum(bool(marks[lesion].any()) for lesion in lesions) for marks in (hits, in_top))
    false = sum(bool((labels[start:end] == "").all()) for start, end in runs(hits))
    return total_scores([dict(zip(_COUNTS, (frames, len(lesions), found, found_in_top, false), strict=True))])


def total_scores(studies: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    totals = {name: sum(study[name] for study in studies) for name in _COUNTS}
    return totals | {"false_findings_per_1000_frames": 1000 * totals["false_findings"] / totals["frames"]}
