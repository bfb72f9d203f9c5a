"""Each run of a comparison against the first, on the frames that both scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.by_recording import paired_auroc_by_recording
from wce_lightning.evaluation.frames.metrics import CLASS_SCORES
from wce_lightning.evaluation.frames.predictions import frame_keys
from wce_lightning.evaluation.frames.results import Results
from wce_lightning.evaluation.intervals import ALPHA, paired_auroc, paired_difference
from wce_lightning.reporting.tables import Table, interval, number

_TITLES = {key: score.title for key, score in CLASS_SCORES.items()} | {"lesion_auroc": "Lesion AUROC"}
_FEWEST_TO_SWAP = 6  # groups: five can be swapped in 32 ways, so their lowest p is 2 / 32


@dataclass(frozen=True)
class Pair:
    """A run and the first, with the frames and groups that both scored."""

    name: str
    reference: str
    frames: int
    groups: int
    unit: str  # what a group is
    tests: Mapping[str, dict]  # by score: `before`, `after`, `difference`, `interval` and `p`

    def title(self, key: str) -> str:
        """Return what one of its scores is called."""
        return f"Lesion AUROC by {self.unit}" if key == "lesion_auroc_by_recording" else _TITLES[key]


def paired_tests(runs: Mapping[str, Results]) -> tuple[list[Pair], list[str]]:
    """Return each later run's tests against the first, and what is wrong with comparing these runs."""
    (reference, first), *others = runs.items()
    pairs, warnings, first_seeds = [], [], first.seeds()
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
        groups = ours[0]["group"].nunique()
        pairs.append(Pair(name, reference, len(shared), groups, first.metrics["unit"], _tests(ours, theirs)))
    if few := [pair for pair in pairs if "accuracy" in pair.tests and 1 < pair.groups < _FEWEST_TO_SWAP]:
        warnings.append(
            f"With fewer than {_FEWEST_TO_SWAP} {few[0].unit}s, no difference in accuracy is large enough for the test."
        )
    return pairs, warnings


def difference_table(pairs: Sequence[Pair], has_seeds: bool) -> Table:
    """Return the scores that were tested, and the tests."""
    reference, unit = pairs[0].reference, pairs[0].unit
    rows = [
        [
            pair.name,
            pair.title(key),
            number(test["after"]),
            number(test["before"]),
            number(test["difference"], "+.3f"),
            interval(test["interval"], "+.3f"),
            number(None) if test["p"] is None else p_text(test["p"]),
        ]
        for pair in pairs
        for key, test in pair.tests.items()
    ]
    caption = (
        f"Each run against the first, {reference}, on the frames that both scored, with whole {unit}s as the unit. "
        "Each interval comes from the same test as its p. No correction for many tests. "
    ) + ("Scores are means over seeds, whose spread counts too." if has_seeds else "The luck of a seed is not counted.")
    return Table(caption, ["Run", "Score", "This run", "First run", "Difference", "95% interval", "p"], rows)


def p_text(p: float, sign: bool = False) -> str:
    """Spell a p-value, with `sign` as in "= 0.012". Rounding never lifts one that is below `ALPHA` up to it."""
    if p < 0.001:
        return "< 0.001"
    shown = min(p, ALPHA - 0.001) if p < ALPHA else p
    return f"= {shown:.3f}" if sign else f"{shown:.3f}"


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
