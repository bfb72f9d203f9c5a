"""What `predict` and its neighbours write, and what they never replace."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from tests.helpers import picture, read_csv, refused, save, wce
from tests.untrained import STORED, model_of, untrained
from wce_lightning.calibration import Calibration
from wce_lightning.classes import Classes
from wce_lightning.data.sources.public.capsule_vision import CLASSES
from wce_lightning.models.network import Architecture, Network

FRAMES = STORED / "frames"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict", "last.ckpt"),
        ("predict", "predictions.csv"),
        ("suggest", "split.csv"),
        ("enroll", "last.ckpt"),
        ("export", "mine.onnx"),
    ],
)
def test_overwrite_spares_what_the_command_did_not_write(tmp_path, command, name):
    file = shutil.copytree(STORED / "run", tmp_path / "run") / name
    (tmp_path / "run" / "mine.onnx").write_text("Someone's own model.")
    before, inputs = file.read_bytes(), [FRAMES] * (command != "export")
    assert "another --out" in refused(command, STORED / "run", *inputs, "--out", file, "--overwrite")
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("command", "column"), [("predict", "notes"), ("predict", "label"), ("predict", "predicted"), ("suggest", "label")]
)
def test_own_results_are_replaced_until_someone_edits_them(tmp_path, command, column):
    args = command, STORED / "model.onnx", FRAMES, "--out", (file := tmp_path / "table.csv")
    wce(*args)
    assert "--overwrite" in refused(*args)
    wce(*args, "--overwrite")
    read_csv(file).assign(**{column: "ulcer"}).to_csv(file, index=False)
    assert "another --out" in refused(*args, "--overwrite")
    assert set(read_csv(file)[column]) == {"ulcer"}


@pytest.mark.parametrize(("label", "code"), [("", 0), ("ulcer", 2)])
def test_a_table_of_an_earlier_release_is_replaced_unless_it_has_labels(tmp_path, label, code):
    file = tmp_path / "table.csv"
    file.write_text(f"path,label,predicted,fold,nearest,distance,p_normal,p_ulcer\na.png,{label},normal,,,,0.9,0.1\n")
    wce("predict", STORED / "model.onnx", FRAMES, "--out", file, "--overwrite", code=code)
    assert ("a.png" in file.read_text()) == bool(label)


def test_fewshot_spares_a_plot_of_the_same_name(tmp_path):
    (tmp_path / "fewshot.png").write_text("mine")
    assert "did not write it" in refused("fewshot", STORED / "run", "--out", tmp_path, "--overwrite")


def test_a_validation_submission_keeps_the_challenges_whole_paths(tmp_path):
    model_of(Network(Architecture("test_resnet", 32, 10)), classes=Classes.of(CLASSES)).save(tmp_path / "m.ckpt")
    for folder in ("Polyp/KID", "Foreign Body/SEE-AI"):
        save(tmp_path / "validation" / folder / "x.jpg", picture())
    args = "predict", tmp_path / "m.ckpt", tmp_path / "validation", "--submission", "--out", tmp_path / "s.xlsx"
    wce(*args)
    wce(*args, "--overwrite")
    paths = pd.read_excel(tmp_path / "s.xlsx")["image_path"].tolist()
    assert paths == ["validation\\Foreign Body\\SEE-AI\\x.jpg", "validation\\Polyp\\KID\\x.jpg"]


def test_independent_labels_have_their_own_probabilities_and_thresholds(tmp_path):
    classes = Classes.of(["ulcer", "colon", "stomach"], independent=1)
    model = replace(untrained(), classes=classes, calibration=Calibration(label_thresholds={"ulcer": 0.2}))
    model.network.classifier.weight.data.zero_()
    model.network.classifier.bias.data = torch.tensor([1 / 3, 1, 3]).log()
    model.save(tmp_path / "m.ckpt")
    assert "30 ulcer" in wce("predict", tmp_path / "m.ckpt", FRAMES, "--out", tmp_path / "p.csv")
    table = read_csv(tmp_path / "p.csv")
    np.testing.assert_allclose(table.filter(regex="^p_").iloc[0], [0.25, 0.25, 0.75], atol=1e-6)
    assert set(table["predicted"]) == {"ulcer;stomach"}


def test_a_latin_1_name_goes_through_every_output(tmp_path):
    try:
        save(tmp_path / "polyp" / os.fsdecode(b"caf\xe9.png"), picture())
    except OSError:
        pytest.skip("This file system takes only UTF-8 names")
    wce("suggest", STORED / "model.onnx", tmp_path / "polyp", "--out", listed := tmp_path / "list.csv")
    wce("enroll", STORED / "run", tmp_path / "polyp", "--out", tmp_path / "m.ckpt")
    wce("predict", tmp_path / "m.ckpt", listed, "--out", tmp_path / "p.csv", "--heatmaps", tmp_path / "maps")
    row = read_csv(tmp_path / "p.csv").iloc[0]
    assert (row["path"], row["nearest"]) == ("polyp/café.png", "café.png")
    assert (tmp_path / "maps" / "polyp" / "café-heatmap.png").exists()
