"""From the labels of single frames to findings, which a reader reviews, and to events, one label each."""

from typing import Any

import numpy as np

from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.scoring.frame_scores import Scored

_BRIEF = 2  # frames up to which an event has to be clear


def findings(scored: Scored, rule: Rule) -> list[tuple[int, dict[str, Any]]]:
    """Each stretch of hits with the row of its best frame, best first. No hit is left out, however brief or faint."""
    shown, strengths = rule.labels(scored.probabilities)
    shown &= rule.classes.having("lesion")
    found = []
    for start, end in runs(np.any(shown, axis=1), rule.gap or 0):
        inside = np.where(shown[start:end], strengths[start:end], -1)
        present = np.flatnonzero(shown[start:end].any(0))
        ranked = sorted((-inside[:, column].max(), start + inside[:, column].argmax(), column) for column in present)
        classes: list[dict[str, Any]] = [
            {"label": rule.classes.names[column], **scored.moment(int(row)), "score": float(-score)}
            | {"frames": int(shown[start:end, column].sum())}
            for score, row, column in ranked
        ]
        own = {name: classes[0][name] for name in ("best_frame", "time", "label", "score")}
        found.append((int(ranked[0][1]), scored.span(start, end) | own | {"classes": classes}))
    return sorted(found, key=lambda one: -one[1]["score"])


def events(scored: Scored, rule: Rule) -> list[dict[str, Any]]:
    """Each lesion's and landmark's own stretches, best first. A brief one is dropped only if it is also faint."""
    shown, strengths = rule.labels(scored.probabilities)
    clear = np.maximum(strengths, scored.probabilities) >= (1 + rule.threshold) / 2
    found: list[dict[str, Any]] = []
    for column in np.flatnonzero(rule.classes.having("lesion", "landmark")):
        label = {"label": rule.classes.names[column], "role": rule.classes.roles[column]}
        for start, end in runs(shown[:, column], rule.gap or 0):
            rows = start + np.flatnonzero(shown[start:end, column])
            if len(rows) > _BRIEF or clear[rows, column].any():
                found.append(label | scored.span(start, end) | {"score": float(strengths[rows, column].max())})
    return sorted(found, key=lambda one: -one["score"])
