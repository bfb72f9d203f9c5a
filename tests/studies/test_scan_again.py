"""Scanning into a folder that holds earlier results, or someone's own files."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import wce_lightning
from tests.helpers import FIXTURES, read_csv, read_json, refused, save, wce
from tests.made_studies import planted, use_blue_spot, write_frames
from wce_lightning.data.phantom_study import write_video
from wce_lightning.studies import result, scanning
from wce_lightning.studies.stills import keeping as stills

FORMAT_1 = FIXTURES / "format-1"
SCAN = ["scan", "model", "a", "--out", "out"]


@pytest.fixture(autouse=True)
def here(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(monkeypatch, tmp_path):
    write_frames(tmp_path / "a", planted()[:24], suffix="bmp")
    return use_blue_spot(monkeypatch)


def content(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file() and not file.name.endswith(".lock"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.mark.parametrize("rule", [["--threshold", 0.9], ["--gap", 20, "--overwrite"], ["--normal", "<i>=spot"]])
def test_a_new_rule_gives_what_a_new_scan_would_without_the_model(model, rule):
    wce(*SCAN)
    assert "from the stored scores" in wce(*SCAN, *rule) and model.scored == 24
    wce(*SCAN[:-1], "fresh", *rule)
    again, fresh = content("out"), content("fresh")
    for name in ("a/findings.json", "a/frames.csv", "a/embeddings.npy", "events.json"):
        assert again[name] == fresh[name]


def test_new_findings_get_stills_and_earlier_stills_stay(model, monkeypatch):
    monkeypatch.setattr(stills, "OVERVIEW", 2)
    monkeypatch.setattr(stills, "SUSPICIOUS", 1)
    wce(*SCAN, "--threshold", 0.99)
    for more in (["--threshold", 0.5], ["--threshold", 0.99], ["--threshold", 0.99, "--overwrite"]):
        wce(*SCAN, *more)
        assert {"000007.jpg", "000021.jpg"} <= set(os.listdir("out/a/frames"))


def test_a_study_is_known_by_its_content(model):
    wce(*SCAN)
    before, file = content("out"), Path("a/frame_000012.bmp")
    os.utime(file, (5, 5))
    assert "already scanned" in wce(*SCAN) and content("out") == before
    save(file, planted()[7])
    os.utime(file, (5, 5))
    assert "another source" in refused(*SCAN) and content("out") == before
    assert "3 findings" in wce(*SCAN, "--overwrite")


def test_only_a_better_copy_replaces_the_scan_of_a_damaged_one(model):
    write_video(video := Path("v.avi"), planted())
    whole, args = video.read_bytes(), ["scan", "model", video, "--out", "out"]
    video.write_bytes(whole[: len(whole) * 9 // 10])
    refused(*args)
    before = content("out")
    write_video(video, planted()[::-1])
    assert "another source" in refused(*args)
    video.write_bytes(whole[: len(whole) * 8 // 10])
    assert "holds more of this study" in refused(*args) and content("out") == before


@pytest.mark.parametrize("more", [[], ["--overwrite"]])
@pytest.mark.parametrize("name", ["a/frames.csv", "a/frames/000007.jpg", "a/findings.json", "a/frames", "events.json"])
def test_a_users_file_is_never_replaced(model, name, more):
    (file := Path("out", name)).parent.mkdir(parents=True)
    file.write_text('{"videos": [{"video_id": "a", "events": []}]}')
    before = content("out")
    assert file.name in refused(*SCAN, *more) and content("out") == before


EDITS = {
    "a note": lambda table: table.assign(note="seen").to_csv(index=False),
    "sorted": lambda table: table[::-1].to_csv(index=False),
    "filtered": lambda table: table[1:3].to_csv(index=False),
    "semicolons": lambda table: table.to_csv(index=False, sep=";"),
    "one value": lambda table: table.assign(strangeness=table["strangeness"].shift()).to_csv(index=False),
}


def assert_kept_and_not_used(args, file, edit):
    file.write_text(edited := EDITS[edit](read_csv(file).assign(strangeness=lambda table: table.index)))
    Path("labels.csv").write_text("frame,label\n1,ulcer\n")
    for more in (["--threshold", 0.4], ["--labels", "labels.csv"], ["--overwrite"]):
        assert "edited" in refused(*args, *more) and file.read_text() == edited


@pytest.mark.parametrize("has_lists", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_table_is_neither_lost_nor_trusted(model, edit, has_lists):
    wce(*SCAN[:-1], "first")
    shutil.copytree("first", "out", ignore=None if has_lists else shutil.ignore_patterns(".*"))
    assert_kept_and_not_used(SCAN, Path("out/a/frames.csv"), edit)


@pytest.mark.parametrize("edit", ["a note", "sorted", "filtered", "semicolons"])
def test_an_edited_table_of_an_earlier_format_is_known_without_a_digest(edit):
    stored = FIXTURES / "format-2"
    shutil.copytree(stored / "scans", "out", ignore=shutil.ignore_patterns(".*"))
    shutil.copytree(stored / "frames" / "frames", "p01", ignore=shutil.ignore_patterns("p0[!1]*", "p1*"))
    assert_kept_and_not_used(["scan", stored / "model.onnx", "p01", "--out", "out"], Path("out/p01/frames.csv"), edit)


def test_a_copy_without_its_hidden_files_is_still_decided_again(model):
    wce(*SCAN[:-1], "first")
    shutil.copytree("first", "out", ignore=shutil.ignore_patterns(".*"))
    assert "from the stored scores" in wce(*SCAN, "--threshold", 0.9)


def test_a_users_other_files_stay(model):
    mine = [save(Path("out/a/frames/best.jpg")), save(Path("out/other/findings.json"), format="png")]
    wce(*SCAN)
    wce(*SCAN, "--overwrite")
    assert all(file.exists() for file in mine) and len(read_json(Path("out/events.json"))["videos"]) == 1


@pytest.mark.parametrize(("fault", "code"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left on device"), 1)])
@pytest.mark.parametrize("more", [["--overwrite"], ["--threshold", 0.9]])
def test_a_scan_that_fails_at_its_last_file_leaves_the_earlier_one(model, monkeypatch, fault, code, more):
    Path("labels.csv").write_text("frame,label\n7,ulcer\n")
    wce(*SCAN, "--labels", "labels.csv")
    before = content("out")

    def fail(*_):
        raise fault

    monkeypatch.setattr(result, "write_json", fail)
    wce(*SCAN, *more, code=code)
    assert content("out") == before


def test_what_a_killed_scan_left_is_removed(model):
    left = [
        "b/.wce-scan.partial/files/frames/000001.jpg",
        "c/.embeddings.npy.41.partial",
        "c/frames/.000001.jpg.41.partial",
    ]
    for name in [*left, "c/.notes.partial"]:
        save(Path("out", name), format="png")
    wce(*SCAN)
    assert [file.name for file in Path("out").rglob("*.partial")] == [".notes.partial"]


def test_a_scan_of_the_first_version_is_recognised_searched_and_decided_again():
    shutil.copytree(FORMAT_1 / "scans", "out")
    Path("p01").mkdir()
    frames = [Path(shutil.copy(file, "p01")) for file in sorted((FORMAT_1 / "frames" / "frames").glob("p01_*"))]
    args, before = ["scan", FORMAT_1 / "model.onnx", "p01", "--out", "out"], content("out")
    assert "Studies searched: 1" in wce("query", "out", "--like", frames[3], "--out", "q.csv")
    Path("labels.csv").write_text("frame,label\n1,ulcer\n")
    said = wce(*args, "--labels", "labels.csv")
    assert "already scanned" in said and "Found 1 of 1" in said
    assert {name for name in before if content("out")[name] != before[name]} == {"p01/review.html"}
    assert "from the stored scores" in wce(*args, "--threshold", 0.66)
    record = read_json(Path("out/p01/findings.json"))
    assert [one["best_frame"] for one in record["findings"]] == [1, 0] and record["unreadable_share"] is None
    frames[0].rename(frames[0].with_stem("p01_009"))  # the same files and bytes in another order
    assert "another source" in refused(*args)


@pytest.mark.parametrize("name", ["scans", "multilabel-scans"])
def test_a_scan_of_the_second_version_keeps_its_findings_until_a_flag_asks_for_others(name, monkeypatch):
    shutil.copytree(FIXTURES / "format-2" / name, "out")
    shutil.copytree(FIXTURES / "format-2" / "frames" / "frames", "p01", ignore=shutil.ignore_patterns("p0[!1]*", "p1*"))
    stored, table = read_json(Path("out/p01/findings.json")), read_csv(Path("out/p01/frames.csv"))
    (model,), before = Path("out").glob("model-*"), content("out/p01")
    wce("query", "out", "--like", "p01/p01_003.jpg", "--out", "q.csv")
    assert read_csv(Path("q.csv"))["frame"][0] == 3
    monkeypatch.setattr(scanning, "score_study", None)  # the model must not run
    record = wce_lightning.scan(model, "p01", out="out")["p01"]
    stored["findings"] = [one | {"box": None} for one in stored["findings"]]
    assert record | stored | {"format": 3} == record
    assert {name for name in before if content("out/p01")[name] != before[name]} == {"review.html", ".wce-scan.json"}
    assert content("out")["events.json"] == (FIXTURES / "format-2" / name / "events.json").read_bytes()

    lesions = table[["p_inflammatory", "p_vascular"]]
    scores = lesions.sum(axis=1) if name == "scans" else lesions.max(axis=1)
    threshold = float(scores.median())
    assert "from the stored scores" in wce("scan", model, "p01", "--out", "out", "--threshold", threshold)
    assert read_csv(Path("out/p01/frames.csv"))["flagged"].tolist() == (scores >= threshold).tolist()
    record = read_json(Path("out/p01/findings.json"))
    assert record["format"] == 3 and {one["label"] for one in record["sections"]} == (
        set() if name == "scans" else {"upper"}
    )
    pages = (before["review.html"], content("out/p01")["review.html"])
    assert len({tuple(re.findall(rb"wce-review-\w+", page)) for page in pages}) == 1  # where a browser keeps decisions


def test_an_earlier_default_threshold_is_named_with_the_way_to_the_models_own():
    shutil.copytree(FIXTURES / "format-2" / "scans", "out")
    shutil.copytree(FIXTURES / "format-2" / "frames" / "frames", "p01", ignore=shutil.ignore_patterns("p0[!1]*", "p1*"))
    args = ["scan", FIXTURES / "format-2" / "model.onnx", "p01", "--out"]
    assert "keeps the findings of threshold 0.5" in wce(*args, "out")
    wce(*args, "out", "--sensitivity", 0.95)
    wce(*args, "fresh")
    again, fresh = (read_json(Path(out, "p01/findings.json"))["threshold"] for out in ("out", "fresh"))
    assert again == fresh != 0.5


@pytest.mark.parametrize(("change", "words"), [({"format": 4}, "Upgrade"), ({"findings": [{}]}, "is damaged")])
def test_a_later_or_damaged_scan_is_refused(model, change, words):
    wce(*SCAN)
    file = Path("out/a/findings.json")
    file.write_text(json.dumps(read_json(file) | change))
    assert words in refused(*SCAN)


def test_a_scan_that_the_first_version_left_unfinished_is_done_again():
    shutil.copytree(FORMAT_1 / "scans", "out")
    Path("out/p01/findings.json").rename("findings.json")
    write_frames(Path("p01"), 3)
    assert "3 frames" in wce("scan", FORMAT_1 / "model.onnx", "p01", "--out", "out")


@pytest.mark.slow
def test_several_processes_give_the_same_results_in_the_same_order(tmp_path):
    for name, count in (("a", 60), ("b", 5), ("c", 20)):
        write_video(tmp_path / f"{name}.avi", planted()[:count])
    said, studies = {}, ["a.avi", "gone.avi", "b.avi", "c.avi"]
    for jobs in (1, 2):
        printed = wce("scan", FORMAT_1 / "model.onnx", *studies, "--jobs", jobs, "--out", "out", code=2)
        said[jobs] = [line for line in printed.splitlines() if not line.startswith(("Scanning", "2 processes"))]
        os.rename("out", str(jobs))
    assert said[1] == said[2] and content("1").keys() == content("2").keys()
    assert content("1")["events.json"] == content("2")["events.json"]
