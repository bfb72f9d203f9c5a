"""From flagged frames to the findings that a reader reviews."""

from collections.abc import Sequence

import numpy as np

from wce_lightning.calibration import Decision
from wce_lightning.classes import Classes
from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.inference.adaptation.unfamiliar import is_unfamiliar
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.findings.sections import place_in_gut
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.spans import Finding, Section, SeenClass


def find_findings(
    scores: FrameScores, decision: Decision, rule: Rule, sections: Sequence[Section], unreadable: np.ndarray
) -> list[Finding]:
    """Return each stretch of flagged frames, best first. No flagged frame is left out, however brief or faint."""
    strengths = lesion_strengths(rule.classes, scores.probabilities, decision)
    findings = []
    for start, end in runs(decision.flagged, rule.gap or 0):
        seen = _seen_classes(scores, rule.classes, strengths[start:end], start)
        best = seen[0]
        row = int(np.searchsorted(scores.distinct, best.best_frame))
        section, share = place_in_gut(best.best_frame, sections)
        finding = Finding(
            **scores.extent(start, end),
            best_frame=best.best_frame,
            time=best.time,
            label=best.label,
            score=best.score,
            classes=seen,
            section=section,
            section_share=share,
            file=scores.file_of(row),
            unfamiliar=bool(is_unfamiliar(scores.strangeness[row])),
            unreadable=bool(unreadable[row]),
        )
        findings.append(finding)
    return sorted(findings, key=lambda finding: -finding.score)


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


def _seen_classes(scores: FrameScores, classes: Classes, strengths: np.ndarray, start: int) -> tuple[SeenClass, ...]:
    """Return the classes of one finding, strongest first. `strengths` are those of its rows, from `start`."""
    counts = np.isfinite(strengths).sum(0)
    seen = []
    for column in np.flatnonzero(counts):
        best = int(np.nanargmax(strengths[:, column]))
        one = SeenClass(
            label=classes[column],
            best_frame=int(scores.distinct[start + best]),
            time=scores.time_of(start + best),
            score=float(strengths[best, column]),
            frames=int(counts[column]),
        )
        seen.append(one)
    return tuple(sorted(seen, key=lambda one: (-one.score, one.best_frame)))
