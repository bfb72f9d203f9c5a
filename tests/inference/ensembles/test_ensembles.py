from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from tests.helpers import read_csv, read_json, refused, wce
from tests.made_predictions import MADE_UP, pooled, predictions
from tests.untrained import CLASSES, STORED, batch, cross_validation, untrained
from wce_lightning.classes import Classes
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.pooling import average_members
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.predictor import Predictor
from wce_lightning.operating_point import OperatingCurve

FILES = [str(file) for file in sorted(STORED.glob("frames/frames/*"))]


@pytest.mark.parametrize("sizes", [(32, 32), (32, 48)])
def test_an_ensemble_is_the_mean_of_its_members(tmp_path, sizes):
    members = [untrained(size=size, seed=seed, stages=3) for seed, size in enumerate(sizes)]
    curve = OperatingCurve.fit(np.linspace(0, 1, 9), np.ones(9), np.arange(9), "out-of-fold predictions")
    folder = cross_validation(tmp_path / "cv", members, curve)
    wce("predict", folder, STORED / "frames", "--out", tmp_path / "p.csv")
    table = read_csv(tmp_path / "p.csv")
    each = np.stack([TorchPredictor(member).run_files(FILES).probabilities for member in members])
    np.testing.assert_allclose(table.filter(regex="^p_"), each.mean(0), atol=1e-5)
    np.testing.assert_allclose(table["disagreement"], each.std(0).max(1), atol=1e-5)
    assert table["disagreement"].min() > 1e-3

    predictor = Predictor.load(folder)
    copy = Predictor.load(predictor.save(tmp_path / "copy"))  # as a scan stores it
    assert (copy.fingerprint, copy.calibration.curve) == (predictor.fingerprint, curve)
    frames = np.stack([copy.preprocessing.load(file) for file in FILES])
    np.testing.assert_allclose(copy.run(frames).probabilities, each.mean(0), atol=0.02)
    np.testing.assert_allclose(
        copy.model.network(torch.from_numpy(frames)).logits.softmax(1).detach(),
        copy.run(frames).probabilities,
        atol=1e-5,
    )
    assert copy.heatmaps(frames[:2]).shape == (2, 31, 31)


def test_a_member_that_lacks_a_class_gives_it_nothing(tmp_path):
    first, second = untrained(), replace(untrained(seed=1), classes=Classes.of(["normal", "polyp", "vascular"]))
    predictor = Predictor.load(cross_validation(tmp_path, [first, second]))
    a, b = (TorchPredictor(model).run(batch()).probabilities for model in (first, second))
    assert list(predictor.classes) == ["inflammatory", "normal", "polyp", "vascular"]
    expected = np.stack([a[:, 0], a[:, 1] + b[:, 0], b[:, 1], a[:, 2] + b[:, 2]], 1) / 2
    np.testing.assert_allclose(predictor.run(batch()).probabilities, expected, atol=1e-5)


def test_unfinished_and_lost_folds_are_named(tmp_path, capsys):
    cross_validation(tmp_path, [untrained(), untrained(seed=1)])
    (tmp_path / "fold-2" / "metrics.json").unlink()
    assert len(load_model(tmp_path).members) == 1 and "fold-2" in capsys.readouterr().err
    (tmp_path / "fold-1" / "last.ckpt").unlink()
    with pytest.raises(InputError, match=r"fold-1 has no last\.ckpt"):
        load_model(tmp_path)


def member(ulcer, folds="112", labels=("normal", "ulcer", "ulcer"), order=(0, 1, 2)):
    probabilities = np.column_stack([1 - np.array(ulcer), ulcer])
    return Scores(predictions(["normal", "ulcer"], probabilities, labels, fold=list(folds))[list(order)], MADE_UP)


def test_out_of_fold_predictions_are_matched_by_frame():
    members = {"A": member([0.1, 0.3, 0.9]), "B": member([0.3, 0.9, 0.9], order=(2, 1, 0))}
    mean = average_members(members).predictions.table()
    assert mean["predicted"].tolist() == ["normal", "ulcer", "ulcer"]
    np.testing.assert_allclose(mean[["p_ulcer", "disagreement"]], [[0.2, 0.1], [0.6, 0.3], [0.9, 0]], atol=1e-9)
    for other, message in (
        (member([0, 0, 0], "122"), "do not share a split"),
        (member([0, 0, 0], labels=["normal"] * 3), "label 2 frames differently"),
    ):
        with pytest.raises(InputError, match=message):
            average_members(members | {"B": other})


def test_members_with_several_labels_take_each_folds_thresholds_from_the_other_folds():
    def labelled(shift):
        probabilities = np.array([[0.1], [0.3], [0.6], [0.8]]) + shift
        made = predictions(Classes.of(["ulcer"], independent=1), probabilities, [[0], [1], [0], [1]], fold=list("1122"))
        return Scores(made, MADE_UP)

    thresholds = average_members({"A": labelled(0.1), "B": labelled(-0.1)}).metrics["thresholds"]
    assert thresholds == {"1": {"ulcer": pytest.approx(0.7)}, "2": {"ulcer": pytest.approx(0.2)}}


def scored_folds(folder, seed):
    """A cross-validation of which only the predictions are left."""
    labels, folds = np.tile(CLASSES, 20), np.repeat(["1", "2"], 30)
    probabilities = softmax(np.random.default_rng(seed).normal(size=(60, 3)) + (labels[:, None] == CLASSES), 1)
    groups = [f"{fold}-{row % 5}" for row, fold in enumerate(folds)]
    return pooled(folder, predictions(CLASSES, probabilities, labels, fold=folds, group=groups)).folder


def test_recipes_are_joined_from_their_predictions_alone(tmp_path):
    sources, out = [scored_folds(tmp_path / name, seed) for seed, name in enumerate("ab")], tmp_path / "both"
    wce("ensemble", *sources, "--out", out)
    tables, metrics = [read_csv(source / "predictions.csv") for source in sources], read_json(out / "metrics.json")
    mean, labels = sum(table.filter(regex="^p_") for table in tables) / 2, tables[0]["label"]
    np.testing.assert_allclose(read_csv(out / "predictions.csv").filter(regex="^p_"), mean)
    assert metrics["accuracy"] == pytest.approx((mean.idxmax(axis=1) == "p_" + labels).mean())
    assert metrics["lesion_auroc"] == pytest.approx(roc_auc_score(labels == "normal", mean["p_normal"]))
    assert metrics["folds"] == [1, 2] and metrics["operating"]["lesions"] == 40

    assert "--overwrite" in refused("ensemble", *sources, "--out", out)
    assert "two or more" in refused("ensemble", sources[0], sources[0], "--out", tmp_path / "same")
    assert "did not write it" in refused("ensemble", *sources, "--out", sources[0], "--overwrite")
    assert "needs the checkpoints" in refused("predict", out, STORED / "frames", "--out", tmp_path / "p.csv")
    for seed, source in enumerate(sources):
        (source / "cv.json").write_text('{"folds": [1, 2]}')
        for fold in (1, 2):
            untrained(seed=2 * seed + fold).save(source / f"fold-{fold}" / "last.ckpt")
    model = load_model(out)
    assert len(model.members) == 4 and vars(model.calibration.curve) == metrics["operating"]
