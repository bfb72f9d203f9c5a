"""From a study's moments to the findings that a reader reviews."""

from collections.abc import Sequence

import numpy as np

from wce_lightning.calibration import Decision
from wce_lightning.classes import Classes
from wce_lightning.inference.adaptation.unfamiliar import is_unfamiliar
from wce_lightning.studies.findings.moments import Moment
from wce_lightning.studies.findings.sections import place_in_gut
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.spans import Finding, Section, SeenClass

MOST_FINDINGS = 2000  # each needs a still


def describe_moments(
    moments: Sequence[Moment],
    scores: FrameScores,
    decision: Decision,
    classes: Classes,
    sections: Sequence[Section],
    unreadable: np.ndarray,
) -> list[Finding]:
    """Return a finding for each moment."""
    strengths = lesion_strengths(classes, scores.probabilities, decision)
    leading = leading_lesion(classes, scores.probabilities)
    findings = []
    for moment in moments:
        peak = moment.peak
        # Where a frame has one class, another that leads in the same scene is only another name for the lesion.
        others = np.isfinite(strengths[moment.start : moment.end]) & decision.labels[moment.start : moment.end]
        columns = {leading[peak], *np.flatnonzero(others.any(0)[: classes.independent])}
        seen = [_seen_class(scores, classes, strengths, moment, column) for column in sorted(columns)]
        label = classes[leading[peak]]
        seen.sort(key=lambda one: (one.label != label, -one.score))
        section, share = place_in_gut(seen[0].best_frame, sections)
        finding = Finding(
            **scores.extent(moment.start, moment.end),
            best_frame=seen[0].best_frame,
            time=seen[0].time,
            label=label,
            score=seen[0].score,
            classes=tuple(seen),
            section=section,
            section_share=share,
            file=scores.file_of(peak),
            unfamiliar=bool(is_unfamiliar(scores.strangeness[peak])),
            unreadable=bool(unreadable[peak]),
        )
        findings.append(finding)
    return findings


def leading_lesion(classes: Classes, probabilities: np.ndarray) -> np.ndarray:
    """Turn probabilities `[N, C]` into the column of each frame's likeliest lesion class."""
    return np.asarray(np.where(classes.having("lesion"), probabilities, -1).argmax(1))


def lesion_strengths(classes: Classes, probabilities: np.ndarray, decision: Decision) -> np.ndarray:
    """Return `[N, C]`: how strongly each flagged frame shows each of its lesion classes, and NaN elsewhere.

    The leading class has the frame's lesion score. Another label that reaches its own threshold has its probability.
    """
    strengths = np.where(decision.labels & classes.having("lesion"), probabilities.astype(float), np.nan)
    strengths[np.arange(len(strengths)), leading_lesion(classes, probabilities)] = decision.lesion_score
    strengths[~decision.flagged] = np.nan
    return strengths


def _seen_class(scores: FrameScores, classes: Classes, strengths: np.ndarray, moment: Moment, column: int) -> SeenClass:
    """Return one class of a moment. Its best frame is the moment's own if that shows it, to spare the reader a look."""
    inside = strengths[moment.start : moment.end, column]
    row = moment.peak if np.isfinite(strengths[moment.peak, column]) else moment.start + int(np.nanargmax(inside))
    return SeenClass(
        label=classes[column],
        best_frame=int(scores.distinct[row]),
        time=scores.time_of(row),
        score=float(strengths[row, column]),
        frames=int(np.isfinite(inside).sum()),
    )
