"""The report's tables of who was counted, and of the scores of each patient and fold."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from wce_lightning.evaluation.frames.metrics import defined
from wce_lightning.evaluation.frames.summary import count_by
from wce_lightning.reporting.run.results import Results
from wce_lightning.reporting.tables import Table, number, titled

_MOST_LISTED = 200  # groups
_BY_FOLD = {
    "accuracy": "Accuracy",
    "lesion_auroc": "Lesion AUROC",
    "lesion_sensitivity": "Sensitivity",
    "lesion_specificity": "Specificity",
}
_PARTS = {"train": "Training", "val": "Validation"}


def read_splits(results: Results) -> list[pd.DataFrame]:
    """Each fold's `split.csv`, or nothing if one is missing."""
    files = [run / "split.csv" for run in results.runs]
    return [pd.read_csv(file, dtype=str, keep_default_na=False) for file in files if all(one.exists() for one in files)]


def counts_table(metrics: Mapping[str, Any], splits: list[pd.DataFrame]) -> Table:
    roles, counts = metrics["roles"], metrics["counts"]
    columns = {}
    for part, title in _PARTS.items() if len(splits) == 1 else ():
        rows = splits[0][splits[0]["role"] == part]
        columns[title] = {
            "classes": count_by(rows, rows["label"], list(roles)),
            "roles": count_by(rows, rows["label"].map(roles), list(counts["roles"])),
            "all": {"frames": len(rows), "groups": rows["group"].nunique()},
        }
    columns["Test"] = counts
    lines = [
        [titled(metrics, name), role.replace("_", " "), *(_count(one["classes"][name]) for one in columns.values())]
        + [number(metrics["flagged"].get(name))] * bool(metrics["flagged"])
        for name, role in roles.items()
    ]
    blank = [""] * bool(metrics["flagged"])
    lines += [
        ["Together", role.replace("_", " "), *(_count(one["roles"][role]) for one in columns.values()), *blank]
        for role in counts["roles"]
    ]
    lines.append(["All", "", *(_count(one["all"]) for one in columns.values()), *blank])
    caption = f"Frames, with the number of {metrics['unit']}s in brackets."
    caption += " Flagged is the share of a class's test frames that were taken for a lesion." * len(blank)
    return Table(caption, ["Class", "Role", *columns, *["Flagged"] * len(blank)], lines)


def group_scores(metrics: Mapping[str, Any], named: bool) -> pd.DataFrame:
    """From the lowest accuracy. Unless `named`, a group's place stands for its name."""
    groups = pd.DataFrame.from_dict(metrics["by_group"], orient="index").astype(float)
    groups = groups.sort_values(["accuracy", "sensitivity", "frames"], ascending=[True, True, False], kind="stable")
    return groups if named else groups.set_axis([str(place + 1) for place in range(len(groups))])


def group_table(groups: pd.DataFrame, unit: str) -> Table:
    rows = [
        [str(name), f"{frames:,.0f}", f"{lesions:,.0f}", *(number(defined(score)) for score in scores)]
        for name, frames, lesions, *scores in groups.head(_MOST_LISTED).itertuples()
    ]
    caption = "Accuracy is that of the classes. Sensitivity and specificity are those of lesion or normal."
    caption += f" These are the lowest {_MOST_LISTED}; metrics.json has all." * (len(groups) > _MOST_LISTED)
    return Table(caption, [unit.title(), "Frames", "Lesion frames", "Accuracy", "Sensitivity", "Specificity"], rows)


def fold_table(metrics: Mapping[str, Any], splits: list[pd.DataFrame]) -> Table | None:
    if len(splits) < 2:
        return None
    scores = {title: metrics["over_folds"].get(key, {}).get("values", ()) for key, title in _BY_FOLD.items()}
    scores = {title: values for title, values in scores.items() if any(value is not None for value in values)}
    rows = [
        [str(fold), *map(_count, count_by(split, split["role"], [*_PARTS, "test"]).values()), *map(number, values)]
        for fold, split, *values in zip(metrics["folds"], splits, *scores.values(), strict=True)
    ]
    caption = "Each fold's model."
    caption += " Here it flags at the threshold that its own validation frames chose." * ("Sensitivity" in scores)
    return Table(caption, ["Fold", *_PARTS.values(), "Test", *scores], rows)


def _count(count: Mapping[str, int]) -> str:
    return f"{count['frames']:,} ({count['groups']:,})"
