"""From the labels of single frames to events: the stretches of one lesion or landmark."""

import numpy as np

from wce_lightning.calibration import Decision
from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.studies.findings.findings import leading_lesion, lesion_strengths
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.spans import LabelEvent

_BRIEF = 2  # frames up to which an event has to be clear
_CLEAR = 0.75  # a strength that is clear under any threshold


def find_events(scores: FrameScores, decision: Decision, rule: Rule) -> list[LabelEvent]:
    """Return each lesion's and landmark's own stretches, best first. A brief one is dropped only if it is faint.

    With several labels a frame, each label has its own threshold. Otherwise a lesion is a flagged frame.
    """
    classes = rule.classes
    strengths = np.where(decision.labels, scores.probabilities.astype(float), np.nan)
    if not classes.several_labels:
        of_flagged = lesion_strengths(classes, scores.probabilities, decision)
        strengths = np.where(classes.having("lesion"), of_flagged, strengths)
    events = []
    for column in np.flatnonzero(classes.having("lesion", "landmark")):
        label, role = classes[column], classes.roles[column]
        halfway = (1 + rule.label_thresholds.get(label, rule.threshold)) / 2
        for start, end in runs(np.isfinite(strengths[:, column]), rule.gap or 0):
            inside = strengths[start:end, column]
            score = float(np.nanmax(inside))
            if np.isfinite(inside).sum() > _BRIEF or score >= min(halfway, _CLEAR):
                events.append(LabelEvent(**scores.extent(start, end), label=label, role=role, score=score))
    return sorted(events, key=lambda event: -event.score)


def find_stretches(scores: FrameScores, decision: Decision, rule: Rule) -> list[LabelEvent]:
    """Return each whole stretch of flagged frames under the class of its best frame, best first."""
    leading = leading_lesion(rule.classes, scores.probabilities)
    stretches = []
    for start, end in runs(decision.flagged, rule.gap or 0):
        best = start + int(decision.lesion_score[start:end].argmax())
        label, score = rule.classes[leading[best]], float(decision.lesion_score[best])
        stretches.append(LabelEvent(**scores.extent(start, end), label=label, role="lesion", score=score))
    return sorted(stretches, key=lambda stretch: -stretch.score)
