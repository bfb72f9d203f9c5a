import numpy as np
import pytest

from tests.helpers import picture, read_csv, read_json, refused, save, wce
from tests.untrained import STORED
from wce_lightning.evaluation.few_shot import PROTOCOLS
from wce_lightning.inference.adaptation.suggestion import unsure_and_varied
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.episode_frames import EpisodeFrames
from wce_lightning.reporting.run.score_tables import shot_table


def polyps(folder, seeds):
    for seed in seeds:
        save(folder / f"{seed}.png", picture(seed, "polyp"))
    return folder


@pytest.mark.parametrize("name", ["ce", pytest.param("dscl", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_fewshot_works_on_any_encoder(runs, frames, tmp_path, name):
    printed = wce("fewshot", runs(name), "--shots", 1, 5, "--episodes", 50, "--out", tmp_path)
    shots = read_json(tmp_path / "fewshot.json")["shots"]
    assert list(shots) == ["1", "5"] and f"{shots['5']['f1']:.3f}" in printed and (tmp_path / "fewshot.pdf").exists()
    assert shots["5"]["interval"][0] <= shots["5"]["accuracy"] <= shots["5"]["interval"][1]


def test_too_many_shots_are_refused_with_the_counts(runs, tmp_path):
    said = refused("fewshot", runs("ce"), "--out", tmp_path)
    assert "normal has 10 frames in 2 groups" in said and "--protocol other-groups" in said


@pytest.mark.parametrize(("protocol", "leaks"), [("other-groups", False), ("random", True)])
def test_the_other_protocols_allow_more_shots_and_are_named_with_the_scores(runs, tmp_path, protocol, leaks):
    printed = wce("fewshot", runs("ce"), "--protocol", protocol, "--shots", 9, "--episodes", 20, "--out", tmp_path)
    result = read_json(tmp_path / "fewshot.json")
    assert (result["protocol"], result["leaks"], result["frames"]) == (protocol, leaks, 30)
    assert ("This leaks." in printed) == leaks
    earlier = {name: value for name, value in result.items() if name != "protocol"}
    caption = shot_table({"new": result, "old": earlier}).caption
    assert f"new: {PROTOCOLS[protocol]}" in caption and f"old: {PROTOCOLS['test-groups']}" in caption


def test_other_groups_adds_the_training_patients_and_asks_only_about_test_frames(runs):
    frames = EpisodeFrames.of(load_model(runs("ce")), "other-groups").frames
    split = read_csv(runs("ce") / "split.csv").set_index("path").loc[frames["path"]]
    assert len(frames) == 150 and frames["is_test"].tolist() == (split["role"] == "test").tolist()
    assert frames["group"].tolist() == split["group"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ce", "fast", "lesion2vec"])
def test_five_examples_teach_a_class_and_leave_the_model_alone(runs, frames, tmp_path, name):
    before = (runs(name) / "last.ckpt").read_bytes()
    for seed in range(100, 160):
        save(tmp_path / "new" / "normal" / f"{seed}.png", picture(seed))
    wce("enroll", runs(name), polyps(tmp_path / "new" / "=polyp", range(5)).parent, "--out", tmp_path / "new.ckpt")
    wce("predict", tmp_path / "new.ckpt", polyps(tmp_path / "more", range(5, 25)), "--out", tmp_path / "p.csv")
    rows = read_csv(tmp_path / "p.csv")
    assert (rows["predicted"] == "'=polyp").mean() >= 0.6 and rows["nearest"].str.startswith("'=polyp/").any()
    wce("test", tmp_path / "new.ckpt")
    tested = read_csv(tmp_path / "new-test" / "predictions.csv")
    recall = (tested["predicted"] == tested["label"]).groupby(tested["label"]).mean()
    assert recall.min() >= 0.7  # on other patients than the one whose frames were enrolled
    assert "other than the model" in refused("enroll", runs(name), tmp_path / "new", "--out", runs(name) / "last.ckpt")
    assert (runs(name) / "last.ckpt").read_bytes() == before


def test_an_empty_examples_folder_is_refused(tmp_path):
    (tmp_path / "new" / "polyp").mkdir(parents=True)
    assert "0 examples in polyp" in refused("enroll", STORED / "run", tmp_path / "new", "--out", tmp_path / "new.ckpt")


def test_none_of_these_is_set_on_validation_frames(runs, frames, tmp_path):
    wce("predict", runs("ce"), frames, "--reject", "--out", tmp_path / "p.csv")
    rows = read_csv(tmp_path / "p.csv").merge(read_csv(runs("ce") / "split.csv"), on="path")
    rejected = (rows["predicted"] == "none of these").groupby(rows["role"]).sum()
    assert (rejected["train"], rejected["val"]) == (0, 1)
    farthest = rows.query("role == 'val'").nlargest(1, "distance")
    assert farthest["predicted"].item() == "none of these"


def test_suggestions_are_unsure_and_varied():
    probabilities = np.array([[0.5, 0.5], [0.5, 0.5], [0.6, 0.4], [0.99, 0.01]])
    assert unsure_and_varied(probabilities, np.array([[1, 0], [1, 0.01], [0, 1], [-1, 0]]), 2) == [0, 2]


def test_a_filled_in_suggestion_can_be_enrolled(runs, tmp_path):
    wce("suggest", runs("ce"), polyps(tmp_path / "pool", range(12)), "--count", 4, "--out", tmp_path / "ask" / "s.csv")
    rows = read_csv(tmp_path / "ask" / "s.csv")
    assert rows["label"].isna().all() and rows["path"].is_unique
    rows.assign(label="polyp").to_csv(tmp_path / "ask" / "s.csv", index=False)
    assert "Enrolled 4 of polyp" in wce(
        "enroll", runs("ce"), tmp_path / "ask" / "s.csv", "--out", tmp_path / "new.ckpt"
    )
