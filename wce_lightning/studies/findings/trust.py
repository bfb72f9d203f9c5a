"""When a scan should not be trusted: shares of frames, warnings, and the stretches that were not assessed."""

import numpy as np

from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.inference.adaptation.unfamiliar import MANY, REMEDY, is_unfamiliar
from wce_lightning.studies.result import Trust
from wce_lightning.studies.scoring.exposure import DARK, WASHED_OUT
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.spans import NotAssessed

POOR_VIEW = "poor view"
_MANY_FLAGGED = 0.6
_MANY_UNREADABLE = 0.2
_GAP = 3  # distinct frames that a stretch of unfamiliar ones may skip
_LONG = 12  # unfamiliar frames from which they are a stretch. A few are not, since a rare lesion is unfamiliar too.


def unreadable(scores: FrameScores, poor_view: np.ndarray) -> np.ndarray:
    """Return why each row cannot be judged, or "" if it can."""
    reasons = np.where(poor_view, POOR_VIEW, "").astype(object)
    if scores.exposure is None:
        return reasons
    return np.where(scores.exposure != "", scores.exposure, reasons)


def assess(scores: FrameScores, in_finding: np.ndarray, reasons: np.ndarray) -> Trust:
    """Return the shares, warnings and stretches of a scan. `reasons` are those that `unreadable` gives."""

    def share(marked: np.ndarray) -> float:  # repeats count too, since a long black stretch is one distinct frame
        return float(scores.spread(marked).mean())

    unfamiliar = is_unfamiliar(scores.strangeness)
    flagged_share = share(in_finding)
    unfamiliar_share = share(unfamiliar)
    unreadable_share = share(reasons != "")

    warnings = []
    stretches = {reason: runs(reasons == reason) for reason in (DARK, WASHED_OUT, POOR_VIEW)}
    odd = unfamiliar & (reasons == "")
    stretches["unfamiliar"] = [(start, end) for start, end in runs(odd, _GAP) if odd[start:end].sum() >= _LONG]
    if flagged_share >= _MANY_FLAGGED:
        warnings.append(
            f"{flagged_share:.0%} of the frames are flagged. So many lesions are unlikely: the model may not suit "
            "this study, or the threshold is too low. " + REMEDY
        )
        stretches["flagged"] = runs(in_finding, _GAP)
    if unfamiliar_share >= MANY:
        warnings.append(
            f"{unfamiliar_share:.0%} of the frames are unlike the training frames, as those of another camera are. "
            "Neither the findings nor their absence can be trusted there. " + REMEDY
        )
        stretches["unfamiliar"] = runs(odd, _GAP)
    if unreadable_share >= _MANY_UNREADABLE:
        warnings.append(
            f"{unreadable_share:.0%} of the frames are too dark, washed out or a poor view. "
            "A lesion there may have been missed."
        )

    not_assessed = [
        NotAssessed(**scores.extent(start, end), reason=reason)
        for reason, found in stretches.items()
        for start, end in found
    ]
    for start, end in runs(np.bincount(scores.numbers) == 0):  # the files of a folder that could not be read
        not_assessed.append(NotAssessed(start=start, end=end - 1, reason="missing"))
    return Trust(
        flagged_share=flagged_share,
        unfamiliar_share=None if np.isnan(scores.strangeness).all() else unfamiliar_share,
        unreadable_share=None if scores.exposure is None else unreadable_share,
        warnings=warnings,
        not_assessed=sorted(not_assessed, key=lambda stretch: stretch.start),
    )
