"""`wce adapt` on generated studies from a bluer camera, with models that earlier releases stored."""

import shutil

import numpy as np
import pandas as pd
import pytest

import wce_lightning
from tests.helpers import FIXTURES, picture, read_csv, read_json, refused, wce
from tests.made_studies import write_frames
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.storage.scan_folder import still_name

STORED = FIXTURES / "format-2"
LESION = 3  # the frame of each study that shows one


@pytest.fixture(scope="module")
def studies(shared):
    def make(folder):
        for study in range(5):
            made = [picture(20 * study + n, "vascular" if n == LESION else "normal", 32) for n in range(12)]
            write_frames(folder / f"exam{study}", [(frame * [0.6, 0.9, 1]).astype(np.uint8) for frame in made])

    return sorted(shared("bluer", make).iterdir())


def test_a_scan_is_decided_again_from_its_features_as_a_new_one_would_be(studies, tmp_path, monkeypatch):
    scans, adapted = tmp_path / "scans", tmp_path / "adapted.ckpt"
    assert "wce adapt" in wce("scan", STORED / "run", *studies, "--out", scans)
    labels = tmp_path / "labels.csv"
    pd.DataFrame({"video": [one.name for one in studies], "frame": LESION, "label": "Vascular"}).to_csv(labels, sep=";")
    with monkeypatch.context() as patch:
        patch.setattr(TorchPredictor, "run", lambda *_: pytest.fail("The network ran."))
        assert "ranked anew" in wce("adapt", STORED / "run", scans, "--out", tmp_path / "first.ckpt")
        assert "decided again" in wce("scan", tmp_path / "first.ckpt", studies[0], "--out", scans)
        assert "labelled lesions" in wce("adapt", tmp_path / "first.ckpt", scans, "--labels", labels, "--out", adapted)
        printed = wce("scan", adapted, studies[0], "--out", scans)
    assert "decided again" in printed and "specificity of 0.9 on 5 studies" in printed and "unlike" not in printed
    wce("scan", adapted, studies[0], "--out", tmp_path / "fresh")
    again, fresh = (read_csv(out / "exam0" / "frames.csv") for out in (scans, tmp_path / "fresh"))
    for column in ("lesion_score", "strangeness"):
        assert again[column].to_numpy() == pytest.approx(fresh[column].to_numpy(), abs=0.03)

    wce("scan", STORED / "run", studies[0], "--out", tmp_path / "fresh")
    back = read_csv(tmp_path / "fresh" / "exam0" / "frames.csv")["lesion_score"].to_numpy()
    assert back == pytest.approx(wce_lightning.load(STORED / "run").predict(studies[0])["lesion_score"], abs=1e-5)
    wce("query", scans, "--like", studies[1] / "frame_000003.png", "--out", tmp_path / "hits.csv")

    met = pd.DataFrame({"path": sorted(studies[0].iterdir()), "label": "normal", "video": "exam0"})
    met.to_csv(tmp_path / "met.csv", index=False)
    assert "trained or validated on" in refused("test", adapted, "--data.root", tmp_path / "met.csv")


@pytest.mark.parametrize("model", ["cv", "multilabel", "enrolled.ckpt", "../format-1/run"])
def test_any_stored_model_adapts_as_far_as_it_can(studies, tmp_path, model):
    wce("adapt", STORED / model, *studies, "--specificity", 0.75, "--out", tmp_path / "adapted.ckpt")
    adapted = wce_lightning.load(tmp_path / "adapted.ckpt")
    assert adapted.classes == wce_lightning.load(STORED / model).classes
    assert adapted.predict(studies)["flagged"].mean() < 0.4


def test_rejections_alone_are_labels_and_a_copy_of_a_study_counts_once(studies, tmp_path):
    download = pd.DataFrame(
        {"path": sorted(studies[0].iterdir())[:2], "label": "Normal", "video": "exam0", "frame": [0, 1]}
    )
    download.to_csv(tmp_path / "review.csv", index=False)
    args = ["adapt", STORED / "run", *studies[:4], "--labels", tmp_path / "review.csv", "--out", tmp_path / "a.ckpt"]
    printed = wce(*args[:2], shutil.copytree(studies[0], tmp_path / "copy"), *args[2:])
    assert "counts once" in printed and "Nothing is changed: 4 studies" in printed
    assert "--overwrite" in refused(*args)
    assert "2 that are labelled as no lesion" in wce(*args[:2], studies[4], *args[2:], "--overwrite")
    assert "between 0 and 1" in refused(*args, "--overwrite", "--specificity", 90)


