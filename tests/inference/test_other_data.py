import openpyxl
import pytest

from tests.helpers import fit, picture, read_csv, read_json, refused, save, wce
from wce_lightning.data.sources.capsule_vision import CLASSES


def test_classes_are_matched_by_name(runs, tmp_path):
    for seed in range(24):
        label = ("vascular", "normal", "polyp")[seed % 3]
        save(tmp_path / "other" / label.upper() / f"{seed}.png", picture(seed, label))
    printed = wce("test", runs("ce"), "--data.root", tmp_path / "other", "--out", tmp_path / "out")
    metrics = read_json(tmp_path / "out" / "metrics.json")
    assert "POLYP (8 frames)" in printed and "no frames of the model's inflammatory" in printed
    assert metrics["frames"] == 16 and metrics["accuracy"] > 0.7 and metrics["recall"]["inflammatory"] is None


def test_results_are_replaced_only_when_asked(own_run):
    run = own_run("ce")
    before = read_csv(run / "predictions.csv")
    assert "--overwrite" in refused("test", run)
    wce("test", run, "--overwrite")
    assert read_csv(run / "predictions.csv").equals(before)


def test_a_capsule_vision_submission(runs, tmp_path):
    for seed in range(50):
        save(tmp_path / "data" / CLASSES[seed % 10] / f"{seed}.png", picture(seed))
    fit("ce", tmp_path / "run", "--data.root", tmp_path / "data")
    frame, out = save(tmp_path / "Images" / "=1+1.jpg", picture()), tmp_path / "s.xlsx"
    wce("predict", tmp_path / "run", frame.parent, "--submission", "--out", out)
    wce("predict", tmp_path / "run", frame, "--out", tmp_path / "p.csv")
    (header, row), expected = openpyxl.load_workbook(out).active.rows, read_csv(tmp_path / "p.csv").iloc[0]
    assert [cell.value for cell in header] == ["image_path", *CLASSES, "predicted_class"]
    assert (row[0].value, row[0].data_type, row[-1].value) == ("=1+1.jpg", "s", expected["predicted"])
    assert [cell.value for cell in row[1:-1]] == pytest.approx([expected[f"p_{name}"] for name in CLASSES])
    assert "exactly the classes" in refused("predict", runs("ce"), frame, "--submission", "--out", out, "--overwrite")
