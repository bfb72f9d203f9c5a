"""Fit, scan and score generated studies in Galar's layout, and compare the scan's events with plain thresholding.

python results/synthetic_studies.py OUT
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.cli import main as wce
from wce_lightning.data.phantom_galar import write_galar
from wce_lightning.data.sources.public.galar import read_study
from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.evaluation.studies.rare_vision import (
    LABELS,
    OVERLAPS,
    Event,
    cut_where_labels_change,
    mean_average_precision,
)
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.storage.files import read_json


def events_of(marks):
    return [Event(a, b - 1, name) for name in marks if name in LABELS for a, b in runs(marks[name].to_numpy(bool))]


def plain_scores(scan, labels):
    """Each frame by itself, at the same thresholds with its likeliest section. Events rank by summed probability."""
    record = read_json(scan / "findings.json")
    probabilities = pd.read_csv(scan / "frames.csv").filter(regex="^p_").rename(columns=lambda name: name[2:])
    thresholds = pd.Series(record["label_thresholds"])
    sections = pd.get_dummies(probabilities.drop(columns=thresholds.index).idxmax(axis=1))
    whole = events_of(probabilities[thresholds.index].ge(thresholds).join(sections))
    truth = cut_where_labels_change(events_of(read_study(labels) == 1))
    scores = {}
    for name, events in (("thresholded", whole), ("thresholded, cut as the truth is", cut_where_labels_change(whole))):
        ranked = sorted(events, key=lambda one: -probabilities[one.label][one.start : one.end + 1].sum())
        scores[name] = [mean_average_precision(ranked, truth, LABELS, overlap) for overlap in OVERLAPS.values()]
    return scores


def measure(out, train=range(1, 9), test=range(61, 67), frames=300, size=48, epochs=8):
    """Mean mAP over the test studies, with a row for each way to get events."""
    data = write_galar(out / "synthetic-galar", [*train, *test], frames, size)
    configs = ["--config", EXPERIMENTS / "multilabel.yaml", "--config", EXPERIMENTS / "overlays" / "demo.yaml"]
    settings = ["--data.split", "official", "--data.image_size", size, "--trainer.max_epochs", epochs]
    for words in (
        ["fit", *configs, *settings, "--data.root", data, "--out", out / "run"],
        ["scan", out / "run", *(data / str(study) for study in test), "--labels", data, "--out", out / "scans"],
    ):
        if code := wce([str(word) for word in words]):
            sys.exit(code)
    tables = []
    for study in map(str, test):
        ours = read_json(out / "scans" / study / "scores.json")
        rows = {"empty file": [ours[f"empty_{key}"] for key in OVERLAPS]}
        rows |= plain_scores(out / "scans" / study, data / "Galar_labels_and_metadata" / "Labels" / f"{study}.csv")
        tables.append(rows | {"decoded": [ours[key] for key in OVERLAPS]})
    return pd.DataFrame(np.mean([[*rows.values()] for rows in tables], 0), [*tables[0]], [*OVERLAPS])


if __name__ == "__main__":
    print(f"Synthetic studies:\n{measure(Path(sys.argv[1])).round(3)}")
