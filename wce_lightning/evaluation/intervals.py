"""95% intervals that respect groups: frames of one patient rise and fall together.

Each is Wilson's interval for the number of independent frames that would vary as much as the score does
between groups. Mistakes seen in few groups say little about how mistakes cluster, so that number is then
drawn towards the number of groups. This keeps the interval of a perfect score, or of a rare class, wide.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit
from scipy.stats import norm, rankdata

RESAMPLES = 2000
ALPHA = 0.05  # a difference's p is below this just when its interval excludes 0
FEW_GROUPS = 10  # below this, an interval gets a caution
_Z = float(norm.ppf(0.975))
_PRIOR = 1.0  # groups' worth of belief that all frames of a group stand or fall together
Interval = list[float] | None


def share_interval(right: np.ndarray, codes: np.ndarray) -> Interval:
    """Return the 95% interval of the share of right answers, with groups as the unit.

    `right` says how right each answer is, from 0 to 1, and `codes` numbers its group. Fewer than two groups give None.
    """
    if not _several(codes):
        return None
    share = float(right.mean())
    between_groups = np.square(np.bincount(codes, right - share)).sum() / len(right) ** 2
    if_independent = float(right.var()) / len(right)
    return wilson_ends(share, max(between_groups, if_independent), right, codes)


def auroc_with_interval(scores: np.ndarray, positive: np.ndarray, codes: np.ndarray) -> tuple[float | None, Interval]:
    """Return the AUROC of `scores` for the mask `positive`, and its 95% interval with groups as the unit.

    The variance is DeLong's, summed within each group (Obuchowski, Biometrics 1997). The AUROC is None without both
    positive and negative frames, and the interval is None unless each kind comes from several groups.
    """
    if positive.all() or not positive.any():
        return None, None
    return placement_interval(_placements(scores, positive), positive, codes)


def placement_interval(placements: np.ndarray, positive: np.ndarray, codes: np.ndarray) -> tuple[float, Interval]:
    """Return the AUROC and its interval from DeLong's placements: the share of the other side that each one beats."""
    area = float(placements[positive].mean())
    sides = [(placements[side], codes[side]) for side in (positive, ~positive)]
    if not all(_several(side_codes) for _, side_codes in sides):
        return area, None
    influence = np.zeros(codes.max() + 1)  # of each group on the AUROC
    for placed, side_codes in sides:
        influence += np.bincount(side_codes, placed - area, len(influence)) / len(placed)
    variance = float(np.square(influence).sum())
    ends = np.array([wilson_ends(area, variance, placed, side_codes) for placed, side_codes in sides])
    return area, [float(ends[:, 0].min()), float(ends[:, 1].max())]


def score_intervals(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, classes: Sequence[str], seed: int = 0
) -> dict:
    """Return the 95% intervals of accuracy, balanced accuracy, macro F1, kappa, MCC, and each class's `recall`.

    An interval is None if its frames all come from one group, or if its score is undefined.
    """
    codes = pd.factorize(groups, sort=True)[0]
    right = labels == predicted
    members = [labels == index for index in range(len(classes))]
    found: dict = {
        "accuracy": share_interval(right, codes),
        **dict.fromkeys(("balanced_accuracy", "macro_f1", "kappa", "mcc")),
        "recall": {name: share_interval(right[rows], codes[rows]) for name, rows in zip(classes, members, strict=True)},
    }
    if not _several(codes):
        return found

    group_count = codes.max() + 1
    weights = np.vstack([np.ones(group_count), resampled_groups(group_count, seed)])  # row 0 is the data as it is
    drawn = weighted_scores(labels, predicted, codes, len(classes), weights)
    involved = [rows | (predicted == index) for index, rows in enumerate(members)]
    found["balanced_accuracy"] = _class_mean_ends(drawn["balanced_accuracy"], drawn["recall"], members, right, codes)
    found["macro_f1"] = _class_mean_ends(drawn["macro_f1"], drawn["f1"], involved, right, codes)
    for name in ("kappa", "mcc"):
        if np.isfinite(drawn[name][0]):
            found[name] = _resampled_ends(drawn[name], right, codes, lowest=-1)
    return found


def _resampled_ends(values: np.ndarray, right: np.ndarray, codes: np.ndarray, lowest: int = 0) -> list[float]:
    """Return the interval of a score that runs from `lowest` to 1. `values` is the score, then its resamples."""
    span = 1 - lowest
    shares = (values - lowest) / span
    return [lowest + span * end for end in wilson_ends(shares[0], np.nanvar(shares), right, codes)]


def _class_mean_ends(
    means: np.ndarray, by_class: np.ndarray, class_rows: list[np.ndarray], right: np.ndarray, codes: np.ndarray
) -> list[float]:
    """Return the interval of a mean over classes, which is at least as unsure as its rarest classes make it.

    `means` and `by_class` hold the scores in their first row, and then the resamples. `class_rows` holds for each
    class the mask of the frames that its score depends on.
    """
    margins = []
    for index, rows in enumerate(class_rows):
        if rows.any():
            ends = _resampled_ends(by_class[:, index], right[rows], codes[rows])
            margins.append(np.array(ends) - by_class[0, index])
    below, above = np.sqrt(np.square(margins).sum(0)) / len(margins)
    low, high = _resampled_ends(means, right, codes)
    return [float(max(0, min(means[0] - below, low))), float(min(1, max(means[0] + above, high)))]


