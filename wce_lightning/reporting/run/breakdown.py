"""The report's tables of who was counted, and of the scores of each patient and fold."""

from collections.abc import Mapping

import pandas as pd

from wce_lightning.evaluation.frames.metrics import defined
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.evaluation.frames.scoring import count_by, count_frames
from wce_lightning.reporting.run.score_tables import titled
from wce_lightning.reporting.tables import Table, number

_MOST_LISTED = 200  # groups
_BY_FOLD = {
    "accuracy": "Accuracy",
    "mean_average_precision": "Mean average precision",
    "lesion_auroc": "Lesion AUROC",
    "lesion_sensitivity": "Lesion sensitivity",
    "lesion_specificity": "Lesion specificity",
}
_PARTS = {"train": "Training", "val": "Validation"}


def counts_table(scores: Scores, splits: list[pd.DataFrame]) -> Table:
    """Return the frames and groups of each class. A single run also has those of training and validation."""
    metrics = scores.metrics
    columns = {}
    if len(splits) == 1:
        for part, title in _PARTS.items():
            columns[title] = count_frames(scores.predictions, splits[0][splits[0]["role"] == part])
    columns["Test"] = metrics["counts"]

    by_class = [
        [
            titled(scores.classes, name),
            role.replace("_", " "),
            *(_count(one["classes"][name]) for one in columns.values()),
        ]
        for name, role in metrics["roles"].items()
    ]
    totals = [
        ["Together", role.replace("_", " "), *(_count(one["roles"][role]) for one in columns.values())]
        for role in metrics["counts"]["roles"]
    ]
    totals.append(["All", "", *(_count(one["all"]) for one in columns.values())])
    caption = f"Frames, with the number of {metrics['unit']}s in brackets."
    if not metrics["flagged"]:
        return Table(caption, ["Class", "Role", *columns], by_class + totals)
    caption += " Flagged is the share of a class's test frames that were taken for a lesion."
    rows = [[*row, number(metrics["flagged"].get(name))] for row, name in zip(by_class, metrics["roles"], strict=True)]
    return Table(caption, ["Class", "Role", *columns, "Flagged"], rows + [[*row, ""] for row in totals])


def group_scores(scores: Scores) -> pd.DataFrame:
    """Return each group's scores, from the lowest accuracy. A group's number stands for its name."""
    groups = pd.DataFrame.from_dict(scores.metrics["by_group"], orient="index").astype(float)
    groups = groups.sort_values(["accuracy", "sensitivity", "frames"], ascending=[True, True, False], kind="stable")
    return groups.set_axis([str(scores.predictions.group_numbers[name]) for name in groups.index])


def group_titles(scores: Scores) -> dict[str, str]:
    """Return what each of a group's scores is called."""
    right = "All labels right" if scores.classes.several_labels else "Accuracy"
    return {"accuracy": right, "sensitivity": "Lesion sensitivity", "specificity": "Lesion specificity"}


def group_table(groups: pd.DataFrame, scores: Scores) -> Table:
    """Return the table of `group_scores`."""
    rows = [
        [str(name), f"{frames:,.0f}", f"{lesions:,.0f}", *(number(defined(share)) for share in shares)]
        for name, frames, lesions, *shares in groups.head(_MOST_LISTED).itertuples()
    ]
    caption = "The numbers follow the sorted names, and are the column group_number of predictions.csv."
    if len(groups) > _MOST_LISTED:
        caption += f" These are the lowest {_MOST_LISTED}; metrics.json has all."
    header = [scores.predictions.unit.title(), "Frames", "Lesion frames", *group_titles(scores).values()]
    return Table(caption, header, rows)


def fold_table(scores: Scores, splits: list[pd.DataFrame]) -> Table | None:
    """Return the sizes and the scores of each fold, or None for a single run."""
    if scores.folds is None or len(splits) < 2:
        return None
    columns = {title: scores.folds.spread.get(key, {}).get("values", ()) for key, title in _BY_FOLD.items()}
    columns = {title: values for title, values in columns.items() if any(value is not None for value in values)}
    names = {fold: fold for fold in scores.predictions.folds}
    if scores.predictions.holds_sources_out:
        pairs = scores.predictions.frames[["fold", "source"]].drop_duplicates()
        names = {fold: f"{fold} ({source})" for fold, source in pairs.itertuples(index=False)}
    rows = [
        [names[str(fold)], *map(_count, count_by(split, "role", [*_PARTS, "test"]).values()), *map(number, values)]
        for fold, split, *values in zip(scores.folds.finished, splits, *columns.values(), strict=True)
    ]
    caption = f"Each fold's frames, with the number of {scores.predictions.unit}s in brackets, and its model's scores."
    if "Lesion sensitivity" in columns and not scores.predictions.holds_sources_out:
        caption += (
            " Only in this table does a fold flag at the threshold that its model brings along, as it would if used "
            "alone."
        )
    return Table(caption, ["Fold", *_PARTS.values(), "Test", *columns], rows)


def _count(count: Mapping[str, int]) -> str:
    return f"{count['frames']:,} ({count['groups']:,})"