def test_a_study_that_the_model_was_adapted_to_is_scanned_but_not_scored(studies, tmp_path):
    wce("adapt", STORED / "run", *studies, "--out", tmp_path / "adapted.ckpt")
    other = shutil.copytree(studies[1], tmp_path / "other")
    pd.DataFrame({"video": ["exam0", "other"], "frame": LESION, "label": "vascular"}).to_csv(tmp_path / "labels.csv")
    scan = ["scan", tmp_path / "adapted.ckpt", studies[0], other, "--labels", tmp_path / "labels.csv"]
    assert "exam0 is not scored" in wce(*scan, "--out", tmp_path / "scans")
    assert [file.parent.name for file in tmp_path.glob("scans/*/scores.json")] == ["other"]
    assert (tmp_path / "scans" / "exam0" / "review.html").exists()
    wce(*scan, "--out", tmp_path / "scans", "--new_patients")
    assert len(list(tmp_path.glob("scans/*/scores.json"))) == 2


def test_a_review_s_lesions_give_no_sensitivity_and_those_of_a_full_reading_do(studies, tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "adapted.ckpt"
    wce("scan", STORED / "run", *studies, "--out", scans)
    stills = [scans / study.name / still_name(LESION) for study in studies]
    for paths, is_known in ((stills, False), ([study / "frame_000003.png" for study in studies], True)):
        rows = {"path": paths, "label": "vascular", "video": [study.name for study in studies], "frame": LESION}
        pd.DataFrame(rows).to_csv(tmp_path / "labels.csv", index=False)
        printed = wce("adapt", STORED / "run", scans, "--labels", tmp_path / "labels.csv", "--out", out, "--overwrite")
        assert ("It finds" in printed) == is_known != ("A review cannot show it" in printed)
        assert ("had a lesion sensitivity" in wce("scan", out, studies[0], "--out", scans)) == is_known


def test_examples_from_another_camera_need_that_camera_s_studies(studies, tmp_path):
    (tmp_path / "polyp").mkdir()
    for study in studies:
        shutil.copy(study / "frame_000003.png", tmp_path / "polyp" / f"{study.name}.png")
    args = ["enroll", STORED / "run", tmp_path / "polyp", "--out", tmp_path / "new.ckpt"]
    assert "Add --studies" in refused(*args)
    assert "10% of the frames of your 5 studies" in wce(*args, "--false_alarms", 0.1, "--studies", *studies)
    enrolled = wce_lightning.load(tmp_path / "new.ckpt")
    assert enrolled.threshold == wce_lightning.load(STORED / "run").threshold
    assert (enrolled.predict(studies)["predicted"] == "polyp").mean() < 0.2


@pytest.mark.slow
def test_an_export_of_an_adapted_model_decides_as_it_does(studies, tmp_path):
    wce("adapt", STORED / "run", *studies, "--out", tmp_path / "adapted.ckpt")
    wce("export", tmp_path / "adapted.ckpt", "--out", tmp_path / "adapted.onnx")
    native, exported = (wce_lightning.load(tmp_path / f"adapted.{kind}") for kind in ("ckpt", "onnx"))
    assert exported.predictor.calibration == native.predictor.calibration
    assert exported.predict(studies)["lesion_score"].to_numpy() == pytest.approx(
        native.predict(studies)["lesion_score"], abs=1e-3
    )
    wce("scan", tmp_path / "adapted.onnx", *studies, "--out", tmp_path / "scans")
    assert read_json(tmp_path / "scans" / "exam0" / "findings.json")["threshold"] == native.threshold
    assert "ranked anew" in wce("adapt", STORED / "run", tmp_path / "scans", "--out", tmp_path / "again.ckpt")
