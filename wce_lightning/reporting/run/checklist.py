"""Which items of the journals' checklists a report answers. It is filled from what its page is given."""

from collections.abc import Mapping
from typing import Any

from wce_lightning.text import listed

Row = tuple[str, str, str, str]  # the subject, its items in CLAIM and in TRIPOD+AI, and its domain in QUAIDE

_FOR_THE_AUTHORS: list[Row] = [
    ("The clinical question, the intended users, and whether the study was prospective", "1-6", "1-4", ""),
    (
        "Hospitals, dates, capsule models, and how patients and frames were chosen or excluded",
        "7, 8, 10, 13, 35",
        "5, 6, 20a",
        "Data",
    ),
    ("Who labelled the frames, by which definitions, blind to what, and how well they agreed", "14-18", "8", "Data"),
    ("How identifying details were removed, and what was done about missing data", "11, 12", "11", "Data"),
    ("Why this many patients are enough", "21", "10", ""),
    ("The patients' age, sex and illness, and whether the model serves all groups alike", "36", "14, 20b", "Data"),
    ("Whether any setting was chosen after seeing test scores", "26", "12c", "Setup"),
    ("A test at another hospital (wce test --data.root), and how its patients differ", "30, 33", "16, 20c", "Setup"),
    ("What the results mean beside clinicians and other models, and their limits", "40, 41", "25-27", "Results"),
    (
        "Ethics approval, consent, registration, protocol, funding, patients' involvement, and access to data and code",
        "34, 42-44",
        "17-19",
        "",
    ),
]


def checklist(page: Mapping[str, Any]) -> dict[str, list[Row]]:
    """Return the rows under each heading, given the values that fill `report.html`."""
    tables = {"Only the authors can answer": _FOR_THE_AUTHORS, "This report lacks": [], "This report gives": []}
    for subjects, *items in _answers(page):
        for heading, wanted in (("This report gives", True), ("This report lacks", False)):
            if text := listed(subject for subject, is_there in subjects.items() if is_there == wanted):
                claim, tripod, quaide = items
                tables[heading].append((text[0].upper() + text[1:], claim, tripod, quaide))
    return {heading: rows for heading, rows in tables.items() if rows}


def _answers(page: Mapping[str, Any]) -> list[tuple[dict[str, bool], str, str, str]]:
    """Return rows whose subjects are each marked with whether the page has them."""
    metrics, plots = page["metrics"], page["plots"]
    several_groups = metrics["counts"]["all"]["groups"] > 1
    training = {
        "the settings": bool(page["settings"]),
        "a full description of preprocessing, network and training": not _has_gaps(*page["training"].values()),
        "software versions": bool(page["record"]),
    }
    split = {
        "the level at which the split separates frames": True,
        "the counts of the test frames": True,
        "the counts of the training frames": not _has_gaps(page["card"]["Trained on"]),
    }
    output = {"the output": True}
    if page["rule"]:
        output["the lesion threshold"] = True
    measures = {
        "measures": True,
        "intervals": several_groups,
        "ROC curves": "lesion-roc" in plots or "roc" in plots,
        "calibration": "calibration" in plots,
    }
    mistakes = {
        "a confusion matrix": "confusion" in plots,
        "pictures of mistakes": any(row["image"] for one in (page["mistakes"] or {}).values() for row in one["frames"]),
    }
    return [
        (training, "9, 22-25", "7, 12c, 13", "Setup"),
        (split, "19, 20", "12a, 21", "Setup"),
        (output, "22", "15", "Outcomes"),
        (measures, "28, 29, 37, 38", "12e, 23a", "Outcomes"),
        ({"how the scores differ between patients or groups": several_groups}, "37", "23b", "Results"),
        (mistakes, "39", "", "Results"),
    ]


def _has_gaps(*texts: str) -> bool:
    """What is left to the authors is a sentence in square brackets."""
    return any(".]" in text for text in texts)
