import inspect
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

import wce_lightning
from tests.helpers import finish, read_json, refused, start, wce
from wce_lightning.recipes import EXPERIMENTS

ROOT = Path(__file__).parents[2]


def test_help_imports_nothing_heavy():
    printed = finish(start("--help", program=("-X", "importtime", "-m", "wce_lightning")))
    assert "not a medical device" in printed and not re.search(r"\| +(torch|pandas|numpy)$", printed, re.MULTILINE)


@pytest.mark.parametrize("name", wce_lightning.COMMANDS)
def test_each_command_has_help_and_a_documented_function(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        wce_lightning.cli.main([name, "--help"])
    printed = capsys.readouterr().out
    assert f"usage: wce {name}" in printed and "%%" not in printed and inspect.getdoc(getattr(wce_lightning, name))


def test_help_shows_a_commands_own_flags_and_lightnings_when_asked(capsys, monkeypatch):
    def printed(*words):
        with pytest.raises(SystemExit, match="0"):
            wce_lightning.cli.main(words)
        return capsys.readouterr().out

    monkeypatch.setenv("COLUMNS", "120")
    short = printed("fit", "--help")
    assert short.count("\n") < 130 and short.index("--data.root") < short.index("--trainer.max_epochs")
    assert "--trainer.gradient_clip_val" in printed("fit", "--trainer.help") and "gradient_clip_val" not in short
    assert "saliency_temperature" in printed("fit", "--model.help", "DSCL")
    assert "--trainer" not in printed("test", "--help") + printed("validate", "--help")
    assert "Choose the device with --device" in refused("test", "run", "--trainer.devices", 2)


def test_a_misspelt_command_or_flag_gets_a_guess():
    assert "Did you mean predict?" in refused("predcit")
    assert "Did you mean overwrite?" in refused("init", "--overwirte")
    with pytest.raises(wce_lightning.errors.InputError):
        wce("report", "nowhere", "--debug")


@pytest.mark.slow
def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    printed = finish(start("init", tmp_path / "œdème", env=os.environ | {"PYTHONIOENCODING": "ascii"}))
    assert r"\u0153d\xe8me" in printed


def test_init_keeps_an_edited_experiment(tmp_path):
    wce("init", tmp_path)
    copy = tmp_path / "experiments" / "dscl.yaml"
    assert copy.read_bytes() == (EXPERIMENTS / "dscl.yaml").read_bytes()
    copy.write_text("mine")
    assert "dscl.yaml would be replaced" in refused("init", tmp_path) and copy.read_text() == "mine"
    wce("init", tmp_path, "--overwrite")
    copy.write_text("mine again")
    assert "dscl.yaml.2.bak" in wce("init", tmp_path, "--overwrite")
    assert [file.read_text() for file in sorted(copy.parent.glob("*.bak"))] == ["mine", "mine again"]
    assert copy.read_bytes() == (EXPERIMENTS / "dscl.yaml").read_bytes()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_init_writes_a_makefile_whose_targets_call_the_installed_command(tmp_path, monkeypatch):
    def commands(*words, folder=tmp_path):
        done = subprocess.run(["make", "--dry-run", *words], cwd=folder, capture_output=True, text=True, check=True)
        return " ".join(done.stdout.split())

    for inherited in ("MAKEFLAGS", "MAKELEVEL"):
        monkeypatch.delenv(inherited, raising=False)
    monkeypatch.setattr(shutil, "which", lambda name: f"/env/bin/{name}")
    wce("init", tmp_path)
    fold = ["fold-1", "DATA=my frames", "OVERLAYS=quick wandb"]
    expected = (
        "wce cv --config experiments/dscl.yaml --config experiments/overlays/quick.yaml "
        '--config experiments/overlays/wandb.yaml --data.root "my frames" --out "runs/dscl-quick-wandb" --folds 1'
    )
    assert commands(*fold) == expected and commands(*fold, folder=ROOT).endswith(f".venv/bin/{expected}")
    others = commands("demo", "cv", "ablation", "backbones")
    assert ".venv" not in others and all(f"wce {name}" in others for name in ("demo", "cv", "fit", "test", "compare"))


def test_init_keeps_a_users_makefile(tmp_path):
    (tmp_path / "Makefile").write_text("mine:\n")
    assert "add the line: include experiments/rules.mk" in wce("init", tmp_path, "--overwrite")
    assert (tmp_path / "Makefile").read_text() == "mine:\n"


@pytest.mark.slow
def test_the_demo_learns_without_a_network(tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *args: pytest.fail(f"connected to {args}"))
    printed = wce("demo", "--out", tmp_path)
    assert read_json(tmp_path / "synthetic-probe" / "metrics.json")["accuracy"] > 0.8
    assert read_json(tmp_path / "scans" / "synthetic-study" / "scores.json")["lesions_found"] == 3
    assert "The data is synthetic" in printed and "--data.root FRAMES" in printed
    assert (tmp_path / "synthetic-probe" / "report.html").exists()
