import itertools

import numpy as np
import pytest
from sklearn import metrics as sk

from wce_lightning.evaluation import intervals
from wce_lightning.evaluation.intervals import (
    auroc_with_interval,
    paired_difference,
    score_intervals,
    share_interval,
    weighted_scores,
)


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 400)


def patients(rng, count=25):
    """Each patient has an accuracy of their own, 0.8 on average, and from 5 to 40 frames."""
    groups = np.repeat(np.arange(count), rng.integers(5, 41, count))
    labels = rng.integers(2, size=len(groups))
    return labels, groups


def answers(rng, labels, groups, right=4):
    return np.where(rng.random(len(groups)) < rng.beta(right, 1, groups.max() + 1)[groups], labels, 1 - labels)


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng, by_group, by_frame = np.random.default_rng(0), [], []
    for _ in range(300):
        labels, groups = patients(rng)
        predicted = answers(rng, labels, groups)
        low, high = share_interval(labels == predicted, groups)
        by_group.append(low <= 0.8 <= high)
        by_frame.append(abs((labels == predicted).mean() - 0.8) <= 1.96 * np.sqrt(0.16 / len(labels)))
    print(f"Coverage by group {np.mean(by_group):.3f}, by frame {np.mean(by_frame):.3f}")
    assert 0.92 <= np.mean(by_group) <= 0.98
    assert np.mean(by_frame) < 0.75


@pytest.mark.parametrize("count", [5, 12, 40])
@pytest.mark.parametrize("shape", [(4, 1), (9.5, 0.5), (0.9, 0.1)], ids=["varied", "nearly perfect", "all or nothing"])
def test_shares_are_covered_with_few_groups(count, shape):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        groups = patients(rng, count)[1]
        low, high = share_interval(rng.random(len(groups)) < rng.beta(*shape, count)[groups], groups)
        covered.append(low <= shape[0] / sum(shape) <= high)
    print(f"Coverage {np.mean(covered):.3f}")
    assert np.mean(covered) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("count", [5, 12, 40])
def test_the_other_scores_are_covered_with_few_groups_and_a_rare_class(count):
    def scored(count):
        groups = patients(rng, count)[1]
        labels = rng.choice(3, len(groups), p=[0.7, 0.27, 0.03])
        right = rng.random(len(groups)) < rng.beta(4, 1, count)[groups]
        scores = (labels > 0) * (2 + rng.normal(size=count))[groups] + rng.normal(size=len(groups))
        return labels, np.where(right, labels, (labels + rng.integers(1, 3, len(groups))) % 3), groups, scores

    rng, covered = np.random.default_rng(0), []
    labels, predicted, groups, scores = scored(10_000)
    truth = {name: one[0] for name, one in weighted_scores(labels, predicted, groups, 3, np.ones((1, 10_000))).items()}
    truth["auroc"] = sk.roc_auc_score(labels > 0, scores)
    for trial in range(200):
        labels, predicted, groups, scores = scored(count)
        found = score_intervals(labels, predicted, groups, "abc", trial)
        found["auroc"] = auroc_with_interval(scores, labels > 0, groups)[1]
        names = ("balanced_accuracy", "macro_f1", "kappa", "mcc", "auroc")
        covered.append([found[name][0] <= truth[name] <= found[name][1] for name in names])
    print(f"Coverage {np.mean(covered, 0)}")
    assert np.mean(covered, 0).min() >= 0.9


@pytest.mark.filterwarnings("ignore")
def test_the_bootstraps_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels, predicted, groups = rng.integers(3, size=40), rng.integers(4, size=40), np.arange(40) % 6
    weights = intervals.resampled_groups(6, 0)[:15]
    found = weighted_scores(labels, predicted, groups, 4, weights)
    for draw, repeats in enumerate(weights):
        true, called = (np.repeat(values, repeats[groups]) for values in (labels, predicted))
        assert [found[name][draw] for name in ("balanced_accuracy", "macro_f1", "kappa", "mcc")] == pytest.approx(
            [
                sk.balanced_accuracy_score(true, called),
                sk.f1_score(true, called, average="macro"),
                sk.cohen_kappa_score(true, called),
                sk.matthews_corrcoef(true, called),
            ]
        )


