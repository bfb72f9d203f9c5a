"""Lesions as runs of frames, how many of them a scan found, and at what cost to the reader."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

TOP = 100  # frames that a reader looks at
_BUDGETS = [step * 10**power for power in range(7) for step in (1, 2, 5)]
_COUNTS = (
    *("frames", "lesions", "findings", "lesions_found", f"lesions_in_top_{TOP}_frames", "false_findings"),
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


def review_order(scores: np.ndarray) -> np.ndarray:
    """Return the rows that have a score: its peaks, and then the rest, each in order of score.

    By score alone, one lesion on which the capsule dwells would take up the whole top of the list.
    """
    known = np.nan_to_num(scores, nan=-1)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(known, _NEAR, constant_values=-1), 2 * _NEAR + 1)
    order = np.lexsort((-known, windows.argmax(1) != _NEAR))
    return order[~np.isnan(scores[order])]


def lesion_scores(
    scores: np.ndarray,
    hits: np.ndarray,
    shown: Sequence[Sequence[int]],
    labels: np.ndarray,
    frames: int,
    copies: np.ndarray | None = None,
) -> dict[str, Any]:
    """Count the lesions that a scan found, and what it asks of the reader.

    A row is a distinct frame, which stands for `copies` frames. `scores` is NaN where it was not read, and `hits` is
    true where it is flagged. `shown` has, for each finding in turn, the rows on which the reader decides it.
    `labels` is `[N]` or `[N, K]`, with "" where there is no lesion. A lesion is a run of one label. It is found if one
    of its rows is shown, whatever class the finding names.
    """
    labels = labels.reshape(len(scores), -1)
    copies = np.ones(len(scores), int) if copies is None else copies
    lesions = [slice(*run) for name in set(labels.flat) - {""} for run in runs((labels == name).any(1))]
    has_lesion = (labels != "").any(1)
    by_score = np.argsort(-scores, kind="stable")[: (~np.isnan(scores)).sum()]

    def first_seen(order: Iterable[int | Sequence[int]]) -> np.ndarray:
        turns = np.full(len(scores), np.inf)
        for turn, rows in reversed(list(enumerate(order, 1))):
            turns[rows] = turn
        return np.array([turns[lesion].min() for lesion in lesions])

    in_findings, in_frames = first_seen(shown), first_seen(review_order(scores))
    counts = {
        "frames": frames,
        "lesions": len(lesions),
        "findings": len(shown),
        "lesions_found": np.isfinite(in_findings).sum(),
        f"lesions_in_top_{TOP}_frames": (first_seen(by_score) <= TOP).sum(),
        "false_findings": sum(not has_lesion[rows].any() for rows in shown),
        f"lesions_in_first_{TOP}_to_review": (in_frames <= TOP).sum(),
        "flagged_frames": copies[hits].sum(),
        "flagged_lesion_frames": copies[hits & has_lesion].sum(),
    }
    return total_scores([{name: int(count) for name, count in counts.items()}]) | {
        "review_curve": [
            {"findings": read, "lesions_found": int((in_findings <= read).sum())} for read in _budgets(len(shown))
        ],
        "curve": [
            {"frames": read, "lesions_found": int((in_frames <= read).sum())} for read in _budgets(len(by_score))
        ],
    }


def total_scores(studies: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Add up the counts of several studies, and return them with the shares that follow."""
    totals = {name: sum(study[name] for study in studies) for name in _COUNTS}
    flagged = totals["flagged_frames"]
    return totals | {
        "false_findings_per_1000_frames": 1000 * totals["false_findings"] / totals["frames"],
        "flagged_share": flagged / totals["frames"],
        "frame_precision": totals["flagged_lesion_frames"] / flagged if flagged else None,
    }


def total_review_curve(studies: Sequence[Mapping[str, Any]]) -> dict[int, int]:
    """Return the lesions found in all studies, by the number of findings that are read in each at most."""

    def found(study: Mapping[str, Any], read: int) -> int:
        return max((one["lesions_found"] for one in study["review_curve"] if one["findings"] <= read), default=0)

    longest = max(study["findings"] for study in studies)
    return {read: sum(found(study, read) for study in studies) for read in _budgets(longest)}


def _budgets(most: int) -> list[int]:
    """Return 1, 2, 5, 10 and so on, and then `most`."""
    return [*(budget for budget in _BUDGETS if budget < most), most]
