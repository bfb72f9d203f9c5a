"""When a scan should not be trusted: shares of frames, warnings, and the stretches that were not assessed."""

from typing import Any

import numpy as np

from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.inference.adaptation.unfamiliar import MANY, is_unfamiliar
from wce_lightning.studies.scoring.exposure import DARK, WASHED_OUT
from wce_lightning.studies.scoring.frame_scores import Scored

POOR_VIEW = "poor view"
_GAP, _LONG = 3, 12  # distinct frames: a stretch of unfamiliar ones has such gaps at most, and is at least so long
_WARNINGS = {  # the share from which each is given
    "flagged_share": (
        0.6,
        "{} of the frames are flagged. So many lesions are unlikely: the model may not suit this study, "
        "or the threshold is too low.",
    ),
    "unfamiliar_share": (
        MANY,
        "{} of the frames are unlike the training frames, as those of another camera are. "
        "Neither the findings nor their absence can be trusted there.",
    ),
    "unreadable_share": (
        0.2,
        "{} of the frames are too dark, washed out or a poor view. A lesion there may have been missed.",
    ),
}


def unreadable(scored: Scored, poor_view: np.ndarray) -> np.ndarray:
    """Why each row cannot be judged, or ""."""
    reasons = np.where(poor_view, POOR_VIEW, "").astype(object)
    return reasons if scored.exposure is None else np.where(scored.exposure != "", scored.exposure, reasons)


def assess(scored: Scored, flagged: np.ndarray, reasons: np.ndarray) -> dict[str, Any]:
    """Shares count repeats too, since a long black stretch is one distinct frame."""
    unfamiliar = is_unfamiliar(scored.strangeness)
    marks = {
        "flagged_share": flagged,
        "unfamiliar_share": None if np.isnan(scored.strangeness).all() else unfamiliar,
        "unreadable_share": None if scored.exposure is None else reasons != "",
    }
    shares = {name: None if rows is None else float(scored.spread(rows).mean()) for name, rows in marks.items()}
    high = [name for name, (limit, _) in _WARNINGS.items() if (shares[name] or 0) >= limit]
    stretches = {reason: runs(reasons == reason) for reason in (DARK, WASHED_OUT, POOR_VIEW)}
    stretches["unfamiliar"] = _long_runs(unfamiliar & (reasons == ""), "unfamiliar_share" in high)
    stretches["flagged"] = _long_runs(flagged, True) if "flagged_share" in high else []
    spans = [scored.span(*rows) | {"reason": reason} for reason, found in stretches.items() for rows in found]
    return shares | {
        "warnings": [_WARNINGS[name][1].format(f"{shares[name]:.0%}") for name in high],
        "not_assessed": sorted(spans + _missing(scored.numbers), key=lambda span: span["start"]),
    }


def _long_runs(marked: np.ndarray, is_common: bool) -> list[tuple[int, int]]:
    """A few odd frames in a usual study are no stretch: a rare lesion is unfamiliar too."""
    return [(start, end) for start, end in runs(marked, _GAP) if is_common or marked[start:end].sum() >= _LONG]


def _missing(numbers: np.ndarray) -> list[dict[str, Any]]:
    """The files of a folder that could not be read."""
    lost = runs(np.bincount(numbers) == 0)
    return [{"start": a, "end": b - 1, "start_time": None, "end_time": None, "reason": "missing"} for a, b in lost]
