"""Each run of a comparison against the first, on the frames that both scored."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.by_recording import paired_auroc_by_recording
from wce_lightning.evaluation.frames.metrics import CLASS_SCORES
from wce_lightning.evaluation.frames.predictions import frame_keys
from wce_lightning.evaluation.frames.results import Results
from wce_lightning.evaluation.intervals import paired_auroc, paired_difference
from wce_lightning.reporting.tables import Table, interval, number

_TITLES = {key: score.title for key, score in CLASS_SCORES.items()} | {"lesion_auroc": "Lesion AUROC"}


def paired_tests(runs: Mapping[str, Results]) -> tuple[dict[str, dict], list[str]]:
    """Return the tests by run and score, and what is wrong with comparing these runs."""
    (reference, first), *others = runs.items()
    found, warnings, first_seeds = {}, [], first.seeds()
    for name, run in others:
        answers = _answers([*first_seeds, *run.seeds()])
        before, after = answers[: len(first_seeds)], answers[len(first_seeds) :]
        shared = before[0].index.intersection(after[0].index, sort=False)
        ours, theirs = ([seed.loc[shared] for seed in seeds] for seeds in (before, after))
        if not len(shared) == len(before[0]) == len(after[0]) or (ours[0]["fold"] != theirs[0]["fold"]).any():
            tested = (
                f"the test uses the {len(shared):,} frames that both scored" if len(shared) else "they share no frames"
            )
            warnings.append(f"{name} and {reference} used different splits or data; {tested}.")
        if (ours[0]["lesion"] != theirs[0]["lesion"]).any():
            warnings.append(
                f"{name} and {reference} count different classes as lesions, so those scores do not compare."
            )
        if tests := _tests(ours, theirs):
            found[name] = tests
    return found, warnings


def difference_table(runs: Mapping[str, Results], differences: Mapping[str, dict]) -> Table:
    """Return the table of `paired_tests`."""
    unit = next(iter(runs.values())).metrics["unit"]
    titles = _TITLES | {"lesion_auroc_by_recording": f"Lesion AUROC by {unit}"}
    rows = [
        [
            name,
            titles[key],
            number(test["difference"], "+.3f"),
            interval(test["interval"], "+.3f"),
            number(test["p"], ".2g"),
        ]
        for name, tests in differences.items()
        for key, test in tests.items()
    ]
    seeded = any(len(run.metrics.get("seeds", ())) > 1 for run in runs.values())
    caption = (
        f"Difference from {next(iter(runs))} on the same frames, tested group by group. No correction for many tests. "
    ) + ("Where a run has several seeds, their spread counts too." if seeded else "The luck of a seed is not counted.")
    return Table(caption, ["Run", "Score", "Difference", "95% interval", "p"], rows)


def _answers(seeds: Sequence[Results]) -> list[pd.DataFrame]:
    """Return each seed's `Predictions.lesions` by frame and label, with whether a frame is `known` and `right`."""
    tables = []
    for seed, keys in zip(seeds, frame_keys([seed.predictions.frames for seed in seeds]), strict=True):
        predictions = seed.predictions
        rows = predictions.lesions.index
        table = predictions.lesions.assign(
            known=predictions.matched[rows] & (not predictions.classes.several_labels),
            right=predictions.right[rows],
            scores_lesions=seed.metrics["lesion_auroc"] is not None,
            recorded=predictions.unit != "group",
        )
        tables.append(table.set_axis(pd.MultiIndex.from_arrays([keys[rows], table["label"]])))
    return tables


def _tests(first: Sequence[pd.DataFrame], second: Sequence[pd.DataFrame]) -> dict[str, dict]:
    def stacked(name: str) -> list[np.ndarray]:
        return [np.array([seed[name] for seed in seeds]) for seeds in (first, second)]

    tests: dict[str, dict] = {}
    groups = first[0]["group"].to_numpy()
    if (known := np.vstack(stacked("known")).all(0)).any():
        labels = pd.factorize(first[0]["label"][known])[0]
        before, after = (np.where(right[:, known], labels, -1) for right in stacked("right"))
        tests |= paired_difference(labels, before, after, groups[known])
    lesion, theirs = (seeds[0] for seeds in stacked("lesion"))
    if np.vstack(stacked("scores_lesions")).all() and (lesion == theirs).all() and 0 < lesion.sum() < len(lesion):
        before, after = stacked("score")
        tests["lesion_auroc"] = paired_auroc(lesion, before, after, groups)
        if first[0]["recorded"].all():
            kinds = first[0]["kind"].to_numpy()
            tests["lesion_auroc_by_recording"] = paired_auroc_by_recording(before, after, lesion, kinds, groups)
    return tests
