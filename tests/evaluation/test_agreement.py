import numpy as np
import pytest

from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.evaluation.agreement import Agreement, Answers

CLASSES = Classes.of(["normal", "ulcer"])
SCORES = np.linspace(0.0005, 0.9995, 1000)  # the threshold of 0.2 lies between frames 199 and 200
IS_LESION = np.arange(1000) % 2 == 0
EMBEDDINGS = np.random.default_rng(0).normal(size=(1000, 4)) * [1, 1, 1, 0.2]


def agreement(rows=(), shift=0.0, noise=0.0):
    moved = SCORES.copy()
    moved[list(rows)] += shift
    full = Answers(np.stack([1 - SCORES, SCORES], 1), EMBEDDINGS)
    coarse = Answers(np.stack([1 - moved, moved], 1), EMBEDDINGS + np.array([0, 0, 0, noise]))
    return Agreement.of(full, coarse, CLASSES, Calibration(fixed_threshold=0.2), np.stack([~IS_LESION, IS_LESION], 1))


def test_up_to_one_in_a_hundred_flagged_lesions_may_be_lost():
    four, five = (agreement(range(200, end, 2), -0.02) for end in (208, 210))
    assert (four.found, four.lost, four.changed_flags, four.holds) == (400, 4, 4, True)
    assert (five.lost, five.changed_labels, five.holds) == (5, 0, False)
    assert "loses 5 of the 400 lesion frames" in five.in_words("int8")


@pytest.mark.parametrize(
    ("change", "field", "expected"),
    [
        ({"rows": [950], "shift": -0.39}, "score_shift", 0.39),
        ({"rows": range(179, 200), "shift": 0.03}, "changed_flags", 21),
        ({"rows": range(479, 500), "shift": 0.03}, "changed_labels", 21),
        ({"rows": range(600, 900, 2), "shift": 0.04}, "auroc_shift", 150 * 20 / 500**2),
        ({"noise": 0.06}, "drift", 0.06 / np.sqrt(0.04 + 0.0076) / 2),
    ],
)
def test_any_one_kind_of_change_is_enough_to_refuse(change, field, expected):
    found = agreement(**change)
    assert getattr(found, field) == pytest.approx(expected, rel=0.05) and not found.holds
