import shutil

import numpy as np
import pytest

from tests.helpers import FIXTURES, picture, read_csv, refused, save, wce
from tests.made_studies import write_frames
from wce_lightning.studies.search import moments


def test_a_long_stretch_is_one_moment():
    similarity = np.random.default_rng(0).normal(0.2, 0.01, 3000)
    similarity += 0.7 * np.exp(-(((np.arange(3000) - 1000) / 150) ** 2))
    similarity[[2000, 2004, 2500]] = 0.6, 0.58, 0.5
    first, *others = moments(similarity, 3)
    assert abs(first - 1000) < 40 and others == [2000, 2500]


def test_a_query_finds_its_frames_across_studies_of_one_model(runs, tmp_path):
    for seed in range(80):
        label = "vascular" if seed in (12, 13, 70) else "normal"
        save(tmp_path / "=ab"[seed // 40] / f"{seed}.png", picture(seed, label))
    wce("scan", runs("ce"), tmp_path / "=", tmp_path / "a", "--out", tmp_path / "scans")
    scans, like = shutil.move(tmp_path / "scans", tmp_path / "moved"), ["--like", tmp_path / "=" / "13.png"]
    wce("query", scans, *like, "--count", 3, "--out", tmp_path / "q.csv")
    rows = read_csv(tmp_path / "q.csv")
    assert rows[["study", "frame"]].to_numpy().tolist()[:2] == [["'=", 13], ["a", 30]] and rows["similarity"][0] > 0.999
    wce("scan", runs("lesion2vec"), tmp_path / "a", "--out", scans, "--overwrite")
    assert "different models" in refused("query", scans, *like, "--out", tmp_path / "again.csv")
    assert "no scanned study" in refused("query", tmp_path / "a", *like, "--out", tmp_path / "again.csv")


@pytest.mark.parametrize("model", ["run", "multilabel"])
def test_a_query_finds_a_frame_with_either_kind_of_label(model, tmp_path):
    study = write_frames(tmp_path / "s", [picture(seed, "vascular" if seed == 4 else "normal") for seed in range(9)])
    wce("scan", FIXTURES / "format-2" / model, study, "--out", tmp_path / "scans")
    wce("query", tmp_path / "scans", "--like", study / "frame_000004.png", "--out", tmp_path / "q.csv")
    assert read_csv(tmp_path / "q.csv").loc[0, ["frame", "similarity"]].tolist() == [4, pytest.approx(1, abs=1e-3)]


def test_a_query_names_what_it_leaves_out_and_replaces_only_its_own_file(tmp_path):
    fixtures = FIXTURES / "format-1"
    scans = shutil.copytree(fixtures / "scans", tmp_path / "scans")
    (shutil.copytree(scans / "p01", scans / "stopped") / "findings.json").unlink()
    args = ["query", scans, "--like", fixtures / "frames" / "frames" / "p01_002.jpg", "--out"]
    assert f"Not searched, for lack of a finished scan in {scans}: stopped" in wce(*args, tmp_path / "q.csv")
    assert "--overwrite" in refused(*args, tmp_path / "q.csv")
    wce(*args, tmp_path / "q.csv", "--overwrite")
    assert read_csv(tmp_path / "q.csv")["frame"][0] == 2
    assert "did not write it" in refused(*args, scans / "p01" / "frames.csv", "--overwrite")


def test_a_counter_example_drops_its_like_and_each_moment_opens_in_the_review_page(tmp_path, page, monkeypatch):
    monkeypatch.setattr("wce_lightning.studies.stills.keeping.StillKeeper.add", lambda *_: None)
    monkeypatch.setattr("wce_lightning.studies.stills.finding_stills.OVERVIEW", 4)
    labels = {5: "vascular", 25: "inflammatory"}
    study = write_frames(tmp_path / "a #1 <b>", [picture(seed, labels.get(seed, "normal")) for seed in range(40)])
    wce("scan", FIXTURES / "format-2" / "run", study, "--threshold", 0.9999, "--out", tmp_path / "scans")
    both = ["query", tmp_path / "scans", "--like", study / "frame_000005.png", study / "frame_000025.png"]
    wce(*both, "--count", 2, "--out", tmp_path / "both.csv")
    wce(*both, "--unlike", study / "frame_000025.png", "--count", 2, "--out", tmp_path / "out" / "one.csv")
    before, after = (read_csv(tmp_path / name).set_index("frame")["score"] for name in ("both.csv", "out/one.csv"))
    assert set(before.index) == {5, 25} and after.index[0] == 5 and after.get(25, 0) < before[25] / 2

    page.goto((tmp_path / "out" / "one.html").as_uri())
    assert "a #1 <b>, frame 5" in page.inner_text(".moments")
    page.click(".moments a")
    page.wait_for_selector("img[src$='frames/000005.jpg']")
    assert "already scanned" in wce(
        "scan", FIXTURES / "format-2" / "run", study, "--threshold", 0.9999, "--out", tmp_path / "scans"
    )
