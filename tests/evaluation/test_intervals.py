import numpy as np
import pytest

from wce_lightning.evaluation import intervals
from wce_lightning.evaluation.intervals import paired_difference, score_intervals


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
    for trial in range(300):
        labels, groups = patients(rng)
        predicted = answers(rng, labels, groups)
        low, high = score_intervals(labels, predicted, groups, "ab", trial)["accuracy"]
        by_group.append(low <= 0.8 <= high)
        by_frame.append(abs((labels == predicted).mean() - 0.8) <= 1.96 * np.sqrt(0.16 / len(labels)))
    print(f"Coverage by group {np.mean(by_group):.3f}, by frame {np.mean(by_frame):.3f}")
    assert 0.92 <= np.mean(by_group) <= 0.98
    assert np.mean(by_frame) < 0.75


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
