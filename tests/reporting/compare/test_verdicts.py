import re

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from tests.helpers import read_csv, wce
from tests.made_predictions import pooled, predictions
from wce_lightning.reporting.compare.differences import Pair, p_text
from wce_lightning.reporting.compare.verdicts import verdict

LABELS = np.arange(200) % 4 == 0


@pytest.fixture(autouse=True)
def no_maps(monkeypatch):
    monkeypatch.setattr("wce_lightning.reporting.compare.comparison.model_map", lambda run: None)


def run(folder, called, groups=20, **about):
    """A small first fold, so that the mean over folds is far from the pooled score."""
    about |= {"fold": np.where(np.arange(200) < 40, "1", "2"), "group": (np.arange(200) * groups // 200).astype(str)}
    probabilities = np.where(called[:, None], [0.2, 0.8], [0.8, 0.2])
    return pooled(folder, predictions(["normal", "ulcer"], probabilities, np.where(LABELS, "ulcer", "normal"), **about))


def test_a_comparison_opens_with_the_numbers_that_it_tested(tmp_path):
    rows = np.arange(200)
    first = LABELS ^ ((rows < 30) | (rows % 5 == 1))
    called = {"first": first, "good": LABELS ^ (rows == 0), "same": first ^ (rows == 199)}
    folders = [run(tmp_path / name, one).folder for name, one in called.items()]
    better, same, scores, tests, *others = wce("compare", *folders, "--out", tmp_path / "out").split("\n\n")
    after, before = (f"{balanced_accuracy_score(LABELS, called[name]):.3f}" for name in ("good", "first"))
    assert better.startswith("On 200 frames from 20 groups, good is better than first in accuracy")
    assert f"balanced accuracy ({after} against {before}, p < 0.001)" in better
    assert "no clear difference between same and first" in same
    assert before in scores and re.search(rf"good +Balanced accuracy +{after} +{before}", tests)
    (over_folds,) = (table for table in others if table.startswith("Mean ± deviation over folds"))
    assert before not in over_folds
    assert (tmp_path / "out" / "compare.md").read_text().startswith("On 200 frames")
    table = read_csv(tmp_path / "out" / "compare.csv").set_index("run")
    assert table["accuracy_difference_low"]["good"] > 0 > table["accuracy_difference_low"]["same"]


@pytest.mark.parametrize(
    ("groups", "paths", "said"),
    [(5, "", "With fewer than 6 groups"), (1, "", "b cannot be tested against a"), (20, "x", "share no frames, so")],
)
def test_what_cannot_be_tested_gets_no_winner(tmp_path, groups, paths, said):
    run(tmp_path / "a", ~LABELS, groups)
    run(tmp_path / "b", LABELS, groups, path=[f"{paths}{row}" for row in range(200)])
    printed = wce("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "out")
    assert said in printed and "better than a in accuracy" not in printed


def test_a_comparison_says_what_chose_each_threshold(tmp_path):
    run(tmp_path / "folds", LABELS)
    made = predictions(["normal", "ulcer"], [[0.9, 0.1], [0.2, 0.8]] * 4, ["normal", "ulcer"] * 4)
    for name in "ab":
        pooled(tmp_path / name, made)
    alike = wce("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "alike")
    assert "Lesion or normal. A frame is flagged from a lesion score of 0.5.\n" in alike and "pooled" not in alike
    mixed = wce("compare", tmp_path / "a", tmp_path / "b", tmp_path / "folds", "--out", tmp_path / "mixed")
    assert "a, b: A frame is flagged from a lesion score of 0.5. folds: Each fold's threshold" in mixed


def test_a_mixed_result_names_both_sides_and_rounding_crosses_no_line():
    tests = {
        "accuracy": {"before": 0.8, "after": 0.9, "difference": 0.1, "p": 0.0498},
        "balanced_accuracy": {"before": 0.7, "after": 0.8, "difference": 0.1, "p": 0.0502},
        "lesion_auroc": {"before": 0.9, "after": 0.8, "difference": -0.1, "p": 0.01},
    }
    assert verdict(Pair("b", "a", 1200, 12, "video", tests)) == (
        "On 1,200 frames from 12 videos, b is better than a in accuracy (0.900 against 0.800, p = 0.049), but worse "
        "than a in lesion AUROC (0.800 against 0.900, p = 0.010); the tests find no clear difference in balanced "
        "accuracy (0.800 against 0.700, p = 0.050)."
    )
    assert p_text(0.0002) == "< 0.001"
