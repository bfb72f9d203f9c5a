import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sk

from tests import made_predictions
from tests.helpers import FIXTURES, read_json
from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.evaluation.frames.scoring import score
from wce_lightning.operating_point import OperatingCurve

CLASSES, ROLES = ["N", "pylorus", "ulcer", "polyp"], {"pylorus": "landmark"}


def predictions(seed=0, size=900, folds=1):
    rng = np.random.default_rng(seed)
    patient = rng.integers(18, size=size)
    labels = np.where(patient % 6, rng.integers(4, size=size), rng.integers(2, size=size))
    probabilities = softmax(2 * np.eye(4)[labels] + rng.normal(size=(size, 4)), 1)
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in CLASSES])
    names = np.array(CLASSES)
    return table.assign(
        label=names[labels],
        predicted=names[probabilities.argmax(1)],
        fold=(patient % folds + 1).astype(str),
        group=patient.astype(str),
    )


def threshold_for(curve, sensitivity=None):
    return Calibration(curve=curve).at(sensitivity).threshold


def sides(rows):
    return (rows["p_ulcer"] + rows["p_polyp"]).to_numpy(), ~rows["label"].isin(["N", "pylorus"]).to_numpy()


def fitted(rows):
    return OperatingCurve.fit(*sides(rows), rows["group"].to_numpy(), "validation frames")


def summary(rows, operating=None):
    about = {name: rows[name].to_numpy() for name in ("fold", "group")}
    made = made_predictions.predictions(
        Classes.of(CLASSES, ROLES),
        rows.filter(regex="^p_"),
        rows["label"],
        calibration=Calibration(curve=operating),
        unit="patient",
        **about,
    )
    result = score(made.calibrated_out_of_fold() if len(made.folds) > 1 else made)
    return json.loads(json.dumps(result, allow_nan=False))


@pytest.mark.parametrize(("count", "target"), [(40, 0.95), (130, 0.95), (200, 0.8)])
def test_the_threshold_is_the_tolerance_bound(count, target):
    scores = np.random.default_rng(count).random(count)
    operating = OperatingCurve.fit(scores, np.ones(count), np.arange(count), "frames")
    # The share of all lesions above the k-th lowest of a sample follows a beta distribution.
    sure = [k for k in range(1, count) if stats.beta.sf(target, count + 1 - k, k) >= 0.6]
    assert threshold_for(operating, target) in sorted(scores)[max(0, sure[-1] - 2) : sure[-1]]
    assert not operating.caution(target)
    for threshold in (0, 0.3, scores[0], 1):
        assert operating.sensitivity_at(threshold) == pytest.approx(np.mean(scores >= threshold))


def test_thresholds_from_few_patients_meet_their_target_on_new_ones_and_do_not_overshoot():
    rng, groups, reached, plain = np.random.default_rng(0), np.arange(400) % 8, [], []
    for _ in range(200):
        scores = 0.6 * rng.normal(size=8)[groups] + 0.8 * rng.normal(size=400)
        reached.append(stats.norm.sf(threshold_for(OperatingCurve.fit(scores, np.ones(400), groups, "frames"))))
        plain.append(stats.norm.sf(np.quantile(scores, 0.05)))
    print(f"Mean sensitivity {np.mean(reached):.3f}, and by a plain quantile {np.mean(plain):.3f}")
    assert np.mean(plain) < 0.945 < np.mean(reached) < 0.96


def test_stored_models_and_scores_keep_the_threshold_that_they_had():
    folder = FIXTURES / "format-2" / "cv"
    stored, now = read_json(folder / "metrics.json"), Scores.read(folder).metrics
    assert now["operating"]["confidence"] == stored["operating"]["confidence"] == 0.8
    assert now["operating_point"]["threshold"] == pytest.approx(stored["operating_point"]["threshold"])
    rows = predictions(folds=3)
    point = summary(rows, replace(fitted(rows), confidence=0.8))["operating_point"]
    assert point["threshold"] < threshold_for(fitted(rows))
    assert point["thresholds"]["1"] == pytest.approx(
        threshold_for(replace(fitted(rows[rows["fold"] != "1"]), confidence=0.8))
    )


