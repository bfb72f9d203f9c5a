import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from tests.made_predictions import predictions
from wce_lightning.classes import Classes
from wce_lightning.evaluation.frames.metrics import BY_CLASS, computed, metric_collection
from wce_lightning.evaluation.frames.reliability import calibration_error, fit_temperature
from wce_lightning.evaluation.frames.scoring import score
from wce_lightning.evaluation.frames.similarity import class_similarity

pytestmark = pytest.mark.filterwarnings("ignore")


def test_scores_equal_scikit_learns():
    for seed in range(60):  # small, so that absent classes and constant answers occur
        rng = np.random.default_rng(seed)
        count, size = rng.integers(2, 6), rng.integers(2, 25)
        labels = rng.integers(rng.integers(1, count + 1), size=size)
        probabilities = softmax(rng.normal(size=(size, count)) + 2 * rng.normal(size=count), 1)
        guess, names = probabilities.argmax(1), list("abcde"[:count])
        classes, marks = Classes.of(names), np.eye(count, dtype=np.int8)
        found = computed(metric_collection(classes, BY_CLASS), classes, probabilities, marks[guess], marks[labels])
        expected = {
            "accuracy": sk.accuracy_score(labels, guess),
            "balanced_accuracy": sk.balanced_accuracy_score(labels, guess),
            "macro_f1": sk.f1_score(labels, guess, average="macro"),
            "kappa": sk.cohen_kappa_score(labels, guess),
            "mcc": sk.matthews_corrcoef(labels, guess),
        }
        pairs = [(found[name], value) for name, value in expected.items()]
        for number, name in enumerate(names):
            true, called = labels == number, guess == number
            # For one class alone, scikit-learn gives NaN from version 1.6 on, and raises before that.
            auroc = sk.roc_auc_score(true, probabilities[:, number]) if 0 < true.mean() < 1 else np.nan
            pairs += [
                (found["recall"][name], sk.recall_score(true, called, zero_division=np.nan)),
                (found["specificity"][name], sk.recall_score(~true, ~called, zero_division=np.nan)),
                (found["precision"][name], sk.precision_score(true, called, zero_division=np.nan)),
                (found["f1"][name], sk.f1_score(true, called, zero_division=np.nan)),
                (found["auroc"][name], auroc),
            ]
        for ours, theirs in pairs:
            assert ours == (None if np.isnan(theirs) else pytest.approx(theirs, abs=1e-6)), seed


def test_a_constant_answer_has_no_correlation():
    scores = score(predictions(["N", "ulcer"], np.tile([0.9, 0.1], (10, 1)), ["N"] * 9 + ["ulcer"]))
    assert (scores["mcc"], scores["kappa"], scores["lesion_or_normal"]) == (0, pytest.approx(0, abs=1e-6), 0.9)


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(6000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(labels, softmax(3 * logits, 1)) == pytest.approx(3, rel=0.06)
    assert (
        calibration_error(labels, softmax(logits, 1)) < 0.03 < 0.15 < calibration_error(labels, softmax(3 * logits, 1))
    )


def test_calibration_error_by_hand():
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.38, 0.62], [0.38, 0.62]])
    assert calibration_error(np.array([0, 1, 1, 1]), probabilities) == pytest.approx((0.4 + 0.38) / 2)


def test_class_similarity_equals_a_plain_loop():
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(15, 4)), rng.integers(3, size=15)
    cosines, sums = sk.pairwise.cosine_similarity(vectors), {"within": [], "between": []}
    for i in range(15):
        for j in range(i):
            sums["within" if labels[i] == labels[j] else "between"].append(cosines[i, j])
    assert class_similarity(vectors, labels) == pytest.approx({name: np.mean(values) for name, values in sums.items()})
