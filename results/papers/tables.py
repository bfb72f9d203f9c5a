"""The two papers' tables: what was measured here, and what they print."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, precision_recall_fscore_support

from results.hospital.tables import markdown
from results.papers import dscl, lesion2vec, quoted
from results.papers.episodes import SHOTS
from results.papers.frames import DSCL_SIZES
from results.papers.job import SIZES, kept_folder
from wce_lightning import text
from wce_lightning.evaluation.intervals import Interval, paired_difference, score_intervals

PROTOCOLS = {
    "paper": "The paper's: all frames dealt at random",
    "neighbours": "Held-out videos, supports dealt at random",
    "held-out": "Held-out videos, supports from other videos",
    "enrolled": "The same, by `wce enroll`",
}
_SHOT_TITLES = ["1 shot", *map(str, SHOTS[1:])]


def tables(download: Path) -> dict[str, str]:
    """Return each table of the kept runs under the name that marks its place in a page."""
    tested, counts = {}, {}
    for size in SIZES:
        suffix = "" if size == "small" else ", at full size"
        tested |= {test + suffix: runs for test, runs in dscl.read_kept(kept_folder("dscl", size), download).items()}
        measured = lesion2vec.read_measured(kept_folder("lesion2vec", size), lesion2vec.COUNTS)
        counts |= {backbone + suffix: rows for backbone, rows in measured.items()}
    return dscl_tables(tested) | episode_tables(counts)


def dscl_tables(tested: dscl.Tested) -> dict[str, str]:
    """Return the DSCL paper's Tables 1 and 2 as one table, measured and quoted. Rows that were not run say so."""
    present = {label for runs in tested.values() for run in runs.values() for label in run["label"]}
    classes = list(DSCL_SIZES) if present == set(DSCL_SIZES) else sorted(present)
    rows = []
    for test, runs in tested.items():
        for name, run in runs.items():
            gain = "" if name == dscl.BASELINE or dscl.BASELINE not in runs else _gain(runs[dscl.BASELINE], run)
            rows.append([text.markdown(test), dscl.RUNS[name].title, *_class_scores(run, classes), gain])
    recalls = [text.markdown(name.capitalize()) for name in classes]
    header = ["Test", "Run", *recalls, "Accuracy", "Balanced accuracy", "Kappa", "Gain in accuracy"]
    for name in quoted.DSCL:
        if not any(name in runs for runs in tested.values()):
            rows.append(["Not run", dscl.RUNS[name].title, *[""] * (len(header) - 2)])
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    printed = [[dscl.RUNS[name].title, *map(_number, scores)] for name, scores in quoted.DSCL.items()]
    return {
        "dscl measured": markdown(header, rows, text_columns=2),
        **_margins(tested),
        "dscl quoted": markdown(["Run", *map(str.capitalize, DSCL_SIZES), "Accuracy", "Kappa"], printed),
    }


def episode_tables(counts: dict[str, pd.DataFrame]) -> dict[str, str]:
    """Return the Lesion2Vec paper's Table 2 in three parts, from each backbone's counted answers."""
    rows: dict[str, list] = {"accuracy": [], "unseen recall": [], "precision and f": []}
    for backbone, counted in counts.items():
        for row, protocol in PROTOCOLS.items():
            own = counted[counted["row"] == row]
            by_shots = [_episode_scores(own[own["shots"] == shots]) for shots in SHOTS]
            for lines, cells in zip(rows.values(), zip(*by_shots, strict=True), strict=True):
                lines.append([backbone, protocol, *cells])
    for backbone, scores in quoted.LESION2VEC.items():
        start = [backbone, "Quoted from the paper"]
        rows["accuracy"].append([*start, *map(_number, scores["accuracy"])])
        rows["precision and f"].append([*start, *map(_pair, scores["precision"], scores["f1"])])
    header = ["Encoder", "Protocol", *_SHOT_TITLES]
    return {f"episode {name}": markdown(header, lines, text_columns=2) for name, lines in rows.items()}


def _margins(tested: dscl.Tested) -> dict[str, str]:
    """Return the table of SA + DSCL's lead over each run but the baseline, if there is such a pair."""
    tested = {test: runs for test, runs in tested.items() if dscl.METHOD in runs}
    rows = []
    for name in (name for name in dscl.RUNS if name not in (dscl.BASELINE, dscl.METHOD)):
        gains = [_gain(runs[name], runs[dscl.METHOD]) if name in runs else "" for runs in tested.values()]
        if any(gains):
            rows.append([dscl.RUNS[name].title, *gains])
    return {"dscl margins": markdown(["SA + DSCL against", *map(text.markdown, tested)], rows)} if rows else {}


def _called(run: pd.DataFrame) -> pd.Series:
    return run.filter(regex="^p_").idxmax(axis=1).str.removeprefix("p_")


def _class_scores(run: pd.DataFrame, classes: list[str]) -> list[str]:
    """Return each class's recall, the accuracy, the balanced accuracy and kappa."""
    called = _called(run)
    right = called == run["label"]
    recall, intervals = right.groupby(run["label"]).mean(), _intervals(run, called)
    return [
        *(_number(recall.get(name)) for name in classes),
        _number(right.mean(), intervals["accuracy"]),
        _number(recall.mean(), intervals["balanced_accuracy"]),
        _number(cohen_kappa_score(run["label"], called), intervals["kappa"]),
    ]


def _gain(baseline: pd.DataFrame, run: pd.DataFrame) -> str:
    _, (labels, before, after) = _numbered(run["label"], _called(baseline), _called(run))
    gain = paired_difference(labels, before, after, run["group"].to_numpy())["accuracy"]
    return _number(gain["difference"], gain["interval"], sign="+")


def _episode_scores(counted: pd.DataFrame) -> tuple[str, str, str]:
    """Return the accuracy, the unseen class's recall, and precision with F1. All classes weigh the same."""
    answers = counted.loc[counted.index.repeat(counted["queries"])]
    asked = answers["label"].unique().tolist()
    precision, recall, f1, _ = precision_recall_fscore_support(
        answers["label"].to_numpy(str), answers["called"].to_numpy(str), labels=asked, zero_division=0
    )
    intervals = _intervals(answers, answers["called"])
    unseen = answers.loc[answers["unseen"], "label"].iloc[0]
    return (
        _number(recall.mean(), intervals["balanced_accuracy"]),
        _number(recall[asked.index(unseen)], intervals["recall"][unseen]),
        _pair(precision.mean(), f1.mean()),
    )


def _intervals(rows: pd.DataFrame, called: pd.Series) -> dict:
    names, (labels, predicted) = _numbered(rows["label"], called)
    return score_intervals(labels, predicted, rows["group"].to_numpy(), names)


def _numbered(*columns: pd.Series) -> tuple[list[str], np.ndarray]:
    """Return the class names in some columns of one length, and each column as numbers."""
    codes, names = pd.factorize(pd.concat(columns), sort=True)
    return names.tolist(), codes.reshape(len(columns), -1)


def _number(value: float | None, interval: Interval = None, sign: str = "") -> str:
    if value is None:
        return ""
    return f"{value:{sign}.3f}" + (f" ({interval[0]:{sign}.2f} to {interval[1]:{sign}.2f})" if interval else "")


def _pair(precision: float, f1: float) -> str:
    return f"{precision:.3f} / {f1:.3f}"