def test_one_odd_lesion_among_many_does_not_set_the_threshold():
    scores = np.linspace(0.5, 1, 600)
    operating = OperatingCurve.fit(np.append(scores, 0), np.ones(601), np.arange(601) // 100, "frames")
    assert 0.5 < threshold_for(operating) < np.quantile(scores, 0.05) and "Too few" in operating.caution(0.95)


def test_too_few_lesions_are_named():
    operating = OperatingCurve.fit(
        np.array([0.2, 0.9, 0.4, 0.1]), np.array([1, 1, 1, 0]), np.arange(4), "validation frames"
    )
    assert threshold_for(operating) == 0.2 and "Too few lesions" in operating.caution(0.95)
    assert OperatingCurve.fit(np.ones(2), np.zeros(2), np.arange(2), "frames") is None
    with pytest.raises(InputError, match=r"such as 0\.95"):
        threshold_for(operating, 95)


def test_lesion_scores_equal_scikit_learns_and_a_plain_loop():
    rows, operating = predictions(), fitted(predictions(1))
    rows.loc[rows.index[rows["label"] == "polyp"][:50], "label"] = "bleeding"
    found, (scores, lesion) = summary(rows, operating), sides(rows)
    point, flags = found["operating_point"], scores >= threshold_for(operating)
    assert [point[name] for name in ("sensitivity", "specificity", "ppv", "npv")] == pytest.approx(
        [rate(lesion, flags, pos_label=side) for rate in (sk.recall_score, sk.precision_score) for side in (1, 0)]
    )
    assert found["lesion_auroc"] == pytest.approx(sk.roc_auc_score(lesion, scores))
    assert found["lesion_average_precision"] == pytest.approx(sk.average_precision_score(lesion, scores), abs=1e-6)
    assert found["lesion_or_normal"] == pytest.approx(np.mean(rows["predicted"].isin(["ulcer", "polyp"]) == lesion))
    known = rows[rows["label"] != "bleeding"]
    assert (found["frames"], found["accuracy"]) == (850, pytest.approx(np.mean(known["label"] == known["predicted"])))
    expected = sk.average_precision_score(known["label"] == "N", known["p_N"])
    assert found["average_precision"]["N"] == pytest.approx(expected, abs=1e-6)
    assert found["counts"]["roles"]["lesion"] == {"frames": lesion.sum(), "groups": 15}
    for patient, scored in found["by_group"].items():
        own = (rows["group"] == patient).to_numpy()
        assert scored["specificity"] == pytest.approx(1 - flags[own & ~lesion].mean())
        assert scored["sensitivity"] == (pytest.approx(flags[own & lesion].mean()) if lesion[own].any() else None)


def test_a_patient_is_found_by_a_lesion_frame_and_cleared_by_no_flag():
    said = {"a": ["ulcer:ulcer", "ulcer:N"], "b": ["ulcer:N", "N:ulcer"], "c": ["N:N", "N:pylorus"], "d": ["N:polyp"]}
    table = [(group, *pair.split(":")) for group, pairs in said.items() for pair in pairs]
    rows = predictions(size=7).assign(**pd.DataFrame(table, columns=["group", "label", "predicted"]))
    rows[[f"p_{name}" for name in CLASSES]] = (rows["predicted"].to_numpy()[:, None] == np.array(CLASSES)).astype(float)
    expected = {"with_lesions": 2, "without_lesions": 2, "sensitivity": 0.5, "specificity": 0.5}
    assert summary(rows)["by_patient"] == expected


def test_a_folds_threshold_never_comes_from_its_own_frames():
    rows = predictions(folds=3)
    point = summary(rows)["operating_point"]
    assert point["thresholds"] == pytest.approx(
        {fold: threshold_for(fitted(rows[rows["fold"] != fold])) for fold in "123"}
    )
    assert point["threshold"] == pytest.approx(threshold_for(fitted(rows)))
    scores, lesion = sides(rows)
    assert point["sensitivity"] == pytest.approx((scores >= rows["fold"].map(point["thresholds"]))[lesion].mean())


def test_normal_frames_alone_define_only_specificity():
    rows = predictions()
    found = summary(rows[rows["label"] == "N"], fitted(predictions(1)))
    undefined = ("lesion_or_normal", "lesion_auroc", "balanced_accuracy", "kappa", "mcc", "macro_f1")
    assert [found[name] for name in undefined] == [None] * 6
    assert [found["operating_point"][name] for name in ("sensitivity", "ppv", "npv")] == [None] * 3
    assert 0 < found["operating_point"]["specificity"] < 1
