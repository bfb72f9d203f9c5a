"""Runs and cross-validations of earlier releases go on with the settings and the frames that they stored."""

import json
import shutil
from dataclasses import replace

import pytest
import yaml

from tests.helpers import FIXTURES, read_csv, read_json, refused, same_weights, wce
from wce_lightning.data.splits import division
from wce_lightning.runs.layers import Values
from wce_lightning.storage.migrations import FORMAT
from wce_lightning.storage.run_folder import CvFolder, RunFolder
from wce_lightning.training.datamodule import FrameDataModule

FORMAT_1, FORMAT_2 = FIXTURES / "format-1", FIXTURES / "format-2"
ROOTS = {"cv": FORMAT_2 / "frames", "multilabel-cv": FORMAT_2 / "several-labels.csv"}


def change_default(monkeypatch, name, value):
    """Give a setting of the data module another default, as a later release might."""
    init = FrameDataModule.__init__
    names = init.__code__.co_varnames[1 : init.__code__.co_argcount]
    defaults = dict(zip(names, init.__defaults__, strict=True)) | {name: value}
    monkeypatch.setattr(init, "__defaults__", tuple(defaults.values()))


def split_differently(monkeypatch):
    assign = division.assign_folds
    monkeypatch.setattr(
        division, "assign_folds", lambda frames, groups, plan: assign(frames, groups, replace(plan, seed=3))
    )


def old_cv(name, tmp_path):
    out = shutil.copytree(FORMAT_2 / name, tmp_path / name)
    return out, ["cv", "--config", out / "config.yaml", "--data.root", ROOTS[name], "--out", out]


@pytest.mark.parametrize("how", ["its own settings", "its stored config", "the command that made it"])
@pytest.mark.slow
def test_an_old_run_resumes_with_the_old_value_of_a_changed_default(tmp_path, monkeypatch, how):
    run, unchanged = (shutil.copytree(FORMAT_1 / "unfinished-dscl", tmp_path / name) for name in ("run", "unchanged"))
    stored = yaml.safe_load((run / "config.yaml").read_text())
    assert "on_device" not in stored["data"] and stored["trainer"]["enable_progress_bar"] is False
    experiment = {"model": stored["model"], "data": stored["data"], "trainer": {"max_epochs": 2}}
    experiment["trainer"] |= {"accelerator": "cpu", "precision": "32-true"}
    config = {
        "its own settings": [],
        "its stored config": ["--config", run / "config.yaml"],
        "the command that made it": ["--config", json.dumps(experiment)],
    }[how]
    wce("fit", "--out", unchanged, "--resume", "--data.root", FORMAT_1 / "frames")

    change_default(monkeypatch, "on_device", True)  # which augments in another way
    assert FrameDataModule().on_device
    wce("fit", *config, "--out", run, "--resume", "--data.root", FORMAT_1 / "frames")
    written = yaml.safe_load((run / "config.yaml").read_text())
    assert same_weights(run, unchanged) and written["data"]["on_device"] is None
    assert written["format"] == read_json(run / "run.json")["format"] == FORMAT


def test_only_a_stored_config_is_filled_with_old_defaults(tmp_path):
    (tmp_path / "config.yaml").write_text("model: {class_path: DSCL}\ndata: {folds: 3}\ntrainer: {max_epochs: 1}\n")
    assert Values.read(tmp_path / "config.yaml").tree["data"] == {"folds": 3}
    assert Values.read(FORMAT_1 / "fast" / "config.yaml").tree["model"]["init_args"]["optimizer"]["layer_decay"] == 1


def test_the_records_of_both_releases_are_read_as_todays():
    assert RunFolder(FORMAT_1 / "unfinished-dscl").record()["stopped_early"] is False
    assert CvFolder(FORMAT_2 / "cv").plan() == read_json(FORMAT_2 / "cv" / "cv.json") | {"seeds": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [(f"format: {FORMAT + 1}\n", "Upgrade wce-lightning"), ("format: 2\nmodel: 1\n", "config.yaml is damaged")],
)
def test_settings_that_cannot_be_understood_are_refused(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    assert message in refused("fit", "--out", tmp_path, "--resume")


@pytest.mark.parametrize("name", ROOTS)
def test_an_old_cross_validation_is_finished_and_goes_on_if_a_fold_is_untested(name, tmp_path, in_process, no_reports):
    out, command = old_cv(name, tmp_path)
    before = read_csv(out / "predictions.csv")
    assert wce(*command).count("is already finished") == 2 and not in_process
    (out / "fold-2" / "metrics.json").unlink()
    wce(*command)
    after = read_csv(out / "predictions.csv")
    assert in_process == [2] and same_weights(out / "fold-2", FORMAT_2 / name / "fold-2")
    assert after["path"].equals(before["path"]) and read_json(out / "cv.json")["format"] == FORMAT
    columns = before.filter(regex="^p_").columns
    assert after[columns].to_numpy() == pytest.approx(before[columns].to_numpy(), abs=1e-4)


@pytest.mark.parametrize("name", ROOTS)
def test_a_cross_validation_never_mixes_two_splits(name, tmp_path, monkeypatch, in_process, no_reports):
    out, command = old_cv(name, tmp_path)
    folds = read_csv(out / "predictions.csv")[["path", "fold"]]
    split_differently(monkeypatch)
    (out / "fold-2" / "metrics.json").unlink()
    wce(*command)  # its checkpoint knows its frames
    assert read_csv(out / "predictions.csv")[["path", "fold"]].equals(folds)

    shutil.rmtree(out / "fold-2")
    printed = refused(*command)
    assert "divide the frames differently" in printed and "new --out" in printed and not (out / "fold-2").exists()


def test_a_fold_that_was_never_begun_is_added_if_the_split_is_the_same(tmp_path, monkeypatch, in_process, no_reports):
    out, command = old_cv("cv", tmp_path)
    shutil.rmtree(out / "fold-2")
    wce(*command)
    assert (
        read_csv(out / "fold-2" / "split.csv")
        .drop(columns="digest")
        .equals(read_csv(FORMAT_2 / "cv" / "fold-2" / "split.csv"))
    )


@pytest.mark.slow
def test_a_run_resumes_with_the_frames_that_it_stored(tmp_path, monkeypatch):
    run = shutil.copytree(FORMAT_1 / "unfinished-dscl", tmp_path / "run")
    split_differently(monkeypatch)
    wce("fit", "--config", run / "config.yaml", "--data.root", FORMAT_1 / "frames", "--out", tmp_path / "fresh")
    wce("fit", "--out", run, "--resume", "--data.root", FORMAT_1 / "frames")
    stored = read_csv(FORMAT_1 / "unfinished-dscl" / "split.csv")
    resumed, fresh = (read_csv(one / "split.csv")[list(stored)] for one in (run, tmp_path / "fresh"))
    assert resumed.equals(stored) and not fresh.equals(stored)