def test_a_rare_class_and_a_perfect_score_keep_wide_intervals():
    labels, groups = np.array([0] * 98 + [1] * 2), np.arange(100) % 20
    missed = score_intervals(labels, np.zeros(100, int), groups, "ab")
    assert missed["recall"]["b"][0] == 0 and missed["recall"]["b"][1] > 0.6 and missed["balanced_accuracy"][1] > 0.8
    perfect = score_intervals(np.arange(90) % 2, np.arange(90) % 2, np.arange(90) % 3, "ab")
    for low, high in (*perfect.pop("recall").values(), *perfect.values()):
        assert low < 0.7 and high == 1


def test_the_spread_of_seeds_weakens_a_difference():
    rng, labels, groups = np.random.default_rng(0), np.zeros(4000, int), np.arange(4000) % 40

    def test(*recipes):
        first, second = ((rng.random((3, 4000)) > np.array(seeds)[:, None]).astype(int) for seeds in recipes)
        return paired_difference(labels, first, second, groups)["accuracy"]

    steady, erratic = test([0.7] * 3, [0.76] * 3), test([0.6, 0.7, 0.8], [0.66, 0.76, 0.86])
    assert steady["p"] < 0.01 and steady["interval"][0] > 0
    assert erratic["p"] > 0.2 and erratic["interval"][0] < 0 < erratic["difference"]


def test_the_paired_auroc_test_matches_a_jackknife_over_groups():
    rng, groups = np.random.default_rng(0), np.arange(600) % 30
    positive = rng.random(600) < 0.4
    first, second = (positive * (skill + rng.normal(size=30))[groups] + rng.normal(size=600) for skill in (1, 1.5))

    def gap(rows):
        return sk.roc_auc_score(positive[rows], second[rows]) - sk.roc_auc_score(positive[rows], first[rows])

    test = intervals.paired_auroc(positive, first[None], second[None], groups)
    error = np.std([gap(groups != left_out) for left_out in range(30)]) * np.sqrt(29)
    assert test["difference"] == pytest.approx(gap(groups >= 0))
    assert test["interval"][1] - test["difference"] == pytest.approx(2.045 * error, rel=0.05)


def test_one_group_has_no_interval():
    found = score_intervals(np.array([0, 1, 1]), np.array([0, 1, 0]), np.zeros(3), "ab")
    assert found["accuracy"] is None and found["recall"] == {"a": None, "b": None}


def test_the_paired_test_finds_a_real_gap_and_rarely_a_false_one():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(40):
        labels, groups = patients(rng)
        test = paired_difference(labels, answers(rng, labels, groups), answers(rng, labels, groups), groups)
        p_values.append(test["accuracy"]["p"])
    assert np.mean(np.array(p_values) < 0.05) <= 0.125
    worse, better = answers(rng, labels, groups, 1), answers(rng, labels, groups, 20)
    test = paired_difference(labels, worse, better, groups)["accuracy"]
    assert test["difference"] == pytest.approx((better == labels).mean() - (worse == labels).mean())
    assert test["p"] < 0.01 and 0 < test["interval"][0] < test["difference"] < test["interval"][1]


def test_the_paired_interval_ends_where_all_swaps_begin_to_reject(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 20_000)
    rng = np.random.default_rng(1)
    labels, groups = patients(rng, 10)
    first, second = answers(rng, labels, groups), answers(rng, labels, groups, 9)
    gains, sizes = np.bincount(groups, 1.0 * (second == labels) - (first == labels)), np.bincount(groups)
    signs = np.array(list(itertools.product((1, -1), repeat=10)))

    def exact_p(difference):
        sums = signs @ (gains - difference * sizes)
        return np.mean(np.abs(sums) >= abs(sums[0]) - 1e-9)

    test = paired_difference(labels, first, second, groups)["accuracy"]
    assert test["p"] == pytest.approx(exact_p(0), abs=0.01)
    assert [exact_p(end) for end in test["interval"]] == pytest.approx([0.05, 0.05], abs=0.005)


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_paired_interval_covers_the_truth_and_excludes_0_just_when_p_is_low(seeds):
    rng, tests = np.random.default_rng(0), []
    for _ in range(60):
        labels, groups = patients(rng, 12)
        first, second = (np.array([answers(rng, labels, groups, skill) for _ in range(seeds)]) for skill in (4, 9))
        tests += paired_difference(labels, first, second, groups).values()
    low, high = np.array([test["interval"] for test in tests]).T
    rejected = np.array([test["p"] < 0.05 for test in tests])
    assert (rejected == ((low > 0) | (high < 0))).all() and 0 < rejected.sum() < len(tests)
    assert np.mean((low <= 0.1) & (high >= 0.1)) >= 0.9  # their mean accuracies are 0.8 and 0.9
