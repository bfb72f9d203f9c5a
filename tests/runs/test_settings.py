"""Configs and flags mean what was typed, or the mistake is named."""

import os
import sys
from pathlib import Path

import pytest
import yaml

from tests.helpers import configs, fit, fit_args, read_csv, refused, relabelled, wce
from wce_lightning.arguments.config_text import load
from wce_lightning.runs.layers import Values, read_words
from wce_lightning.runs.settings import FitSettings

STOP = b"trainer:\n  callbacks:\n  - class_path: EarlyStopping\n    init_args:\n      monitor: val/accuracy\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"model:\n  init_args:\n    optimizer:\n      name:\n", "model.optimizer.name has no value"),
        (b"model:\n  init_args:\n    pretrained:\n", "model.pretrained has no value"),
        (b"data:\n  augmentation:\n    rotate:\n", "data.augmentation.rotate has no value"),
        (b"data:\n", "mine.yaml, data has no value"),
        (b"# later\n", "mine.yaml holds no settings"),
        (b"data:\n\tfold: 1\n", "mine.yaml is not valid YAML at line 2"),
        (b"data:\n  root: caf\xe9\n", "mine.yaml is not UTF-8"),
        (b"model:\n  init_args:\n    temperature: hot\n", '"model.temperature": Expected a float. Got value: hot. See'),
        (b"data:\n  fold: 1\ntrainer:\n  max_epochs: 1\ndata:\n  folds: 3\n", "data is given on lines 1 and 5"),
        (b"data:\n  label_map: {a: b, 'a': c}\n", "a is given twice"),
        (b"data:\n  max_epochs: 3\n", "mine.yaml: There is no setting data.max_epochs. Did you mean trainer.max_"),
        (STOP + b"      patince: 3\n", "Did you mean trainer.callbacks.patience?"),
        (b"model:\n  class_path: nowhere.Triplets\n", "(No module named 'nowhere'). Did you mean Triplet?"),
        (b"data:\n  class_path: pathlib.Path\n", "not a subclass of FrameDataModule"),
    ],
)
def test_a_fault_in_a_config_is_named(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_bytes(content)
    printed = refused("fit", *configs("dscl"), "--config", tmp_path / "mine.yaml")
    assert message in printed and "Union" not in printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model.backbone resnet81", "no backbone called"),
        ("--model.optimizer.lr=-1", "model.optimizer.lr is -1"),
        ("--model.optimizer.name adam", '"model.optimizer.name": Expected one of sgd, adamw'),
        ("--trainer.max_epochs many", "Expected an integer or null. Got value: many."),
        ("--trainer.precision 3", "16-mixed"),
        ("--model.optimizer.lrr 1", "There is no setting model.optimizer.lrr. Did you mean model.optimizer.lr?"),
        ("--model Triplets", "Did you mean Triplet?"),
        ("--data.label_map {a:b,", "--data.label_map is not valid YAML"),
    ],
)
def test_a_fault_in_a_flag_gets_one_short_message(frames, tmp_path, flags, message):
    printed = refused(*fit_args("ce", tmp_path / "run", "--data.root", frames, *flags.split()))
    assert message in printed and "Union" not in printed and "<class" not in printed and printed.count("\n") == 1


def test_print_config_shows_the_settings_of_all_layers(capsys):
    with pytest.raises(SystemExit, match="0"):
        FitSettings(read_words(["--print_config", "--data.folds", 3, "--data.batch_size", 5, *configs("ce")]))
    data = yaml.safe_load(capsys.readouterr().out)["data"]
    assert (data["folds"], data["batch_size"]) == (
        3,
        yaml.safe_load(Path(configs("ce")[1]).read_text())["data"]["batch_size"],
    )


def test_a_config_points_to_a_file_beside_it(tmp_path):
    (tmp_path / "model.yaml").write_text("class_path: wce_lightning.training.tasks.Triplet\n")
    (tmp_path / "mine.yaml").write_text("model: model.yaml\n")
    assert FitSettings([Values.read(tmp_path / "mine.yaml")]).config.model.class_path.endswith("Triplet")


