"""Adapting and enrolling, on embeddings that are made up so that the right answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from tests.untrained import untrained
from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.errors import InputError
from wce_lightning.inference.adaptation.adapting import adapt_model
from wce_lightning.inference.adaptation.background import COUNTER_WEIGHT, SHRINKAGE, Background, passed_by
from wce_lightning.inference.adaptation.enrolment import fit_enrolled
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.adaptation.local_frames import Labelled, LocalFrames
from wce_lightning.inference.adaptation.local_head import Adaptation
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.predictor import unit_rows

WIDTH = 24
# Each lesion moves an embedding along an axis of its own. The model was never shown the last two.
AXES = {"normal": None, "inflammatory": 1, "vascular": 2, "polyp": 3, "pylorus": 4}


def frames(study, label="normal", count=200, camera=0.0, strangeness=0.5):
    """Another `camera` adds a tint, in a strength that varies by frame, which the model's head takes for a lesion."""
    rng = np.random.default_rng([*f"{study}{label}".encode()])
    features = rng.normal(0, 1, (count, WIDTH)) + rng.normal(0, 0.2, WIDTH)
    features[:, 0] += 40
    if AXES[label]:
        features[:, AXES[label]] += 4
    features[:, 5:12] += camera * rng.normal(1, 0.7, (count, 1))
    tint = features[:, 5:12].mean(1)
    logits = np.stack([2 * features[:, 1] + tint, np.full(count, 4), 2 * features[:, 2] + tint], 1)
    return LocalFrames(
        unit_rows(features).astype(np.float32),
        softmax(logits, 1).astype(np.float32),
        np.full(count, strangeness),
        np.full(count, study, object),
        np.arange(count) + 1000 * (AXES[label] or 0),
    )


def hospital(studies="abcdef", lesions=5, **camera):
    parts = [
        frames(study, label, count, **camera)
        for study in studies
        for label, count in (("normal", 200), ("vascular", lesions))
    ]
    return LocalFrames.joined(parts)


def labelled(model, studies, label, count=10, typed=None, **camera):
    joined = LocalFrames.joined([frames(study, label, count, **camera) for study in studies])
    return Labelled.of(joined, [typed or label] * len(joined), model.classes)


@pytest.fixture(scope="module")
def model():
    made = untrained()
    examples = np.concatenate([frames("home", label, 100).embeddings for label in made.classes])
    gallery = Gallery(torch.from_numpy(examples), torch.arange(3).repeat_interleave(100), list(map(str, range(300))))
    return replace(made, gallery=gallery, calibration=Calibration(fixed_threshold=None))


def decided(model, local):
    predictor = TorchPredictor(model)
    return predictor.decide(predictor.adapted(local.embeddings, local.probabilities))


def on_new_patients(model, label="vascular", **camera):
    """Return the AUROC, the sensitivity and the specificity."""
    normal, lesions = (
        decided(model, LocalFrames.joined([frames(study, name, **camera) for study in "wxyz"]))
        for name in ("normal", label)
    )
    auroc = roc_auc_score([0] * 800 + [1] * 800, [*normal.lesion_score, *lesions.lesion_score])
    return auroc, lesions.flagged.mean(), 1 - normal.flagged.mean()


