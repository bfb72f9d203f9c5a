from itertools import product

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from tests import made_predictions
from wce_lightning.classes import Classes
from wce_lightning.evaluation.frames import by_recording
from wce_lightning.evaluation.frames.scoring import score as scored
from wce_lightning.evaluation.intervals import auroc_with_interval, paired_auroc

NAMES = np.array(["normal", "pylorus", "ulcer", "polyp"])


def made(seed, size=300, videos=9):
    """Videos of very unequal length, and scores with many ties."""
    rng = np.random.default_rng(seed)
    video = rng.choice(videos, size, p=rng.dirichlet(np.ones(videos)))
    label = rng.choice(NAMES, size)
    is_lesion = np.isin(label, NAMES[2:])
    score = (is_lesion + rng.normal(size=videos)[video] + rng.normal(size=size)).round(1)
    return score, score > 0.5, is_lesion, label, video


@pytest.mark.parametrize("seed", range(4))
def test_scores_equal_a_plain_loop_and_scikit_learns(seed):
    score, flagged, is_lesion, label, video = arrays = made(seed)
    parts = {}
    for row in range(len(score)):
        parts.setdefault((video[row], label[row] if is_lesion[row] else None), []).append(row)
    lesions = [rows for (_, name), rows in parts.items() if name]
    others = [rows for (_, name), rows in parts.items() if not name]
    wins = [np.mean(np.sign(score[ill, None] - score[well]) + 1) / 2 for ill, well in product(lesions, others)]
    found, intervals = by_recording.scores_by_recording(*arrays)
    assert found == pytest.approx(
        {
            "lesion_auroc": np.mean(wins),
            "sensitivity": np.mean([flagged[rows].mean() for rows in lesions]),
            "specificity": np.mean([1 - flagged[rows].mean() for rows in others]),
        }
    )
    weights = by_recording.recording_weights(is_lesion, label, video)
    assert found["lesion_auroc"] == pytest.approx(roc_auc_score(is_lesion, score, sample_weight=weights))
    assert found["specificity"] == pytest.approx(recall_score(~is_lesion, ~flagged, sample_weight=weights))
    assert all(intervals[name][0] < value < intervals[name][1] for name, value in found.items())


def test_a_longer_lesion_changes_no_score_and_no_interval():
    arrays = made(0)
    _, _, _, label, video = arrays
    longer = np.repeat(np.arange(len(label)), np.where((label == "ulcer") & (video == video[0]), 50, 1))
    before = by_recording.scores_by_recording(*arrays)
    after = by_recording.scores_by_recording(*(array[longer] for array in arrays))
    for ours, theirs in zip(before, after, strict=True):
        np.testing.assert_allclose(list(ours.values()), list(theirs.values()))


def test_with_one_frame_in_each_part_the_intervals_are_the_pooled_ones():
    score, _, is_lesion, label, _ = made(1)
    other, video = made(2)[0], np.arange(len(score))
    area, ends = by_recording.auroc_by_recording(score, is_lesion, label, video)
    assert [area, *ends] == pytest.approx(np.hstack(auroc_with_interval(score, is_lesion, video)))
    ours = by_recording.paired_auroc_by_recording(score[None], other[None], is_lesion, label, video)
    assert ours["interval"] == pytest.approx(paired_auroc(is_lesion, score[None], other[None], video)["interval"])


def test_one_side_or_one_video_leaves_scores_undefined():
    arrays = made(0)
    found, intervals = by_recording.scores_by_recording(*(array[~arrays[2]] for array in arrays))
    assert (found["lesion_auroc"], found["sensitivity"], intervals["sensitivity"]) == (None, None, None)
    found, intervals = by_recording.scores_by_recording(*arrays[:4], np.zeros(300))
    assert None not in found.values() and set(intervals.values()) == {None}


def test_labels_that_are_no_lesion_make_no_part_and_inferred_groups_give_no_score():
    classes = Classes.of(["bubbles", "ulcer"], independent=2)
    marks = [[0, 1], [1, 1], [1, 1], [1, 1], [0, 0], [1, 0]]
    probabilities = [[0, ulcer] for ulcer in (0.1, 0.9, 0.9, 0.9, 0.1, 0.1)]
    named = made_predictions.predictions(classes, probabilities, marks, group="a", unit="video")
    assert scored(named)["by_recording"]["sensitivity"] == 0.75
    assert scored(made_predictions.predictions(classes, probabilities, marks))["by_recording"] is None
