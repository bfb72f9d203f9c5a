"""From a study's stored scores to its findings, events, sections and warnings. No model runs here."""

from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.errors import first_few
from wce_lightning.evaluation.studies.lesions import bridged
from wce_lightning.inference.adaptation.unfamiliar import is_unfamiliar
from wce_lightning.studies.findings import events, sections, trust
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.scoring.frame_scores import Scored


def decide(scored: Scored, rule: Rule) -> tuple[dict[str, Any], pd.DataFrame]:
    """The decided part of `findings.json`, and all of `frames.csv`."""
    classes, probabilities = rule.classes, scored.probabilities
    scores, shown = rule.scores(probabilities), rule.labels(probabilities)[0]
    reasons = trust.unreadable(scored, np.any(shown[:, classes.having("poor_view")], axis=1))
    record = trust.assess(scored, bridged(scores >= rule.threshold, rule.gap or 0), reasons)
    more = {"strangeness": scored.strangeness} | ({} if scored.exposure is None else {"unreadable": reasons})
    record["sections"] = []
    if order := list(classes.sections):
        path = sections.decode_sections(probabilities[:, [classes.names.index(name) for name in order]])
        record["sections"] = sections.section_spans(scored, path, order, rule.capture_rate)
        more["section"] = np.array(order, object)[path]
    elif classes.named("section"):
        record["warnings"].append(
            f"The order of the sections {first_few(classes.named('section'), 10)} is not known, so none is given. "
            "Name them as parts of the gut, or list them all in data.roles in the order of the gut."
        )
    record["copies"] = sections.copies_of_each(scored)
    record["events"] = events.events(scored, rule)
    files = scored.frames.get("path")
    record["findings"] = [
        finding
        | sections.place(finding["best_frame"], record["sections"])
        | {"file": None if files is None else files.iloc[scored.firsts[row]]}
        | {"unfamiliar": bool(is_unfamiliar(scored.strangeness[row])), "unreadable": bool(reasons[row])}
        for row, finding in events.findings(scored, rule)
    ]
    columns = {"predicted": _predicted(probabilities, shown, rule), "score": scores}
    columns |= {f"p_{name}": column for name, column in zip(classes.names, probabilities.T, strict=True)} | more
    return record, scored.frames.join(pd.DataFrame({name: scored.spread(rows) for name, rows in columns.items()}))


def _predicted(probabilities: np.ndarray, shown: np.ndarray, rule: Rule) -> np.ndarray:
    names = np.array(rule.classes.names, object)
    if rule.label_thresholds:
        return np.array([";".join(names[row]) for row in shown], object)
    return names[probabilities.argmax(1)]
