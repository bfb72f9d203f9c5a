"""From a study's stored probabilities to its result. No model runs here."""

from dataclasses import replace

import numpy as np

from wce_lightning.errors import first_few
from wce_lightning.evaluation.studies.lesions import bridged
from wce_lightning.studies.findings.events import find_events, find_stretches
from wce_lightning.studies.findings.findings import MOST_FINDINGS, describe_moments
from wce_lightning.studies.findings.moments import find_moments
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.findings.sections import decode_sections, find_sections
from wce_lightning.studies.findings.transit import copies_of_each
from wce_lightning.studies.findings.trust import assess, unreadable
from wce_lightning.studies.result import Reading, ScanResult, frame_table
from wce_lightning.studies.scoring.frame_scores import FrameScores


def decide_study(study: str, model: str, reading: Reading, scores: FrameScores, rule: Rule) -> ScanResult:
    """Return the findings, events, sections and warnings that `rule` gives. The findings have no stills yet."""
    classes = rule.classes
    decision = rule.decide(scores.probabilities)
    reasons = unreadable(scores, np.any(decision.labels[:, classes.having("poor_view")], axis=1))
    trust = assess(scores, bridged(decision.flagged, rule.gap or 0), reasons)
    warnings = list(trust.warnings)

    assert scores.embeddings is not None
    moments = find_moments(decision, scores.probabilities[:, classes.having("lesion")], scores.embeddings)
    if len(moments) > MOST_FINDINGS:
        warnings.append(
            f"Only the first {MOST_FINDINGS:,} of {len(moments):,} findings are listed. The timeline shows the other "
            "flagged frames. Raise the threshold, or use a model that suits this camera."
        )

    copies = copies_of_each(np.diff(scores.firsts))
    section_names = None
    sections = []
    if classes.sections:
        columns = [classes.index(name) for name in classes.sections]
        section_names = np.array(classes.sections, object)[decode_sections(scores.probabilities[:, columns])]
        frames_a_second = rule.capture_rate * copies if rule.capture_rate and copies else None
        sections = find_sections(scores, section_names, frames_a_second)
    elif classes.named("section"):
        warnings.append(
            f"The order of the sections {first_few(classes.named('section'), 10)} is not known, so none is given. "
            "Name them as parts of the gut, or list them all in data.roles in the order of the gut."
        )
    if rule.capture_rate and copies is None:
        warnings.append(
            "This export repeats its images, and not equally often, as when the capsule varies its rate. "
            "Examination and transit times cannot be worked out from one capture rate, so none are given."
        )

    return ScanResult(
        study=study,
        model=model,
        reading=reading,
        rule=rule,
        trust=replace(trust, warnings=warnings),
        findings=describe_moments(moments[:MOST_FINDINGS], scores, decision, classes, sections, reasons),
        stretches=find_stretches(scores, decision, rule),
        events=find_events(scores, decision, rule),
        sections=sections,
        copies=copies,
        frames=frame_table(scores, classes, decision, reasons, section_names),
    )
