"""What is passed on holds no file name, path or patient id, and what stays can look them up."""

import shutil
import stat

import pytest
import timm
import torch

import wce_lightning
from tests.helpers import FIXTURES, fit, read_csv, read_json, refused, wce
from wce_lightning.data.frames.cache import FrameCache
from wce_lightning.data.preprocessing import Preprocessing

SURNAME = "Zaphod"


@pytest.fixture(scope="module")
def home(shared):
    """Frames whose folder, files and patients are all named after someone, a tested run on them, and an enrolment."""

    def make(folder):
        source = FIXTURES / "format-2" / "frames"
        (data := folder / f"{SURNAME} clinic").mkdir(parents=True)
        rows = read_csv(source / "manifest.csv")
        names = SURNAME + "-" + rows["path"].str.removeprefix("frames/")
        for path, name in zip(rows["path"], names, strict=True):
            shutil.copy(source / path, data / name)
        labels = rows["label"].replace({"vascular": "=1+1"})
        rows.assign(path=names, label=labels, patient=SURNAME + rows["patient"]).to_csv(data / "m.csv", index=False)
        weights = folder / f"{SURNAME}.pt"
        torch.save(timm.create_model("test_resnet").state_dict(), weights)
        fit("fast", folder / "run", "--data.root", data / "m.csv", "--model.weights", weights)
        wce("test", folder / "run")
        (folder / "polyp").mkdir()
        shutil.copy(data / names[0], folder / "polyp" / f"{SURNAME}-example.jpg")
        wce("enroll", folder / "run", folder / "polyp", "--out", folder / "enrolled.ckpt")

    return shared("named", make)


def holds_a_name(file, home):
    return any(text.encode() in file.read_bytes() for text in (SURNAME, str(home)))


def test_checkpoints_and_reports_hold_no_names(home, tmp_path):
    wce("report", home / "run", "--out", tmp_path / "report.html")
    assert holds_a_name(home / "run" / "split.csv", home)
    for file in (home / "run" / "last.ckpt", home / "enrolled.ckpt", tmp_path / "report.html"):
        assert not holds_a_name(file, home), file


def test_a_model_of_an_earlier_release_loses_its_names_when_it_is_saved_again(tmp_path):
    model = wce_lightning.load(FIXTURES / "format-2" / "run")
    assert model.predict(FIXTURES / "format-2" / "frames")["nearest"].str.startswith("frames/p0").all()
    content = model.predictor.save(tmp_path / "copy").read_bytes()
    assert b"frames/p0" not in content and b"/format-2" not in content


@pytest.mark.slow
def test_an_export_holds_no_names(home, tmp_path):
    wce("export", home / "enrolled.ckpt", "--out", tmp_path / "model.onnx")
    assert not holds_a_name(tmp_path / "model.onnx", home)


def test_the_runs_tables_name_the_examples_and_the_patients(home, tmp_path):
    data, split = home / f"{SURNAME} clinic", read_csv(home / "run" / "split.csv").set_index("digest")
    named = wce_lightning.load(home / "run").predict(data)["nearest"]
    alone = wce_lightning.load(shutil.copy(home / "run" / "last.ckpt", tmp_path)).predict(data)["nearest"]
    assert named.str.startswith(SURNAME).all() and split["path"][alone].tolist() == named.tolist()
    assert read_csv(home / "run" / "predictions.csv")["group"].str.startswith(SURNAME).all()


def test_a_checkpoint_finds_its_data_only_where_that_is_known(home, tmp_path, monkeypatch):
    alone = shutil.copy(home / "run" / "last.ckpt", tmp_path / "alone.ckpt")
    wce("validate", alone)
    monkeypatch.setenv("WCE_CACHE", str(tmp_path / "another machine"))
    wce("validate", home / "run")
    assert "Give --data.root" in refused("validate", alone)


def test_a_class_that_looks_like_a_formula_stays_text(home, tmp_path):
    wce("predict", home / "run", home / f"{SURNAME} clinic" / "m.csv", "--out", tmp_path / "p.csv")
    for file in (tmp_path / "p.csv", home / "run" / "predictions.csv", home / "run" / "split.csv"):
        assert ",'=1+1" in file.read_text() and ",=" not in file.read_text(), file
    assert read_json(home / "run" / "metrics.json")["support"]["=1+1"] == 2


def test_only_its_owner_can_read_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WCE_CACHE", str(tmp_path / "cache"))
    FrameCache([str(FIXTURES / "format-2" / "frames" / "frames" / "p01_000.jpg")], Preprocessing(16))
    (cached,) = (tmp_path / "cache").glob("*.frames")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "cache", cached)] == [0o700, 0o600]
