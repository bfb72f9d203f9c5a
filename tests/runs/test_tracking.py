"""Weights & Biases, offline. Runs are told apart by their ids: a folder's name depends on the clock."""

import json
import runpy
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import wandb
import yaml

from tests.helpers import TINY, configs, fit_args, read_csv, read_json, refused, wce
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.runs.tracking import Tracking
from wce_lightning.training.tasks import CrossEntropy


def history(run, key):
    program = shutil.which("wandb", path=Path(sys.executable).parent)
    command = [program, "leet", "history", Path(run.settings.sync_dir), "--keys", key]
    return [row[key] for row in json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["rows"]]


@pytest.fixture
def started(monkeypatch):
    """The W&B runs that were started, in order."""
    runs, init = [], wandb.init

    def offline(**options):
        assert options["mode"] == "offline"
        runs.append(init(**options))
        return runs[-1]

    monkeypatch.setattr(wandb, "init", offline)
    return runs


@pytest.mark.slow
def test_a_stopped_fit_its_resume_and_its_test_are_one_run(frames, tmp_path, monkeypatch, started):
    def log_then_stop(self):
        self.log("train/mine", 7.0, on_step=False, on_epoch=True)
        if self.trainer.is_last_batch:
            self.logger.log_metrics({"by_hand": 3})
        if self.current_epoch == 1 and len(started) == 1:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(CrossEntropy, "on_after_backward", log_then_stop)
    run = tmp_path / "run"
    args = fit_args("ce overlays/wandb", run, "--data.root", frames, "--wandb.project", "mine")
    assert "Traceback" not in wce(*args, code=143)
    printed = wce(*args, "--resume")
    wce(*printed.splitlines()[-1].split()[1:])
    first, second, test = started
    assert {(one.id, one.project) for one in started} == {(first.id, "mine")}
    curves = read_csv(run / "metrics.csv")
    for name in ("train/loss", "val/accuracy", "val/lesion_auroc"):
        assert history(first, name) + history(second, name) == pytest.approx(curves[name].dropna().tolist())
    assert sorted({*history(first, "epoch"), *history(second, "epoch")}) == [0, 1, 2]
    assert history(second, "train/mine") == [7] and history(second, "by_hand") == [3]
    assert history(test, "test/recall/normal") == [read_json(run / "metrics.json")["recall"]["normal"]]
    assert f"wandb sync {run}/wandb/offline-run-*" in printed and not list((run / "wandb").rglob("*.png"))
    assert {Path(one.settings.sync_dir) for one in started} == set(run.glob("wandb/offline-run-*"))


@pytest.mark.slow
def test_each_fold_is_a_run_of_one_group_and_a_last_one_sums_them_up(frames, tmp_path, started, in_process, no_reports):
    out = tmp_path / "cv"
    files = configs("ce", "overlays/demo", "overlays/wandb")
    wce("cv", *files, *TINY, "--data.root", frames, "--data.folds", 2, "--out", out)
    assert len({one.id for one in started}) == 3 and {one.settings.run_group for one in started} == {"cv"}
    assert [one.settings.run_name for one in started] == ["fold-1", "fold-2", "summary"]
    assert history(started[2], "test/accuracy") == [read_json(out / "metrics.json")["accuracy"]]


@pytest.mark.slow
def test_a_folds_stages_are_one_run_that_holds_no_path_or_host(
    frames, tmp_path, monkeypatch, started, in_process, no_reports
):
    monkeypatch.setattr(socket, "gethostname", lambda: "ward-7-laptop")
    out = tmp_path / "cv"
    files = configs("dscl", "overlays/demo", "overlays/wandb")
    wce("cv", *files, *TINY, "--trainer.max_epochs", 1, "--data.root", frames, "--folds", 1, "--out", out)
    (run,) = started
    for key, folder in (("pretrain/train/loss", out / "pretrain"), ("train/loss", out)):
        assert history(run, key) == pytest.approx([read_csv(folder / "fold-1" / "metrics.csv")["train/loss"][1]])
    assert history(run, "test/accuracy") == [read_json(out / "metrics.json")["accuracy"]]
    (file,) = out.glob("wandb/offline-run-*/*.wandb")
    logged = file.read_bytes().decode(errors="replace")
    assert "pretrain/model.init_args.temperature" in logged
    assert [text for text in (str(frames), str(out / "pretrain"), "p01_", socket.gethostname()) if text in logged] == []


def test_a_path_is_left_out_whatever_its_setting_is_called(tmp_path):
    logger = Tracking("offline").logger(tmp_path, "fit")
    logger._experiment = Mock()
    stop = {"class_path": "EarlyStopping", "init_args": {"monitor": "val/accuracy"}}
    logger.log_hyperparams({"data": {"masks": ["/home/me/masks"], "root": "frames", "fold": 2}, "stop": [stop]})
    assert logger.experiment.config.update.call_args.args[0] == {"data.fold": 2, "stop": [stop]}


@pytest.mark.parametrize("command", ["fit", "cv"])
def test_a_missing_key_is_refused_before_anything_is_written(frames, tmp_path, monkeypatch, started, command):
    def no_key(**options):
        raise wandb.errors.UsageError("No API key configured")

    monkeypatch.setattr(wandb, "login", no_key)
    args = fit_args("ce", tmp_path / "run", "--data.root", frames, "--wandb.mode", "online")[1:]
    assert "Run `wandb login`" in refused(command, *args) and not (tmp_path / "run").exists() and not started


@pytest.mark.slow
def test_the_dashboard_uses_keys_that_runs_log(runs):
    workspace = runpy.run_path(str(EXPERIMENTS / "wandb" / "dashboard.py"))["workspace"]("someone", "wce-lightning")
    plotted = {key for section in workspace.sections for panel in section.panels for key in getattr(panel, "y", ())}
    logged = {*read_csv(runs("probe") / "metrics.csv"), *("pretrain/" + read_csv(runs("dscl") / "metrics.csv").columns)}
    assert len(plotted) > 5 and plotted <= logged


def test_a_trial_of_the_sweep_runs(frames, tmp_path, monkeypatch):
    sweep = yaml.safe_load((EXPERIMENTS / "wandb" / "sweep.yaml").read_text())
    drawn = [f"--{name}={one.get('min') or one['values'][0]}" for name, one in sweep["parameters"].items()]
    monkeypatch.chdir(EXPERIMENTS.parent)
    words = [word for word in sweep["command"][1:] if word != "${args}"]
    offline = [*configs("overlays/demo"), *TINY, "--wandb.mode", "disabled", "--data.root", frames]
    wce(*words, *offline, *drawn, "--out", tmp_path / "trial")
    assert sweep["metric"]["name"] in read_csv(tmp_path / "trial" / "metrics.csv")
