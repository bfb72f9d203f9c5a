"""Lesions as runs of frames, how many of them a scan found, and at what cost to the reader."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

TOP = 100  # frames that a reader looks at
_BUDGETS = [step * 10**power for power in range(7) for step in (1, 2, 5)]
_COUNTS = (
    *("frames", "lesions", "lesions_found", f"lesions_in_top_{TOP}_frames", "false_findings"),
    *(f"lesions_in_first_{TOP}_to_review", "flagged_frames", "flagged_lesion_frames"),
)
_NEAR = 3  # distinct frames on each side that a peak stands for


def runs(marked: np.ndarray, gap: int = 0) -> list[tuple[int, int]]:
    """Return the start and exclusive end of each stretch of True. Those with at most `gap` between them are one."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    joined = 1 + 2 * np.flatnonzero(edges[2::2] - edges[1:-1:2] <= gap)
    kept = np.delete(edges, np.append(joined, joined + 1)).tolist()
    return list(zip(kept[::2], kept[1::2], strict=True))


def bridged(marked: np.ndarray, gap: int) -> np.ndarray:
    """Return `marked` with every gap of at most this length between two stretches filled."""
    filled = marked.copy()
    for start, end in runs(marked, gap):
        filled[start:end] = True
    return filled


def review_order(scores: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Return the rows that have a score: each finding's best frame, then the other peaks, then the rest.

    Each of the three is in order of score. By score alone, one lesion on which the capsule dwells would take up the
    whole top of the list.
    """
    known = np.nan_to_num(scores, nan=-1)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(known, _NEAR, constant_values=-1), 2 * _NEAR + 1)
    turn = np.where(windows.argmax(1) == _NEAR, 1, 2)
    turn[[start + known[start:end].argmax() for start, end in runs(hits)]] = 0
    order = np.lexsort((-known, turn))
    return order[~np.isnan(scores[order])]


def lesion_scores(
    scores: np.ndarray, hits: np.ndarray, labels: np.ndarray, frames: int, copies: np.ndarray | None = None
) -> dict[str, Any]:
    """Count the lesions that a scan found, and what it asks of the reader.

    A row is a distinct frame, which stands for `copies` frames. `scores` is NaN where it was not read.
    `labels` is `[N]` or `[N, K]`, with "" where there is no lesion. A lesion is a run of one label. Any finding that
    touches it finds it, whatever class it names.
    """
    labels = labels.reshape(len(scores), -1)
    copies = np.ones(len(scores), int) if copies is None else copies
    lesions = [slice(*run) for name in set(labels.flat) - {""} for run in runs((labels == name).any(1))]
    has_lesion = (labels != "").any(1)
    by_score = np.argsort(-scores, kind="stable")[: (~np.isnan(scores)).sum()]

    def first_seen(order: np.ndarray) -> np.ndarray:
        turns = np.full(len(scores), np.inf)
        turns[order] = 1 + np.arange(len(order))
        return np.array([turns[lesion].min() for lesion in lesions])

    reviewed = first_seen(review_order(scores, hits))
    counts = {
        "frames": frames,
        "lesions": len(lesions),
        "lesions_found": sum(hits[lesion].any() for lesion in lesions),
        f"lesions_in_top_{TOP}_frames": (first_seen(by_score) <= TOP).sum(),
        "false_findings": sum(not has_lesion[start:end].any() for start, end in runs(hits)),
        f"lesions_in_first_{TOP}_to_review": (reviewed <= TOP).sum(),
        "flagged_frames": copies[hits].sum(),
        "flagged_lesion_frames": copies[hits & has_lesion].sum(),
    }
    budgets = [*(budget for budget in _BUDGETS if budget < len(by_score)), len(by_score)]
    curve = [{"frames": budget, "lesions_found": int((reviewed <= budget).sum())} for budget in budgets]
    return total_scores([{name: int(count) for name, count in counts.items()}]) | {"curve": curve}


def total_scores(studies: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Add up the counts of several studies, and return them with the shares that follow."""
    totals = {name: sum(study[name] for study in studies) for name in _COUNTS}
    flagged = totals["flagged_frames"]
    return totals | {
        "false_findings_per_1000_frames": 1000 * totals["false_findings"] / totals["frames"],
        "flagged_share": flagged / totals["frames"],
        "frame_precision": totals["flagged_lesion_frames"] / flagged if flagged else None,
    }
