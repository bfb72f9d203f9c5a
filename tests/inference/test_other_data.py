import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import wce_lightning
from tests.helpers import fit, picture, read_csv, read_json, refused, save, wce
from tests.untrained import cross_validation, untrained
from wce_lightning.data.sources.public.capsule_vision import CLASSES
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.operating_point import OperatingCurve


def hospital(folder, **classes):
    """Eight frames in each folder, which shows the given kind."""
    for number, (name, kind) in enumerate(classes.items()):
        for seed in range(8 * number, 8 * number + 8):
            save(folder / "other" / name / f"{seed}.png", picture(seed, kind))
    return "--data.root", folder / "other", "--out", folder / "out"


def test_classes_are_matched_by_name_and_unknown_lesions_count_at_the_stored_threshold(runs, tmp_path):
    other = hospital(tmp_path, VASCULAR="vascular", Normal="normal", bleeding="vascular", pylorus="normal")
    printed = wce("test", runs("ce"), *other, "--data.roles", '{"Pylorus": "landmark"}', "--sensitivity", 0.5)
    metrics = read_json(tmp_path / "out" / "metrics.json")
    assert "as lesion: bleeding (8 frames)" in printed and "no frames of the model's inflammatory" in printed
    assert "Saved predictions.csv, unmatched.csv and metrics.json." in printed
    assert metrics["frames"] == 16 and metrics["accuracy"] > 0.7 and metrics["recall"]["inflammatory"] is None
    rows = pd.concat([read_csv(tmp_path / "out" / name) for name in ("predictions.csv", "unmatched.csv")])
    lesion, scores = rows["label"].isin(["vascular", "bleeding"]), rows["p_vascular"] + rows["p_inflammatory"]
    point = metrics["operating_point"]
    assert point["threshold"] == load_model(runs("ce")).calibration.curve.threshold_for(0.5) and lesion.sum() == 16
    assert point["sensitivity"] == pytest.approx((scores >= point["threshold"])[lesion].mean())
    assert metrics["lesion_auroc"] == pytest.approx(roc_auc_score(lesion, scores))


def test_data_that_shares_no_class_is_scored_as_lesion_or_normal(runs, tmp_path):
    wce("test", runs("ce"), *hospital(tmp_path, healthy="normal", bleeding="vascular"))
    metrics = read_json(tmp_path / "out" / "metrics.json")
    assert metrics["accuracy"] is None and metrics["counts"]["roles"]["lesion"]["frames"] == 8
    wce("report", tmp_path / "out")
    assert f"{metrics['lesion_auroc']:.3f}" in (tmp_path / "out" / "report.html").read_text()


def test_classes_whose_meaning_nobody_knows_are_refused(runs, tmp_path):
    other = hospital(tmp_path, a="normal", b="vascular")
    assert "--data.roles" in refused("test", runs("ce"), *other)
    assert "data.roles names c" in refused("test", runs("ce"), *other, "--data.roles", '{"c": "normal"}')


def test_a_threshold_is_flattered_by_its_own_frames_and_not_used_for_other_roles(runs, tmp_path):
    assert "chosen on these frames" in wce("validate", runs("ce"))
    assert "other roles" in wce("test", runs("ce"), "--data.roles", '{"vascular": "landmark"}', "--out", tmp_path)
    point = read_json(tmp_path / "metrics.json")["operating_point"]
    assert (point["threshold"], point["target"]) == (0.5, None)


def test_an_ensemble_is_scored_on_other_data_and_only_there(tmp_path):
    operating = OperatingCurve.fit(np.linspace(0.3, 1, 50), np.ones(50), np.arange(50), "out-of-fold predictions")
    folder = cross_validation(tmp_path / "cv", [untrained(seed=seed) for seed in (0, 1)], curve=operating)
    assert "no test frames of its own" in refused("test", folder)
    wce("test", folder, *hospital(tmp_path, normal="normal", vascular="vascular")[:2])
    metrics = read_json(folder / "on-other" / "metrics.json")
    assert metrics["model"]["members"] == 2 and metrics["operating_point"]["threshold"] == operating.threshold_for(0.95)


def test_a_users_predictions_are_never_replaced(runs, tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    assert "did not write it" in refused("test", runs("ce"), "--out", tmp_path, "--overwrite")
    assert (tmp_path / "predictions.csv").read_text() == "mine"


def test_results_are_replaced_only_when_asked(own_run):
    run = own_run("ce")
    before = read_csv(run / "predictions.csv")
    assert "--overwrite" in refused("test", run)
    wce("test", run, "--overwrite")
    assert read_csv(run / "predictions.csv").equals(before)


@pytest.mark.slow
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


def test_new_frames_of_a_patient_that_the_model_knows_are_left_out_and_counted(runs, frames, tmp_path):
    split = read_csv(runs("ce") / "split.csv")
    trained, validated, tested = (split[split["role"] == role].iloc[0] for role in ("train", "val", "test"))
    patients = [trained["group"].replace("p0", "P-"), validated["group"], tested["group"], "new", "renamed"]
    rows = [(save(tmp_path / f"{n}.png", picture(500 + n)), "normal", name) for n, name in enumerate(patients)]
    rows.append((frames / trained["path"], "normal", "renamed"))
    pd.DataFrame(rows, columns=["path", "label", "patient"]).to_csv(tmp_path / "m.csv", index=False)
    for new_patients, kept in ((False, patients[2:4]), (True, patients[:4])):
        out = tmp_path / str(new_patients)
        metrics = wce_lightning.test(
            runs("ce"), "--data.root", tmp_path / "m.csv", data_new_patients=new_patients, out=out
        )
        assert read_csv(out / "predictions.csv")["group"].tolist() == kept
        assert metrics["left_out"] == 6 - len(kept)
