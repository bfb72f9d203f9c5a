import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from tests.helpers import FIXTURES, read_csv, read_json, refused, wce
from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.inference.predictor import Predictor

RELEASED = sorted((FIXTURES).glob("format-*"))


class RunsCode:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


@pytest.mark.parametrize("kind", ["code", "cut off", "zeroed", "text", "foreign", "newer", "edited", "backbone"])
def test_a_bad_checkpoint_gets_a_message_and_runs_nothing(tmp_path, kind):
    good, file = read_checkpoint(RELEASED[0] / "run"), tmp_path / "model.ckpt"
    whole = (RELEASED[0] / "run" / "last.ckpt").read_bytes()
    weights = good["wce"]["gallery"]["embeddings"].numpy().tobytes()
    architecture = good["wce"]["architecture"] | {"backbone": "hf-hub:someone/model"}
    content, message = {
        "code": (good | {"extra": RunsCode(tmp_path / "ran")}, "more than weights"),
        "cut off": (whole[:50_000], "cut off"),
        "zeroed": (whole.replace(weights, bytes(len(weights))), "damaged"),
        "text": (b"<html>Not found</html>", "damaged"),
        "foreign": ({"state_dict": good["state_dict"]}, "not written by wce-lightning"),
        "newer": (good | {"wce": good["wce"] | {"format": 99}}, "format 99"),
        "edited": (good | {"state_dict": {}}, "incomplete"),
        "backbone": (good | {"wce": good["wce"] | {"architecture": architecture}}, "no backbone called"),
    }[kind]
    file.write_bytes(content) if isinstance(content, bytes) else torch.save(content, file)
    assert message in refused("predict", file, RELEASED[0] / "frames", "--out", tmp_path / "p.csv")
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["probe", "sampler", "lesion2vec"])
def test_a_checkpoint_alone_predicts_what_its_run_tested(runs, frames, tmp_path, name):
    wce("predict", shutil.copy(runs(name) / "last.ckpt", tmp_path / "alone.ckpt"), frames, "--out", tmp_path / "p.csv")
    tested, predicted = (
        read_csv(file).set_index("path") for file in (runs(name) / "predictions.csv", tmp_path / "p.csv")
    )
    assert len(predicted) == 150 and predicted["label"][tested.index].equals(tested["label"])
    np.testing.assert_allclose(predicted.loc[tested.index].filter(regex="^p_"), tested.filter(regex="^p_"), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.name)
def test_what_a_release_stored_still_opens(released, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "moved"))
    stored = read_csv(Path("run/predictions.csv"))
    wce("report", "run")
    wce("test", "run", "--data.root", "frames", "--out", "again")
    pd.testing.assert_frame_equal(read_csv(Path("again/predictions.csv")), stored, atol=1e-4)
    for model in ("model.onnx", "run"):
        wce("predict", model, "frames", "--out", "p.csv", "--overwrite")
        rows = read_csv(Path("p.csv")).set_index("path").loc[stored["path"]]
        np.testing.assert_allclose(rows.filter(regex="^p_"), stored.filter(regex="^p_"), atol=1e-4)
    wce("query", "scans", "--like", "frames/frames/p01_002.jpg", "--out", "q.csv")
    assert read_csv(Path("q.csv")).loc[0, ["frame", "similarity"]].tolist() == [2, pytest.approx(1, abs=1e-3)]
    wce("fit", "--out", "run", "--resume", "--data.root", "frames", "--trainer.max_epochs", 3)
    assert read_csv(Path("run/metrics.csv"))["epoch"].tolist() == [0, 1, 2, 3]
    assert read_json(Path("run/run.json"))["finished"]


def test_a_stored_run_of_the_fast_recipe_predicts_the_same_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED[0], tmp_path / "moved"))
    wce("test", "fast", "--data.root", "frames", "--out", "again")
    pd.testing.assert_frame_equal(*(read_csv(Path(run, "predictions.csv")) for run in ("again", "fast")), atol=1e-4)
    wce("fit", "--out", "fast", "--resume", "--data.root", "frames", "--trainer.max_epochs", 3)
    assert read_csv(Path("fast/metrics.csv"))["epoch"].tolist() == [0, 1, 2, 3]


def test_a_stored_model_keeps_the_name_that_its_scans_know_it_by():
    assert Predictor.load(RELEASED[0] / "run").fingerprint == "88d30285612339a8"