def paired_difference(
    labels: np.ndarray, first: np.ndarray, second: np.ndarray, groups: np.ndarray, seed: int = 0
) -> dict[str, dict]:
    """Return accuracy and balanced accuracy `before` and `after`, and their `difference` with its `interval` and `p`.

    `first` and `second` hold predicted classes, `[N]`, or `[seeds, N]` for a recipe trained several times. The test is
    a two-sided permutation test that swaps the two group by group, and the 95% interval holds the differences that it
    does not reject. The spread between seeds counts in both.
    """
    codes = pd.factorize(groups, sort=True)[0]
    before, after = (np.atleast_2d(predicted) == labels for predicted in (first, second))
    return {
        name: _permutation_test(before, after, strata, codes, np.random.default_rng(seed))
        for name, strata in (("accuracy", np.zeros_like(labels)), ("balanced_accuracy", labels))
    }


def _permutation_test(
    before: np.ndarray, after: np.ndarray, strata: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> dict:
    """Compare two means over strata of the share of right answers, which are `[seeds, N]`.

    Swapping some groups makes the difference as large as it is just when the difference among those groups alone is 0
    or less. So the differences within random halves of the groups give both the p-value and the interval.
    """
    weight, one_frame = _frame_weights(strata)
    scores = _both_scores(before @ weight, after @ weight)
    if not _several(codes):
        return scores | {"interval": None, "p": None}
    gain = after.mean(0) - before.mean(0)
    by_group = np.stack([np.bincount(codes, gain * weight), np.bincount(codes, weight)], 1)
    shape = (100, len(by_group))  # of one block of halves, to bound the memory
    gains, weights = np.concatenate([rng.integers(2, size=shape) @ by_group for _ in range(RESAMPLES // 20)]).T
    draws = np.divide(gains, weights, out=np.zeros(len(gains)), where=weights > 0)
    for variance, freedom in _seed_variance(before @ weight, after @ weight):
        draws += np.sqrt(variance) * rng.standard_t(freedom, len(draws))

    # Swapping no group rejects nothing, on either side. Rounding keeps a tie a tie.
    lows, highs = (np.sort(np.where(weights > 0, draws.round(12).clip(-1, 1), end)) for end in (-1.0, 1.0))
    as_extreme = min((lows <= 0).sum(), (highs >= 0).sum())
    p = min(1.0, 2 * (as_extreme + 1) / (len(draws) + 1))
    fewest = math.ceil(ALPHA / 2 * (len(draws) + 1)) - 1  # as extreme, for a p of at least ALPHA
    low, high = lows[fewest - 1], highs[-fewest]
    if p >= ALPHA:  # two runs that agree on these frames are not equal for sure
        margin = min(1.0, _Z * one_frame)
        low, high = min(low, -margin), max(high, margin)
    return scores | {"interval": [float(low), float(high)], "p": float(p)}


def _frame_weights(strata: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each frame's weight in a mean over strata, and the standard error of one frame's worth in each stratum."""
    sizes = np.bincount(strata)
    weight = 1 / (sizes[strata] * np.count_nonzero(sizes))
    return weight, float(np.sqrt((weight**2 / sizes[strata]).sum()))


def _both_scores(before: np.ndarray, after: np.ndarray) -> dict:
    """Return the means over seeds that a test compares."""
    first, second = float(before.mean()), float(after.mean())
    return {"before": first, "after": second, "difference": second - first}


def paired_auroc(positive: np.ndarray, first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> dict:
    """Return the AUROC `before` and `after`, and their `difference` with its 95% `interval` and `p`.

    `first` and `second` hold scores `[seeds, N]`. The test is DeLong's, with whole groups as the unit.
    """
    before, after = (np.array([_placements(scores, positive) for scores in seeds]) for seeds in (first, second))
    return paired_placements(positive, before, after, pd.factorize(groups)[0])


def paired_placements(positive: np.ndarray, before: np.ndarray, after: np.ndarray, codes: np.ndarray) -> dict:
    """Return what `paired_auroc` does, from the placements `[seeds, N]` of both runs."""
    sides = positive.astype(int)
    weight, one_frame = _frame_weights(sides)  # each side's placements have the AUROC as their mean
    scores = _both_scores(before @ weight, after @ weight)
    if not _several(codes):
        return scores | {"interval": None, "p": None}
    difference = scores["difference"]
    centred = after.mean(0) - before.mean(0) - difference
    between_groups = np.square(np.bincount(codes, 2 * weight * centred)).sum()  # both sides count in full
    groups = _effective_groups(codes)
    # Two runs that agree on these frames are not equal for sure.
    group_variance = max(between_groups, one_frame**2) * groups / (groups - 1)

    # Each part is a variance with its degrees of freedom.
    parts = [(group_variance, groups - 1), *_seed_variance(before @ weight, after @ weight)]
    error = np.sqrt(sum(variance for variance, _ in parts))
    freedom = error**4 / sum(variance**2 / its_freedom for variance, its_freedom in parts)  # Satterthwaite's
    margin = float(stdtrit(freedom, 1 - ALPHA / 2) * error)
    return scores | {
        "interval": [max(-1.0, difference - margin), min(1.0, difference + margin)],
        "p": float(2 * stdtr(freedom, -abs(difference) / error)),
    }


def resampled_groups(count: int, seed: int) -> np.ndarray:
    """Return how often each of `count` groups is drawn in each bootstrap sample, `[draws, count]`.

    Very many groups get fewer draws, to bound the memory.
    """
    draws = int(np.clip(20_000_000 // count, min(100, RESAMPLES), RESAMPLES))
    return np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), draws)


def weighted_scores(
    labels: np.ndarray, predicted: np.ndarray, codes: np.ndarray, classes: int, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the scores with the groups repeated as each row of `weights`, `[draws, groups]`, says.

    `recall` and `f1` are `[draws, classes]`, and the others `[draws]`. All follow from three counts for each class:
    its hits, its true frames, and the frames that were called by its name.
    """
    by_draw = np.ascontiguousarray(weights.T, float)

    def count_by_class(counted: np.ndarray, class_numbers: np.ndarray) -> np.ndarray:
        by_group = csr_array((counted.astype(float), (class_numbers, codes)), shape=(classes, weights.shape[1]))
        return np.asarray((by_group @ by_draw).T)

    every_frame = np.ones(len(labels))
    hits = count_by_class(labels == predicted, labels)
    true = count_by_class(every_frame, labels)
    called = count_by_class(every_frame, predicted)
    total = true.sum(1)
    chance = (true * called).sum(1)
    excess = hits.sum(1) * total - chance
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt((total**2 - (true**2).sum(1)) * (total**2 - (called**2).sum(1)))
        recall = hits / true
        f1 = 2 * hits / (true + called)
        return {
            "balanced_accuracy": np.nanmean(recall, 1),
            "macro_f1": np.nanmean(f1, 1),
            "kappa": excess / (total**2 - chance),
            "mcc": np.where(spread > 0, excess / spread, 0),
            "recall": recall,
            "f1": f1,
        }


def _placements(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Return for each frame the share of the other side's frames that its score puts in the right order."""
    placed = rankdata(scores)
    placed[positive] = (placed[positive] - rankdata(scores[positive])) / (~positive).sum()
    placed[~positive] = 1 - (placed[~positive] - rankdata(scores[~positive])) / positive.sum()
    return np.asarray(placed)


def _seed_variance(first: np.ndarray, second: np.ndarray) -> list[tuple[float, float]]:
    """Return the variance of the difference of two means over seeds, paired with its degrees of freedom.

    A lone seed is taken to vary like the seeds of the other side. With one seed on each side, the list is empty.
    """
    freedom = len(first) + len(second) - 2
    if not freedom:
        return []
    pooled = (len(first) * first.var() + len(second) * second.var()) / freedom
    return [(pooled * (1 / len(first) + 1 / len(second)), freedom)]


def wilson_ends(share: float, variance: float, right: np.ndarray, codes: np.ndarray) -> list[float]:
    """Return the 95% interval of a score `share`, from 0 to 1, that has this `variance` between groups.

    `right` says how right each of the score's frames is, from 0 to 1, and `codes` numbers their groups.
    """
    groups = _effective_groups(codes)
    widened = variance * groups / (groups - 1) * (stdtrit(groups - 1, 0.975) / _Z) ** 2
    # One over the number of independent frames that would vary as much.
    measured = min(widened / (share * (1 - share)), 1) if 0 < share < 1 else 1 / groups
    # That measure is trusted as far as both mistakes and hits were seen in many groups.
    groups_with_mistakes = len(np.unique(codes[right < 1]))
    groups_with_hits = len(np.unique(codes[right > 0]))
    trust = min(groups_with_mistakes, groups_with_hits)
    pull = _Z**2 * (trust * measured + _PRIOR / groups) / (trust + _PRIOR)  # z squared over the effective count

    centre = share + pull / 2
    margin = np.sqrt(max(0, pull * share * (1 - share)) + pull**2 / 4)
    low = np.clip((centre - margin) / (1 + pull), 0, share)
    high = np.clip((centre + margin) / (1 + pull), share, 1)
    return [float(low), float(high)]


def _effective_groups(codes: np.ndarray) -> float:
    """Return the number of groups, and at least 2. Groups of unequal size count as fewer, by Kish's rule."""
    sizes = np.bincount(codes)
    return max(2.0, float(sizes.sum() ** 2 / (sizes**2).sum()))


def _several(codes: np.ndarray) -> bool:
    """Return whether the frames come from more than one group."""
    return len(codes) > 0 and codes.min() < codes.max()
