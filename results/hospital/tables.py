"""The tables of scores at another hospital, from what `measure.py` kept and Kvasir-Capsule's labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from results.hospital.measure import FOREIGN_BODY, HERE, NORMAL, kvasir
from wce_lightning.evaluation.frames.by_recording import scores_by_recording

RECIPES = ("strong", "fast")
STATES = {"trained": "As trained", "adapted": "Adapted without labels", "labelled": "Adapted with 100 lesion frames"}
SEARCHES = {
    "cosine": "Nearest cosine",
    "thinned": "`wce query`, in studies with 5% lesions",
    "whole": "`wce query`, in the whole excerpts, with 47% lesions",
}
_DRAWS = 2000


def tables(download: Path) -> dict[str, str]:
    """Return each table under the name that marks its place in a page."""
    frames = kvasir(download)
    kept = {name: frames.merge(pd.read_csv(HERE / f"{name}.csv"), on="name", validate="1:1") for name in RECIPES}
    return {
        "hospital": detection(kept),
        "hospital headline": detection({"strong": kept["strong"]}),
        "search": search({name: pd.read_csv(HERE / f"{name}-search.csv") for name in RECIPES}),
        "enrolment": enrolment(kept),
        "review": review({name: pd.read_csv(HERE / f"{name}-review.csv") for name in RECIPES}),
    }


def detection(kept: dict[str, pd.DataFrame]) -> str:
    """Lesion or normal, by video and without foreign bodies."""
    rows = []
    for recipe, frames in kept.items():
        frames = frames[frames["label"] != FOREIGN_BODY]
        for column, state in STATES.items():
            flagged = frames[f"{column}_flagged"]
            auroc, *rates = _by_video(frames, frames[column], flagged)
            in_scan = _by_video(frames, frames[f"{column}_in_scan"], flagged)[0]
            rows.append([f"`{recipe}.yaml`", state, auroc, in_scan, *rates])
    titles = ["Lesion AUROC", "In a scan", "Sensitivity", "Specificity"]
    return markdown(["Recipe", "Model", *titles], rows, text_columns=2)


def search(kept: dict[str, pd.DataFrame]) -> str:
    """The mean AUROC over the classes, with an interval from drawing the videos that were searched."""
    rows = []
    for column, rule in SEARCHES.items():
        cells = []
        for results in kept.values():
            by_video = results.pivot_table(column, "video", "sought").to_numpy()
            draws = np.random.default_rng(0).dirichlet(np.ones(len(by_video)), _DRAWS)
            means = (draws @ np.nan_to_num(by_video) / (draws @ ~np.isnan(by_video))).mean(1)
            cells.append(_with_interval(np.nanmean(by_video, 0).mean(), np.quantile(means, [0.025, 0.975])))
        rows.append([rule, *cells])
    return markdown(["Rule", *(f"`{recipe}.yaml`" for recipe in kept)], rows)


def enrolment(kept: dict[str, pd.DataFrame]) -> str:
    """What enrolling five foreign bodies does to the other half's frames."""
    rows = []
    for recipe, frames in kept.items():
        means = frames.groupby(["label", "video"]).mean(numeric_only=True).groupby("label").mean()
        called, cleared = means["enrolled_called"], 1 - means.loc[NORMAL]
        shares = called[FOREIGN_BODY], called[NORMAL], cleared["adapted_flagged"], cleared["enrolled_flagged"]
        rows.append([f"`{recipe}.yaml`", *(f"{share:.3f}" for share in shares)])
    titles = ["Foreign bodies found", "Normal frames taken for one", "Specificity before", "Specificity after"]
    return markdown(["Recipe", *titles], rows)


def review(kept: dict[str, pd.DataFrame]) -> str:
    """Lesions found against findings read."""
    budgets = [1, 2, 5, 10, 20, 50]
    rows = []
    for recipe, curve in kept.items():
        found = [curve.loc[curve["findings_read"] <= budget, "lesions_found"].max() for budget in budgets]
        last = curve.iloc[-1]
        rows.append(
            [f"`{recipe}.yaml`", *found, f"{last['lesions_found']} of {last['lesions']}, in {last['findings']:,}"]
        )
    return markdown(["Findings read in each study", *map(str, budgets), "All"], rows)


def markdown(header: list[str], rows: list[list], text_columns: int = 1) -> str:
    """Return a table whose later columns hold numbers."""
    rule = "|" + "---|" * text_columns + "--:|" * (len(header) - text_columns) + "\n"
    header_line, *lines = ("| " + " | ".join(map(str, row)) + " |\n" for row in [header, *rows])
    return header_line + rule + "".join(lines)


def _by_video(frames: pd.DataFrame, score: pd.Series, flagged: pd.Series) -> list[str]:
    labels, videos = frames["label"].to_numpy(), frames["video"].to_numpy()
    scores, intervals = scores_by_recording(score.to_numpy(), flagged.to_numpy(), labels != NORMAL, labels, videos)
    return [_with_interval(scores[name], intervals[name]) for name in ("lesion_auroc", "sensitivity", "specificity")]


def _with_interval(value: float, interval) -> str:
    return f"{value:.3f} ({interval[0]:.2f} to {interval[1]:.2f})"
