"""Cross-validations whose predictions are made up, so that nothing is trained."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from tests.helpers import read_csv, read_json, refused, relabelled, wce
from tests.made_predictions import pooled, predictions
from wce_lightning.evaluation.frames.results import pool_seeds

CLASSES = ["inflammatory", "normal", "vascular"]


def cross_validation(out, rows, truth, skill, seed=0):
    logits = skill * (truth.to_numpy()[:, None] == np.array(CLASSES)) + np.random.default_rng(seed).normal(
        size=(150, 3)
    )
    about = {"path": rows["path"], "group": rows["patient"], "fold": np.where(rows["patient"] < "p06", "1", "2")}
    return pooled(out, predictions(CLASSES, softmax(logits, 1), rows["label"], unit="patient", **about)).metrics


def test_seeds_give_a_spread_that_a_comparison_uses(frames, tmp_path):
    rows, means = read_csv(frames / "manifest.csv"), []
    for name, skills in (("a", (0.5, 1.5)), ("b", (1, 3))):
        each = [
            cross_validation(tmp_path / name / f"seed-{seed}", rows, rows["label"], skills[seed], seed)
            for seed in (0, 1)
        ]
        pool_seeds(tmp_path / name, [0, 1], [2])
        spread = read_json(tmp_path / name / "metrics.json")["over_seeds"]["lesion_auroc"]
        assert spread["deviation"] == pytest.approx(np.std([one["lesion_auroc"] for one in each], ddof=1))
        means.append(np.mean([one["accuracy"] for one in each]))
    assert "a lacks seed 2" in wce("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "out")
    row = read_csv(tmp_path / "out" / "compare.csv").iloc[1]
    assert row["accuracy_difference"] == pytest.approx(means[1] - means[0]) and row["accuracy_p"] > 0.1
    (tmp_path / "out" / "compare.tex").write_text("mine now")
    assert "edited" in refused("compare", tmp_path / "a", "--out", tmp_path / "out", "--overwrite")


@pytest.mark.parametrize("column", ["label", "p_normal", "notes"])
def test_edited_predictions_are_not_scored(frames, tmp_path, column):
    rows = read_csv(frames / "manifest.csv")
    cross_validation(tmp_path / "cv", rows, rows["label"], 1, 0)
    table = read_csv(file := tmp_path / "cv" / "predictions.csv")
    table[column] = table.get(column, table["label"]).iloc[::-1].to_numpy()
    table.to_csv(file, index=False)
    assert "predictions.csv was edited" in refused("compare", tmp_path / "cv", "--out", tmp_path / "out")


def test_flipped_labels_come_first_in_a_manifest_that_reads_back(frames, tmp_path):
    from wce_lightning.data.sources import read_frames

    rows = read_csv(relabelled(frames, manifest := tmp_path / "m.csv", {}))
    truth, flipped = rows["label"].copy(), [3, 50, 149]
    rows.loc[flipped, "label"] = [CLASSES[CLASSES.index(name) - 1] for name in truth[flipped]]
    rows.loc[0, "path"] = str(tmp_path / "copy.jpg")
    twin = rows[rows["label"] != rows["label"][0]].index[-2]
    (tmp_path / "copy.jpg").write_bytes((frames / rows["path"][twin]).read_bytes())
    rows.to_csv(manifest, index=False)
    data = read_frames(manifest).frames
    cross_validation(tmp_path / "cv", data, truth, 8)
    wce("doubts", tmp_path / "cv", "--data.root", manifest)
    listed = read_csv(out := tmp_path / "cv" / "doubts" / "labels.csv")
    names = listed["path"].str.rpartition("/")[2]
    assert dict(zip(names[:3], listed["suggested"], strict=False)) == {
        rows["path"][row].rpartition("/")[2]: truth[row] for row in flipped
    }
    assert {"copy.jpg", rows["path"][twin].rpartition("/")[2]} <= set(names[listed["looks_like"].notna()])
    again = read_frames(out).frames
    assert sorted(zip(again["patient"], again["label"], strict=True)) == sorted(
        zip(rows["patient"], rows["label"], strict=True)
    )
    assert all((out.parent / path).exists() for path in listed["path"])
    assert str(frames) not in out.with_name("doubts.html").read_text()
    listed.assign(label=listed["suggested"]).to_csv(out, index=False)
    assert "edited" in refused("doubts", tmp_path / "cv", "--data.root", manifest, "--overwrite")
    assert "no longer in the data" in refused("doubts", tmp_path / "cv", "--data.root", frames, "--out", tmp_path / "x")


def test_runs_are_matched_by_their_frames_content_whatever_the_paths(tmp_path):
    rng, labels = np.random.default_rng(0), np.tile(CLASSES, 10)
    for name in "ab":
        made = predictions(CLASSES, softmax(rng.normal(size=(30, 3)), 1), labels, fold=np.repeat(["1", "2"], 15))
        frames = made.frames.assign(path=f"{name}/" + made.frames["path"], digest="f" + made.frames["path"])
        pooled(tmp_path / name, replace(made, frames=frames)[rng.permutation(30)])
    assert "different splits" not in wce("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "compared")
    wce("ensemble", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "both")
    a, b, both = (read_csv(tmp_path / name / "predictions.csv").set_index("digest") for name in ("a", "b", "both"))
    assert both["p_normal"].to_dict() == pytest.approx(((a["p_normal"] + b["p_normal"]) / 2).to_dict())


def test_a_fold_that_never_learnt_a_class_does_not_doubt_it_and_second_labels_stay(frames, tmp_path):
    rows = read_csv(relabelled(frames, manifest := tmp_path / "m.csv", {}))
    truth = rows["label"].copy()
    rows.assign(label=truth.mask(rows.index == 0, truth + ";bubbles")).to_csv(manifest, index=False)
    cross_validation(tmp_path / "cv", rows, truth.replace({"vascular": "normal"}), 8)
    for fold in (1, 2):
        split = rows.assign(group=rows["patient"], role=np.where(truth == "vascular", "test", "train"))
        split.to_csv(tmp_path / "cv" / f"fold-{fold}" / "split.csv", index=False)
    assert "would relabel 0 of 100" in wce("doubts", tmp_path / "cv", "--data.root", manifest)
    listed = read_csv(tmp_path / "cv" / "doubts" / "labels.csv").set_index("path")
    assert listed["label"][rows["path"][0]] == f"{truth[0]};bubbles"
    assert listed["doubt"].isna().tolist() == [False] * 100 + [True] * 50
