"""Lightning's own ways to stop and continue, through the command line."""

import json
import shutil
import signal
from pathlib import Path

import pytest
import torch
from pytorch_lightning.callbacks import Timer
from pytorch_lightning.trainer.connectors import signal_connector

from tests.helpers import FIXTURES, configs, fit, fit_args, read_csv, read_json, refused, same_weights, wce
from wce_lightning.calibration import Calibration
from wce_lightning.inference.checkpoint import load_model, read_checkpoint
from wce_lightning.runs import settings
from wce_lightning.runs.layers import read_words
from wce_lightning.training.tasks import CrossEntropy

FORMAT_1 = FIXTURES / "format-1"


def callback(name, **arguments):
    return ["--trainer.callbacks+", json.dumps({"class_path": name, "init_args": arguments})]


def resume(run, *args):
    return ["fit", "--out", run, "--resume", *args]


def test_a_pretraining_that_the_first_release_left_unfinished_resumes(tmp_path):
    run = shutil.copytree(FORMAT_1 / "unfinished-dscl", tmp_path / "run")
    curves, before = read_csv(run / "metrics.csv"), read_checkpoint(run)
    assert "Epoch 2/2" in wce(*resume(run, "--data.root", FORMAT_1 / "frames"))
    after = read_csv(run / "metrics.csv")
    assert read_checkpoint(run)["wce"]["augmentor"]["as_authors"] is False  # which new runs do not default to
    assert after["epoch"].tolist() == [0, 1, 2] and after[curves.columns][:2].equals(curves)
    assert read_checkpoint(run)["global_step"] == 2 * before["global_step"] and read_json(run / "run.json")["finished"]
    assert (
        read_csv(run / "split.csv").drop(columns="digest").equals(read_csv(FORMAT_1 / "unfinished-dscl" / "split.csv"))
    )


def test_a_setting_that_a_run_does_not_store_counts_as_its_default(tmp_path):
    run = shutil.copytree(FORMAT_1 / "unfinished-dscl", tmp_path / "run")
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("    anchors: all\n", ""))
    changes = ["--model.anchors", "uniform", *callback("EarlyStopping", monitor="train/loss")]
    printed = refused(*resume(run, "--data.root", FORMAT_1 / "frames", *changes))
    assert "model.anchors from all to uniform" in printed and "trainer.callbacks from None" in printed


def test_early_stopping_resumes_and_once_it_has_stopped_the_run_trains_no_further(frames, tmp_path):
    never_better = callback("EarlyStopping", monitor="val/accuracy", mode="max", min_delta=2, patience=2)
    fit("ce", run := tmp_path / "run", "--data.root", frames, *never_better)
    wce(*resume(run, "--trainer.max_epochs", 9))
    assert read_csv(run / "metrics.csv")["epoch"].tolist() == [0, 1, 2, 3]
    before, record = (run / "last.ckpt").read_bytes(), read_json(run / "run.json")
    assert record.pop("stopped_early")
    (run / "run.json").write_text(json.dumps(record | {"finished": False}))  # as if killed just before
    assert "stopped early, after epoch 3" in wce(*resume(run))
    assert (run / "last.ckpt").read_bytes() == before and read_json(run / "run.json")["finished"]


def test_a_run_that_stops_early_between_validations_ends_calibrated(frames, tmp_path):
    never_better = callback(
        "EarlyStopping", monitor="train/loss", min_delta=99, patience=1, check_on_train_epoch_end=True
    )
    fit("fast", tmp_path, "--data.root", frames, "--trainer.max_epochs", 7, *never_better)
    model = load_model(tmp_path)
    assert read_checkpoint(tmp_path)["epoch"] == 1 and model.calibration != Calibration() and model.gallery


def test_a_run_that_averaged_its_weights_stays_finished(frames, tmp_path):
    averaging = callback("StochasticWeightAveraging", swa_lrs=0.01, swa_epoch_start=1)
    fit("ce", run := tmp_path / "run", "--data.root", frames, *averaging)
    before = (run / "last.ckpt").read_bytes()
    assert "already finished" in wce(*resume(run))
    assert "ended by averaging its weights" in refused(*resume(run, "--trainer.max_epochs", 3))
    assert (run / "last.ckpt").read_bytes() == before