def test_names_stay_text_and_other_values_do_not():
    names = ["010", "no", "yes", "On", "1e3", "1.50", "0x1F", "1_000", "12:30", "2020-01-01", ".inf"]
    pairs = "".join(f"    {name}: {name}\n" for name in names)
    text = f"data:\n  label_map: &same\n{pairs}  roles:\n    <<: *same\n  columns: {{null: ~}}\n"
    same = dict(zip(names, names, strict=True))
    expected = {"label_map": same, "roles": same, "columns": {"null": None}, "unseen": names, "a": 0.01, "b": False}
    data = load(f"{text}  unseen: [{', '.join(names)}]\n  a: 1e-2\n  b: no\n")["data"]
    assert data == expected and load(yaml.safe_dump(data))["label_map"] == same


@pytest.mark.parametrize(
    "flags",
    [
        ["--data.label_map", "{010: no, yes: null}", "--data.unseen=[010, no]"],
        ["--data.label_map.010", "no", "--data.label_map.yes=null", "--data.unseen", '["010", "no"]'],
    ],
)
def test_names_in_flags_stay_text(flags):
    data = FitSettings(read_words([*configs("ce"), *flags])).resolved()["data"]
    assert (data["label_map"], data["unseen"]) == ({"010": "no", "yes": None}, ["010", "no"])


def test_names_survive_training_and_the_stored_config(frames, tmp_path):
    data = relabelled(frames, tmp_path / "labels.csv", {"normal": "no", "vascular": "010", "inflammatory": "yes"})
    (tmp_path / "names.yaml").write_text("data:\n  label_map:\n    no: normal\n    010: 1e3\n    yes: 007\n")
    fit("ce", tmp_path / "run", "--data.root", data, "--config", tmp_path / "names.yaml", "--trainer.max_epochs", 1)
    assert set(read_csv(tmp_path / "run" / "split.csv")["label"]) == {"normal", "1e3", "007"}
    assert "Epoch 2/2" in wce("fit", "--out", tmp_path / "run", "--resume", "--trainer.max_epochs", 2)


OWN_CODE = """
from pathlib import Path

from torch import nn

from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.tasks import CrossEntropy

Path("imported").touch()


class Scaled(nn.CrossEntropyLoss):
    def __init__(self, scale: float = 1.0):
        super().__init__()
        self.scale = scale

    def forward(self, logits, labels):
        return self.scale * super().forward(logits, labels)


class Small(CrossEntropy):
    def __init__(self, classes: list[str], loss: nn.Module):
        super().__init__(classes=classes, image_size=32, backbone="test_resnet")
        self.loss = loss

    def losses(self, frames, labels):
        return {"own": self.loss(self.network(frames[:, 0])[1], labels)}


class Binary(FrameDataModule):
    def __init__(self, others: str = "lesion", **kwargs):
        super().__init__(label_map={"normal": "normal", "*": others}, **kwargs)
"""
OWN_CONFIG = """
model:
  class_path: my_code.Small
  init_args:
    loss: {class_path: my_code.Scaled, init_args: {scale: 0}}
data:
  class_path: my_code.Binary
  init_args: {others: sick, image_size: 32}
trainer: {max_epochs: 1, accelerator: cpu, precision: 32-true}
"""


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    Path("my_code.py").write_text(OWN_CODE)
    Path("mine.yaml").write_text(OWN_CONFIG)
    yield
    sys.modules.pop("my_code", None)


@pytest.mark.usefixtures("own_code")
def test_a_config_finds_classes_in_this_folder_and_a_stored_one_does_not(frames):
    wce("fit", "--config", "mine.yaml", "--data.root", frames, "--data.init_args.batch_size", 50, "--out", "run")
    assert set(read_csv("run/split.csv")["label"]) == {"normal", "sick"}
    assert read_csv("run/metrics.csv")["train/own"][1] == 0
    again = ["fit", "--out", "run", "--resume", "--trainer.max_epochs", 2]
    assert "Epoch 2/2" in wce("fit", "--config", "run/config.yaml", *again[1:])
    del sys.modules["my_code"]
    os.remove("imported")
    assert "If you trust it, put --config run/config.yaml" in refused(*again)
    Path("run/config.yaml").write_text("model: my_code.Small\n")
    assert "not allowed" in refused(*again) and not Path("imported").exists()
    assert FitSettings([Values.read("mine.yaml")]).resolved()["data"]["class_path"] == "my_code.Binary"


@pytest.mark.usefixtures("own_code")
def test_import_runs_a_module_of_this_folder():
    assert "--import my_kode failed" in refused("init", "--import", "my_kode")
    wce("--import=my_code.py", "init")
    assert Path("imported").exists()