@pytest.mark.parametrize("seed", range(3))
def test_a_detector_is_that_of_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    usual, studies = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 4)), rng.integers(0, 3, 30)
    direction, counter, frame = rng.normal(size=4), rng.normal(size=(2, 4)), rng.normal(size=4)
    shares = [1 / 3 / list(studies).count(study) for study in studies]
    mean = sum(share * one for share, one in zip(shares, usual, strict=True))
    covariance = sum(share * np.outer(one - mean, one - mean) for share, one in zip(shares, usual, strict=True))
    shrunk = covariance + sum(COUNTER_WEIGHT / 2 * np.outer(one - mean, one - mean) for one in counter)
    for row in range(4):
        shrunk[row, row] += SHRINKAGE * (covariance[row, row] + 0.01 * np.trace(covariance) / 4)
    weights = np.linalg.inv(shrunk) @ direction
    wanted = weights @ (frame - mean) / np.sqrt(weights @ covariance @ weights)
    assert Background(usual, studies).detectors(direction[None], counter)(frame[None]).item() == pytest.approx(
        wanted, 1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_threshold_flags_as_many_frames_as_it_may_and_no_more(seed):
    rng = np.random.default_rng(seed)
    scores, weights, share = rng.integers(0, 15, 40).astype(float), rng.random(40), rng.random()
    threshold = passed_by(share, scores, weights)
    allowed = [cut for cut in [*np.unique(scores), np.inf] if weights[scores >= cut].sum() <= share * weights.sum()]
    assert ((scores >= threshold) == (scores >= allowed[0])).all()


def test_another_camera_gets_a_better_ranking_and_its_specificity(model, tmp_path):
    before = on_new_patients(model, camera=8)
    adapted, said = adapt_model(model, hospital(camera=8, strangeness=3))
    adapted.save(tmp_path / "adapted.ckpt")
    auroc, sensitivity, specificity = on_new_patients(load_model(tmp_path / "adapted.ckpt"), camera=8)
    assert before[0] < 0.85 and before[2] < 0.3
    assert auroc > 0.96 and sensitivity > 0.85 and 0.87 < specificity < 0.96
    assert "sensitivity at this hospital is unknown" in said[-1] and adapted.adaptation.familiar_up_to == 3
    with pytest.raises(InputError, match="--labels"):
        adapted.calibration.at(sensitivity=0.9)
    assert on_new_patients(adapt_model(adapted, hospital(camera=8), specificity=0.7)[0], camera=8)[2] < 0.8


def test_the_head_gives_the_log_odds_of_its_ranking_and_keeps_the_lesions_proportions(model):
    adapted, local = adapt_model(model, hospital(camera=8))[0], frames("x", count=5, camera=8)
    ranking = adapted.adaptation.ranking
    found = TorchPredictor(adapted).adapted(local.embeddings, local.probabilities)
    for embedding, (first, normal, second), new in zip(local.embeddings, local.probabilities, found, strict=True):
        best = max(w @ embedding + b for w, b in zip(ranking.detectors.weights, ranking.detectors.offsets, strict=True))
        odds = np.exp(best) * ((first + second) / normal) ** ranking.own_weight
        assert new == pytest.approx(
            np.array([odds * first / (first + second), 1, odds * second / (first + second)]) / (1 + odds), 1e-3
        )


@pytest.mark.parametrize("camera", [0, 8])
def test_a_study_of_mostly_lesions_is_not_adapted_away(model, camera):
    diseased = [
        frames(study, label, count, camera) for study in "pq" for label, count in (("vascular", 400), ("normal", 40))
    ]
    adapted, said = adapt_model(model, LocalFrames.joined([hospital(camera=camera), *diseased]))
    assert said[0].endswith("as disease would: p, q.")
    assert decided(adapted, diseased[0]).flagged.mean() > 0.85 and on_new_patients(adapted, camera=camera)[1] > 0.85


def test_a_reader_s_rejections_clear_a_study_that_stands_out(model):
    local = LocalFrames.joined([hospital(), frames("p", "vascular")])
    said = adapt_model(model, local, labelled(model, "p", "vascular", typed="Normal"))[1]
    assert "disease" not in " ".join(said)


def test_too_few_studies_change_nothing(model):
    adapted, said = adapt_model(model, hospital("abcd", camera=8))
    assert said[0].startswith("Nothing is changed: 4 studies") and adapted.calibration == model.calibration
    assert TorchPredictor(adapted).fingerprint == TorchPredictor(model).fingerprint


def test_a_familiar_camera_keeps_its_ranking_and_a_threshold_that_is_good_enough(model):
    kept = adapt_model(model, hospital(), specificity=0.7)[0]
    raised = adapt_model(model, hospital(lesions=0), specificity=0.99)[0]
    assert kept.calibration == model.calibration and on_new_patients(raised)[2] > 0.97 > on_new_patients(model)[2]
    assert {TorchPredictor(one).fingerprint for one in (kept, raised)} == {TorchPredictor(model).fingerprint}


def test_labelled_lesions_improve_the_ranking_and_every_class_is_kept(model):
    local = hospital(camera=8)
    plain = adapt_model(model, local)[0]
    taught, said = adapt_model(model, local, labelled(model, "abc", "polyp", camera=8))
    assert on_new_patients(plain, "polyp", camera=8)[0] < 0.6 and on_new_patients(taught, "polyp", camera=8)[0] > 0.93
    assert taught.classes == model.classes and on_new_patients(taught, camera=8)[1] > 0.85
    assert "of their labelled lesions" in said[-1] and taught.calibration.at(sensitivity=0.99).threshold < 0.5
    few, said = adapt_model(model, local, labelled(model, "ab", "polyp", camera=8))
    assert on_new_patients(few, "polyp", camera=8)[0] < 0.6 and "not learnt from" in " ".join(said)


def test_labels_are_matched_by_name_title_and_role():
    classes = Classes.of(["N", "E"], titles={"E": "erythema"})
    matched = Labelled.of(frames("a", count=5), ["Normal", "Erythema", "e", "polyp", "unlabelled"], classes)
    assert matched.labels.tolist() == ["N", "E", "E", "polyp"] and matched.is_lesion.tolist() == [
        False,
        True,
        True,
        True,
    ]
    with pytest.raises(InputError, match="could mean normal"):
        Labelled.of(frames("a", count=1), ["0"], classes)


def enrolled(model, label, false_alarms=0.01, examples=None, local=None):
    examples = torch.from_numpy(frames("a", label, 5).embeddings if examples is None else examples)
    gallery = model.gallery.with_enrolled(examples, torch.full((5,), 3), list("vwxyz"))
    model = replace(model, classes=Classes.of([*model.classes, label]), gallery=gallery)
    local = local or hospital(lesions=0)
    detectors = fit_enrolled(model, Background.of(local.embeddings, local.studies), false_alarms)
    return replace(model, adaptation=Adaptation(model.calibration, enrolled=detectors))


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_an_enrolled_class_has_its_rate_of_false_alarms_and_other_frames_are_decided_as_before(model, rate):
    new, normal = enrolled(model, "polyp", rate), hospital("stuvwxyz", lesions=0)
    before, after = decided(model, normal), decided(new, normal)
    claimed = after.labels[:, 3]
    assert rate / 3 < claimed.mean() < 2 * rate and (before.flagged != after.flagged)[~claimed].mean() < 0.005
    assert decided(new, frames("x", "polyp")).labels[:, 3].mean() > 0.75
    assert decided(new, frames("x", "vascular")).labels[:, 3].mean() < 0.03
    assert TorchPredictor(new).trained_fingerprint == TorchPredictor(model).fingerprint
    adapted = adapt_model(new, hospital(camera=8))[0]
    assert decided(adapted, frames("x", "polyp", camera=8)).labels[:, 3].mean() > 0.4  # by examples of the old one


def test_a_trained_lesion_keeps_its_stored_frames_from_an_enrolled_one_that_looks_like_it(model):
    known = frames("home", "vascular", 100)
    alike = replace(known, embeddings=known.embeddings + 0.04 * np.eye(WIDTH, dtype=np.float32)[AXES["polyp"]])
    new = enrolled(model, "polyp", 0.05, alike.embeddings[:5], frames("home", "normal", 100))
    assert decided(new, known).labels[:, 3].mean() <= 0.05 and decided(new, alike).labels[:, 3].mean() > 0.1


def test_an_enrolled_landmark_never_lowers_a_lesion_score(model):
    local = LocalFrames.joined([frames("x", "pylorus"), frames("x", "vascular")])
    after = decided(enrolled(model, "pylorus"), local)
    assert after.lesion_score == pytest.approx(decided(model, local).lesion_score, abs=1e-5)
    assert after.labels[:200, 3].mean() > 0.6