@pytest.mark.slow
def test_an_endless_run_ends_on_time_and_goes_on_when_given_more(frames, tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(CrossEntropy, "on_after_backward", lambda self: steps.append(self.global_step))
    monkeypatch.setattr(Timer, "time_elapsed", lambda self, stage=None: len(steps))  # a step takes a second
    run, endless = tmp_path / "run", ["--trainer.max_epochs=-1", "--trainer.max_time", "00:00:00:06"]
    assert "/-1" not in fit("ce", run, "--data.root", frames, "--trainer.check_val_every_n_epoch", 9, *endless)
    assert load_model(run).calibration != Calibration()
    wce(*resume(run))
    assert read_checkpoint(run)["global_step"] == 6 and not read_json(run / "run.json")["stopped_early"]
    wce(*resume(run, "--trainer.max_time", "00:00:00:09"))
    assert steps == list(range(9)) and read_checkpoint(run)["global_step"] == 9


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs SLURM's signal")
def test_under_slurm_no_run_starts_from_another_jobs_checkpoint(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    args, requeued = ["--data.root", frames, "--trainer.max_epochs", 1], []
    fit("ce", "alone", *args)
    shutil.copy("alone/last.ckpt", "hpc_ckpt_1.ckpt")
    for name, value in {"JOB_NAME": "folds", "JOB_ID": 7, "NTASKS": 1, "PROCID": 0, "LOCALID": 0, "NODEID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    monkeypatch.setattr(signal_connector, "call", requeued.append)
    monkeypatch.setattr(CrossEntropy, "on_after_backward", lambda self: requeued or signal.raise_signal(signal.SIGUSR1))
    assert "Epoch 1/1" in fit("ce", "job", *args) and same_weights("job", "alone")
    assert requeued == [["scontrol", "requeue", "7"]] and len(list(tmp_path.rglob("hpc_*"))) == 1
    wce("test", "job")
    assert "hpc_ckpt_1.ckpt, which another job" in refused(
        *fit_args("ce", "x", *args, "--trainer.default_root_dir", ".")
    )


@pytest.mark.parametrize(("device", "only_warns"), [("cpu", False), ("cuda", True)])
def test_deterministic_never_ends_a_run_on_cuda(frames, monkeypatch, device, only_warns):
    monkeypatch.setattr(settings, "device_type", lambda accelerator: device)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")  # Lightning sets it
    flags = ["--trainer.deterministic=true", "--trainer.accelerator=cpu", "--trainer.precision=32-true"]
    parsed = settings.FitSettings(read_words([*configs("dscl", "overlays/demo"), "--data.root", frames, *flags]))
    try:
        parsed.build()
        assert torch.are_deterministic_algorithms_enabled() and parsed.resolved()["trainer"]["deterministic"] is True
        assert torch.is_deterministic_algorithms_warn_only_enabled() == only_warns
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_logger_of_lightnings_gets_the_curves_in_the_run_folder(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit("ce", "run", "--data.root", frames, "--trainer.logger", "CSVLogger", "--trainer.logger.save_dir", "logs")
    (logged,) = Path("logs").rglob("metrics.csv")
    for name in ("train/loss", "val/accuracy"):
        assert read_csv(logged)[name].dropna().tolist() == pytest.approx(read_csv("run/metrics.csv")[name][1:].tolist())


@pytest.mark.parametrize("command", [["fit", "--resume"], ["fit"], ["cv"]])
def test_a_handwritten_config_in_the_output_folder_is_kept(frames, tmp_path, command):
    text = "# my experiment\n" + Path(configs("ce")[1]).read_text()
    (tmp_path / "config.yaml").write_text(text)
    args = ["--config", tmp_path / "config.yaml", *configs("overlays/demo"), "--data.root", frames, "--out", tmp_path]
    assert "Choose another --out" in refused(*command, *args)
    assert [file.read_text() for file in tmp_path.iterdir()] == [text]


def test_a_stored_config_that_was_edited_is_followed_and_kept(own_run):
    run = own_run("sampler")
    text = (run / "config.yaml").read_text().replace("max_epochs: 2", "max_epochs: 3  # one more")
    (run / "config.yaml").write_text(text)
    assert "Epoch 3/3" in wce(*resume(run)) and (run / "config.yaml").read_text() == text
