"""A model runs in half precision by default only where its own frames showed that it may."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import wce_lightning
from tests.helpers import fit, read_csv, read_json, wce
from tests.untrained import untrained
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.ensembles.averaging import joined
from wce_lightning.models.backbones import Backbone
from wce_lightning.training import half_precision


def has_bf16(monkeypatch, answer):
    """Any processor can emulate it."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: answer)


@pytest.fixture
def tuned(runs, frames, tmp_path, monkeypatch):
    """A function that trains a good model for one more step, and returns the half precision that it may use."""
    source = ["--data.root", frames, "--model.weights", runs("ce"), "--data.image_size", 48]
    has_bf16(monkeypatch, True)

    def train(fewest_frames):
        monkeypatch.setattr(half_precision, "FEWEST_FRAMES", fewest_frames)
        fit("ce", tmp_path / "run", *source, "--trainer.max_steps", 1, "--model.optimizer.lr", 1e-6)
        return load_model(tmp_path / "run").checked_half

    return train


@pytest.mark.slow
def test_fit_test_predict_and_scan_agree_in_the_precision_that_held(tuned, frames, tmp_path, monkeypatch):
    assert tuned(fewest_frames=100) == "bf16"
    run, images = tmp_path / "run", frames / "frames"
    wce("test", run)
    wce("predict", run, images, "--out", tmp_path / "p.csv")
    assert ") in bf16.\n" in wce("scan", run, images, "--out", tmp_path / "scans")
    tested, predicted, scanned = (
        table.set_index(table["path"].str.rpartition("/")[2])["lesion_score"]
        for table in map(read_csv, (run / "predictions.csv", tmp_path / "p.csv", tmp_path / "scans/frames/frames.csv"))
    )
    np.testing.assert_allclose(scanned[predicted.index], predicted, atol=1e-5)
    np.testing.assert_allclose(tested, predicted[tested.index], atol=1e-5)
    assert read_json(run / "metrics.json")["device"] == "cpu in bf16"
    # The threshold is the score of a validation frame, to the last digits.
    model = wce_lightning.load(run)
    assert np.abs(predicted - model.threshold).min() < 1e-5

    full = wce_lightning.load(run, precision="full").predict(images)["lesion_score"]
    assert 1e-4 < np.abs(full - predicted.to_numpy()).max() < 0.05
    has_bf16(monkeypatch, False)
    assert wce_lightning.load(run).predict(images)["lesion_score"].equals(full)


@pytest.mark.slow
def test_a_model_that_half_precision_upsets_stays_in_fp32(tuned, frames, tmp_path, monkeypatch):
    forward = Backbone.forward
    monkeypatch.setattr(Backbone, "forward", lambda self, images: (forward(self, images) + 300) - 300)
    assert tuned(fewest_frames=100) is None
    printed = wce("scan", tmp_path / "run", frames / "frames", "--out", tmp_path / "scans")
    assert "in fp32, since this model's decisions were not shown to hold in bf16" in printed


def test_too_few_frames_show_nothing(runs):
    assert load_model(runs("ce")).checked_half is None


@pytest.mark.parametrize(("second", "expected"), [("bf16", "bf16"), ("fp16", None), (None, None)])
def test_an_ensemble_needs_all_its_members_to_hold(second, expected):
    members = [replace(untrained(), checked_half=half) for half in ("bf16", second)]
    assert joined(members, "both").checked_half == expected
