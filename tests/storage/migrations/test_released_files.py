"""What each release stored opens, gives the same probabilities, and resumes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

import wce_lightning
from tests.helpers import FIXTURES, read_csv, read_json, refused, wce
from wce_lightning.evaluation.frames.results import read_results
from wce_lightning.evaluation.frames.scoring import headline
from wce_lightning.inference.checkpoint import load_augmentor
from wce_lightning.inference.predictor import Predictor
from wce_lightning.training import tasks

FORMAT_2 = FIXTURES / "format-2"
TESTED = ["format-1/run", "format-1/fast", "format-2/run", "format-2/multilabel"]


def probabilities(table):
    return table.set_index("path").filter(regex="^p_").sort_index()


@pytest.fixture
def moved(tmp_path, monkeypatch):
    """Goes into a copy of a release's files, and returns the path of one of them there."""

    def go(stored):
        release, name = stored.split("/")
        monkeypatch.chdir(shutil.copytree(FIXTURES / release, tmp_path / "moved"))
        return Path(name)

    return go


def data_of(run):
    return "--data.root", "several-labels.csv" if "multilabel" in run.name else "frames"


@pytest.mark.parametrize("name", ["multilabel", "cv", "multilabel-cv", "enrolled.ckpt", "unfinished-average"])
def test_a_model_gives_the_probabilities_that_its_release_gave(name):
    expected = read_csv(FORMAT_2 / "expected" / f"{Path(name).stem}.csv")
    table = wce_lightning.load(FORMAT_2 / name).predict(FORMAT_2 / "frames")
    np.testing.assert_allclose(probabilities(table), probabilities(expected), atol=1e-5)
    assert list(probabilities(table)) == list(probabilities(expected))
    if name != "multilabel-cv":  # whose thresholds were wrong
        assert table["predicted"].tolist() == expected["predicted"].tolist()


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_an_export_gives_what_its_run_tested(release):
    stored = probabilities(read_csv(FIXTURES / release / "run" / "predictions.csv"))
    exported, run = (wce_lightning.load(FIXTURES / release / name) for name in ("model.onnx", "run"))
    table = probabilities(exported.predict(FIXTURES / release / "frames"))
    np.testing.assert_allclose(table.loc[stored.index], stored, atol=1e-4)
    assert (exported.predictor.classes, exported.threshold) == (run.predictor.classes, run.threshold)
    assert exported.predictor.calibration.reject_distance == run.predictor.calibration.reject_distance > 0


@pytest.mark.parametrize("stored", TESTED)
def test_a_run_is_tested_as_before_and_trains_on(stored, moved):
    run = moved(stored)
    before = read_csv(run / "predictions.csv")
    wce("test", run, *data_of(run), "--overwrite")
    after = read_csv(run / "predictions.csv")
    np.testing.assert_allclose(probabilities(after), probabilities(before), atol=1e-4)
    assert after[["predicted", "group"]].equals(before[["predicted", "group"]])
    assert after["label"].str.removesuffix(";normal").equals(before["label"])
    wce("fit", "--out", run, "--resume", *data_of(run), "--trainer.max_epochs", 3)
    assert read_csv(run / "metrics.csv")["epoch"].tolist() == [0, 1, 2, 3] and read_json(run / "run.json")["finished"]


@pytest.mark.parametrize("stored", [*TESTED, "format-2/cv", "format-2/multilabel-cv"])
def test_results_give_the_scores_that_their_release_stored(stored, moved):
    folder = moved(stored)
    before, after = read_json(folder / "metrics.json"), read_results(folder).metrics
    for name in headline(after).keys() & before.keys():
        assert after[name] == pytest.approx(before[name], abs=1e-6), name
    for name in ("split", "verdict", "support", "classes"):
        assert after[name] == before[name]
    assert after["recall"] == pytest.approx(before["recall"])
    if point := before.get("operating_point"):
        assert after["operating_point"]["thresholds"] == pytest.approx(point["thresholds"], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["format-1/run", "format-2/cv", "format-2/multilabel-cv"])
def test_results_get_a_report(stored, moved):
    folder = moved(stored)
    wce("report", folder)
    assert f"{read_results(folder).metrics['lesion_auroc']:.3f}" in (folder / "report.html").read_text()


def test_an_unfinished_run_goes_on_with_its_moving_average(moved):
    run = moved("format-2/unfinished-average")
    wce("fit", "--out", run, "--resume", *data_of(run))
    expected = read_csv(FORMAT_2 / "expected" / "unfinished-average-resumed.csv")
    table = wce_lightning.load(run).predict("frames")
    np.testing.assert_allclose(probabilities(table), probabilities(expected), atol=1e-3)
    unfinished = read_csv(FORMAT_2 / "expected" / "unfinished-average.csv")
    assert (probabilities(unfinished) - probabilities(expected)).abs().max(axis=None) > 1e-2
    assert read_csv(run / "metrics.csv")["epoch"].tolist() == [0, 1, 2, 3, 4]


def test_a_cross_validation_with_several_labels_takes_its_thresholds_out_of_fold():
    table = read_csv(FORMAT_2 / "multilabel-cv" / "predictions.csv")
    model = wce_lightning.load(FORMAT_2 / "multilabel-cv", sensitivity=0.5)
    chosen = model.predictor.calibration.label_thresholds
    assert list(chosen) == ["bubbles", "inflammatory", "vascular"]
    for name, threshold in chosen.items():
        true, given = table[f"true_{name}"], table[f"p_{name}"]
        assert f1_score(true, given >= threshold) == pytest.approx(max(f1_score(true, given >= cut) for cut in given))
    lesions = table.query("true_inflammatory == 1 or true_vascular == 1")[["p_inflammatory", "p_vascular"]].max(axis=1)
    assert 0.5 <= (lesions >= model.threshold).mean() < 1


def test_a_model_keeps_the_name_that_its_scans_know_it_by():
    assert Predictor.load(FIXTURES / "format-1" / "run").fingerprint == "88d30285612339a8"
    (kept,) = (FORMAT_2 / "multilabel-scans").glob("model-*.ckpt")
    assert f"model-{Predictor.load(FORMAT_2 / 'multilabel').fingerprint}" == kept.stem


def test_a_checkpoint_keeps_the_defaults_of_its_release(tmp_path, monkeypatch):
    content = torch.load(FORMAT_2 / "unfinished-average" / "last.ckpt")
    del content["hyper_parameters"]["head_norm"]  # as under a plain Trainer, where only what was given is stored
    torch.save(content, tmp_path / "old.ckpt")
    changed = tuple(True if value is False else value for value in tasks.OneStage.__init__.__defaults__)
    monkeypatch.setattr(tasks.OneStage.__init__, "__defaults__", changed)
    assert tasks.OneStage.load_from_checkpoint(tmp_path / "old.ckpt").network.head_norm is None


def test_an_old_pretraining_keeps_its_maps_though_a_new_one_follows_the_authors():
    old = FIXTURES / "format-1" / "unfinished-dscl"
    new = tasks.DSCL(classes=["a", "b"], image_size=32, backbone="test_resnet")
    augmentors = [load_augmentor(old), tasks.DSCL.load_from_checkpoint(old).augmentor, new.augmentor]
    assert [one.maps[0].align_corners for one in augmentors] == [False, False, True]
    assert all(layer.weight.all() for layer in new.modules() if isinstance(layer, torch.nn.BatchNorm2d))


def test_results_of_a_newer_format_are_refused(moved):
    folder = moved("format-2/cv")
    (folder / "metrics.json").write_text('{"format": 99}')
    assert "format 99" in refused("report", folder)
