"""Scores for several labels a frame, against scikit-learn and plain loops."""

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.made_predictions import predictions
from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.evaluation.calibrating import best_threshold
from wce_lightning.evaluation.frames.label_intervals import resampled_scores
from wce_lightning.evaluation.frames.scoring import score

CLASSES = Classes.of(["ulcer", "blood", "bubbles", "stomach", "colon"], independent=3)
CALIBRATION = Calibration(label_thresholds={"ulcer": 0.3, "bubbles": 0.7}, fixed_threshold=0.6)


def label_scores(marks, probabilities):
    return score(predictions(CLASSES, probabilities, marks, calibration=CALIBRATION))


def case(seed, frames=120):
    """Three labels and two sections, with ties and unknown marks."""
    rng = np.random.default_rng(seed)
    marks = np.column_stack([rng.random((frames, 3)) < 0.3, np.eye(2)[rng.integers(2, size=frames)]]).astype(np.int8)
    probabilities = (0.3 * marks + 0.7 * rng.random(marks.shape)).round(2)
    marks[:, :3][rng.random((frames, 3)) < 0.2] = -1
    marks[rng.random(frames) < 0.2, 3:] = -1
    calls = np.column_stack(
        [probabilities[:, :3] >= [0.3, 0.5, 0.7], np.eye(2, dtype=bool)[probabilities[:, 3:].argmax(1)]]
    )
    return marks, probabilities, calls


@pytest.mark.parametrize("seed", range(3))
def test_each_label_is_scored_on_its_known_frames_as_scikit_learn_does(seed):
    marks, probabilities, calls = case(seed)
    scores = label_scores(marks, probabilities)
    for index, name in enumerate(CLASSES):
        true, given, said = (values[marks[:, index] >= 0, index] for values in (marks, probabilities, calls))
        expected = {
            "average_precision": sk.average_precision_score(true, given),
            "auroc": sk.roc_auc_score(true, given),
            "f1": sk.f1_score(true, said),
            "recall": sk.recall_score(true, said),
            "precision": sk.precision_score(true, said),
            "specificity": sk.recall_score(true, said, pos_label=0),
            "support": true.sum(),
            "unknown": len(marks) - len(true),
        }
        assert {kind: scores[kind][name] for kind in expected} == pytest.approx(expected, abs=1e-6)
    assert scores["mean_average_precision"] == pytest.approx(np.mean([*scores["average_precision"].values()][:3]))
    located = marks[:, 3] >= 0
    assert scores["section_accuracy"] == sk.accuracy_score(marks[located, 4], probabilities[located, 3:].argmax(1))


def test_labels_that_no_frame_has_or_nobody_judged_are_undefined_and_in_no_mean():
    marks, probabilities, _ = case(0)
    marks[:, 1], marks[:, 2:] = 0, -1
    scores = label_scores(marks, probabilities)
    assert [scores[kind][name] for kind in ("average_precision", "auroc", "recall") for name in CLASSES.names[1:]] == [
        None
    ] * 12
    assert scores["section_accuracy"] is None and scores["f1"]["blood"] == 0
    assert (scores["mean_average_precision"], scores["macro_f1"]) == (
        scores["average_precision"]["ulcer"],
        scores["f1"]["ulcer"],
    )


@pytest.mark.parametrize("seed", range(3))
def test_no_threshold_has_a_higher_f1_than_the_chosen_one(seed):
    marks, probabilities, _ = case(seed, 60)
    weights = np.random.default_rng(seed).integers(1, 6, 60)
    true, given = (np.repeat(values[:, 0], weights * (marks[:, 0] >= 0)) for values in (marks, probabilities))
    chosen = best_threshold(marks[:, 0], probabilities[:, 0], weights)
    assert sk.f1_score(true, given >= chosen) == pytest.approx(
        max(sk.f1_score(true, given >= cut) for cut in set(given))
    )


def test_a_threshold_lies_in_the_gap_and_needs_frames_of_both_kinds():
    probabilities = np.array([0.1, 0.2, 0.8, 0.9])
    assert best_threshold(np.array([0, 0, 1, 1]), probabilities) == 0.5
    assert best_threshold(np.array([-1, -1, 1, 1]), probabilities) is None


def test_a_resample_scores_as_the_repeated_frames_do():
    marks, probabilities, calls = case(1)
    codes, draws = np.arange(len(marks)) % 4, np.array([[1, 1, 1, 1], [0, 3, 0, 1]])
    drawn = resampled_scores(marks, probabilities, calls, codes, 3, draws.T)
    for number, draw in enumerate(draws):
        plain = label_scores(*(np.repeat(one, draw[codes], 0) for one in (marks, probabilities)))
        for name in ("mean_average_precision", "macro_f1"):
            assert drawn[name][number] == pytest.approx(plain[name], abs=1e-6)


def test_pooled_frames_keep_the_thresholds_of_their_own_fold():
    thresholds = {"1": {"u": 0.2}, "2": {"u": 0.8}}
    probabilities, marks = [[0.1], [0.3], [0.6], [0.9]], [[0], [1], [0], [1]]
    classes = Classes.of("u", independent=1)
    pooled = score(predictions(classes, probabilities, marks, fold=list("1122"), label_thresholds=thresholds))
    assert pooled["f1"] == {"u": 1} and pooled["mean_average_precision"] == pytest.approx(5 / 6)
    low, high = pooled["intervals"]["macro_f1"]
    assert low < 0.5 and high == 1  # two groups prove little


def test_a_frame_is_a_lesion_by_any_lesion_label_and_is_left_out_if_nobody_judged_one():
    marks, probabilities, _ = case(2)
    scores = label_scores(marks, probabilities)
    lesion = (marks[:, :2] == 1).any(1)
    known = lesion | (marks[:, :2] == 0).all(1)
    strongest, point = probabilities[:, :2].max(1)[known], scores["operating_point"]
    assert not known.all() and sum(point["frames"].values()) == known.sum()
    assert scores["lesion_auroc"] == pytest.approx(sk.roc_auc_score(lesion[known], strongest))
    assert point["specificity"] == pytest.approx(sk.recall_score(lesion[known], strongest >= 0.6, pos_label=0))
