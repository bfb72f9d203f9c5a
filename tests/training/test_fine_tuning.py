"""Starting from an earlier run, and a final model on all frames."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from tests.helpers import FIXTURES, fit, fit_args, read_csv, read_json, refused, relabelled, wce
from tests.training.bare import FORMAT_1
from wce_lightning.inference.checkpoint import load_model

FROZEN = ["--model.optimizer.lr", 0, "--model.optimizer.head_lr", 0, "--trainer.max_epochs", 1]
EARLIER, FRAMES = FORMAT_1 / "fast", FORMAT_1 / "frames"


def test_a_run_hands_on_its_encoder_whitening_and_rows_of_the_same_class(frames, tmp_path):
    data = relabelled(frames, tmp_path / "other.csv", {"inflammatory": "worms", "normal": "healthy"})
    printed = fit("fast", tmp_path / "run", "--data.root", data, "--model.weights", EARLIER, *FROZEN)
    old, new = (load_model(run) for run in (EARLIER, tmp_path / "run"))
    assert (list(old.classes), list(new.classes)) == (
        ["inflammatory", "normal", "vascular"],
        ["healthy", "vascular", "worms"],
    )
    assert new.network.whitening.matrix.equal(old.network.whitening.matrix)
    assert new.network.classifier.weight[:2].equal(old.network.classifier.weight[1:])
    assert not new.network.classifier.weight[2].any()
    assert all(map(torch.equal, old.network.encoder.parameters(), new.network.encoder.parameters()))
    assert "Loaded all" in printed and "afresh for worms" in printed and "left out" not in printed
    assert "the data lacks inflammatory" in printed
    assert set(old.origin.seen.tolist()) < set(new.origin.seen.tolist())


def test_patients_that_the_earlier_run_trained_on_are_left_out_also_after_resuming(tmp_path):
    before = read_csv(EARLIER / "split.csv").query("role == 'train'")["group"]
    settings = ["--data.root", FRAMES, "--data.test_fraction", 0.6, "--model.weights", EARLIER]
    printed = fit("fast", tmp_path, *settings, "--trainer.max_epochs", 1)
    tested = read_csv(tmp_path / "split.csv").query("role == 'test'")
    seen = tested["group"].isin(before)
    assert 0 < seen.sum() < len(seen) and f"{seen.sum()} of the {len(seen)} test frames are left out" in printed
    wce("fit", "--out", tmp_path, "--resume", "--trainer.max_epochs", 2)
    wce("test", tmp_path)
    metrics = read_json(tmp_path / "metrics.json")
    assert read_csv(tmp_path / "predictions.csv")["path"].tolist() == tested["path"][~seen].tolist()
    assert not metrics["leaks"] and metrics["left_out"] == seen.sum()


def test_a_borrowed_threshold_never_comes_from_the_runs_own_test_frames(tmp_path):
    folds = FIXTURES / "format-2" / "cv"
    fit("ce", tmp_path, "--data.root", FIXTURES / "format-2" / "frames", "--model.calibration", folds)
    tested = read_csv(tmp_path / "split.csv").query("role == 'test'")["group"]
    lesions = read_csv(folds / "predictions.csv").query("label != 'normal'")
    others = lesions[~lesions["group"].isin(tested)]
    assert len(others) < len(lesions)
    assert load_model(tmp_path).calibration.curve.thresholds == pytest.approx(sorted(1 - others["p_normal"]), abs=1e-6)


@pytest.mark.parametrize(
    ("flags", "message"), [(["--model.whiten", "false"], "whitened colours"), (["--model.stages", 4], "tensors")]
)
def test_a_run_that_does_not_fit_the_recipe_is_refused(tmp_path, flags, message):
    args = fit_args("fast", tmp_path / "run", "--data.root", FRAMES, "--model.weights", EARLIER, *flags)
    assert message in refused(*args) and not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_final_model_trains_on_every_frame_and_is_calibrated_out_of_fold(tmp_path, in_process):
    everything = ["--data.root", FRAMES, "--data.test_fraction", 0, "--data.val_fraction", 0]
    assert "gets no temperature" in fit("ce", tmp_path / "bare", *everything)
    bare = load_model(tmp_path / "bare")
    assert (len(bare.origin.seen), bare.calibration.temperature, bare.calibration.curve) == (30, 1, None)
    assert "Traceback" not in refused("test", tmp_path / "bare")
    wrong = fit_args("ce", tmp_path / "final", *everything, "--model.calibration", tmp_path / "bare")
    assert "Name a folder of `wce cv`" in refused(*wrong)

    folds = ["cv", *fit_args("ce", tmp_path / "cv", "--data.root", FRAMES, "--data.folds", 2)[1:]]
    everything += ["--model.calibration", tmp_path / "cv"]
    wce(*folds, "--folds", 1)
    said = fit("ce", tmp_path / "other", *everything, "--model.label_smoothing", 0.3, "--data.balance", 0.7)
    assert "lacks the unfinished folds: 2." in said and "may not hold for this model" in said
    assert "label_smoothing from 0.0 to 0.3" in said and "to 0.7" in said

    wce(*folds)
    said = fit("ce", tmp_path / "final", *everything)
    assert "unfinished" not in said and "may not hold" not in said
    final, rows = load_model(tmp_path / "final"), read_csv(tmp_path / "cv" / "predictions.csv")
    logits, truth = (
        np.log(rows[[f"p_{name}" for name in final.classes]].to_numpy()),
        rows["label"].map(final.classes.index),
    )

    def cost(temperature):
        return -log_softmax(logits / temperature, 1)[range(len(rows)), truth].mean()

    assert cost(final.calibration.temperature) <= min(map(cost, np.geomspace(0.1, 10, 200))) + 1e-3
    lesions = 1 - rows.query("label != 'normal'")["p_normal"]
    assert final.calibration.curve.thresholds[0] == pytest.approx(lesions.min(), abs=1e-5)
