"""The commands that use a model or its results, with one class a frame and with several labels."""

import shutil

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import wce_lightning
from tests.helpers import FIXTURES, read_csv, read_json, wce

STORED = FIXTURES / "format-2"


@pytest.fixture(params=[("cv", "frames"), ("multilabel-cv", "several-labels.csv")], ids=["one class", "several labels"])
def kind(request):
    """A cross-validation, and its data."""
    return tuple(STORED / name for name in request.param)


def is_lesion(table):
    return table["label"].str.contains("inflammatory|vascular")


def test_a_test_gives_the_lesion_scores_of_scikit_learn(kind, tmp_path):
    folds, data = kind
    wce("test", folds / "fold-1", "--data.root", data, "--sensitivity", 0.5, "--out", tmp_path)
    table, metrics = read_csv(tmp_path / "predictions.csv"), read_json(tmp_path / "metrics.json")
    point, lesion = metrics["operating_point"], is_lesion(table)
    assert table["flagged"].equals(table["lesion_score"] >= point["threshold"]) and point["target"] == 0.5
    assert metrics["lesion_auroc"] == pytest.approx(roc_auc_score(lesion, table["lesion_score"]))
    assert point["specificity"] == pytest.approx(recall_score(lesion, table["flagged"], pos_label=False))


@pytest.mark.parametrize(
    ("model", "flags"),
    [("run", []), ("run", ["--sensitivity", 0.5]), pytest.param("export", [], marks=pytest.mark.slow)],
)
def test_test_predict_notebook_export_and_scan_flag_the_same_frames(kind, model, flags, tmp_path):
    folds, data = kind
    run = folds / "fold-2"
    wce("test", run, "--data.root", data, *flags, "--out", tmp_path / "tested")
    tested = read_csv(tmp_path / "tested" / "predictions.csv")
    (study := tmp_path / "study").mkdir()
    for number, path in enumerate(tested["path"]):
        shutil.copy((data if data.is_dir() else data.parent) / path, study / f"{number:02}.jpg")
    if model == "export":
        wce("export", run, "--out", run := tmp_path / "model.onnx")

    wce("predict", run, study, *flags, "--out", tmp_path / "p.csv")
    wce("scan", run, study, *flags, "--out", tmp_path / "scans")
    loaded = wce_lightning.load(run, sensitivity=flags[1] if flags else None)
    assert loaded.threshold == read_json(tmp_path / "tested" / "metrics.json")["operating_point"]["threshold"] != 0.5
    assert 0 < tested["flagged"].sum() < len(tested)
    for table in (read_csv(tmp_path / "p.csv"), loaded.predict(study), read_csv(tmp_path / "scans/study/frames.csv")):
        assert table["flagged"].tolist() == tested["flagged"].tolist()
        np.testing.assert_allclose(table["lesion_score"], tested["lesion_score"], atol=1e-4)


def test_validation_scores_the_validation_frames(kind):
    folds, data = kind
    split = read_csv(folds / "fold-1" / "split.csv").query("role == 'val'")
    metrics = wce_lightning.validate(folds / "fold-1", data_root=str(data))
    assert metrics["counts"]["roles"]["lesion"]["frames"] == is_lesion(split).sum() and metrics["frames"] == len(split)


def test_a_run_compares_as_equal_with_its_copy_and_joins_it_unchanged(kind, tmp_path):
    first, second = (shutil.copytree(kind[0], tmp_path / name) for name in "ab")
    wce("compare", first, second, "--out", tmp_path / "compared")
    row = read_csv(tmp_path / "compared" / "compare.csv").iloc[1]
    assert (row["lesion_auroc_difference"], row["lesion_auroc_p"]) == (0, 1)
    assert row["macro_f1"] == pytest.approx(read_json(first / "metrics.json")["macro_f1"], abs=1e-6)
    wce("ensemble", first, second, "--out", tmp_path / "both")
    alone, both = (wce_lightning.load(folder) for folder in (first, tmp_path / "both"))
    assert both.predictor.calibration == alone.predictor.calibration


def test_suggestions_are_frames_of_the_folder(kind, tmp_path):
    wce("suggest", kind[0], STORED / "frames", "--count", 3, "--out", tmp_path / "list.csv")
    paths = read_csv(tmp_path / "list.csv")["path"]
    assert paths.nunique() == 3 and all((tmp_path / path).exists() for path in paths)
