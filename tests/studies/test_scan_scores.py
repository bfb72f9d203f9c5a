"""Scoring a scan against labels."""

import shutil
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import read_json, refused, wce
from tests.made_studies import Scripted, planted, use, use_blue_spot, write_frames
from wce_lightning.data.phantom_galar import write_galar
from wce_lightning.data.phantom_study import write_video
from wce_lightning.evaluation.studies.lesions import lesion_scores
from wce_lightning.evaluation.studies.rare_vision import LABELS, Event, cut_where_labels_change, mean_average_precision

SCAN = ["scan", "model", "study", "--labels", "l.csv", "--out", "out"]


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return use_blue_spot(monkeypatch)


def label(*frames):
    Path("l.csv").write_text("frame,label\n" + "".join(f"{frame},ulcer\n" for frame in frames))


def scores():
    return read_json(Path("out/study/scores.json"))


def test_labels_score_a_scan():
    write_video(Path("study.avi"), planted())
    rows = [(7, "ulcer"), (8, "ulcer"), (30, "ulcer"), (41, "polyp"), (49, "polyp"), (20, "Normal"), (3, "Pylorus")]
    text = "".join(f"study.avi;{n};{name};x\n" for n, name in rows)
    Path("l.csv").write_text(f"Video ID;Frame number;Finding;Reader\n{text}other;1;ulcer;x\n")
    args = [word.replace("study", "study.avi") for word in SCAN]
    said = wce(*args)
    assert "Found 2 of 4 lesions" in said and "l.csv: Reader" in said and "rows of other" in said
    assert scores()["false_findings_per_1000_frames"] == 1000 / 60
    assert (scores()["flagged_share"], scores()["frame_precision"]) == (13 / 60, 3 / 13)
    label(60)
    assert "Count from 0" in refused(*args)


def test_labels_take_their_roles_and_spellings_from_the_one_vocabulary(monkeypatch):
    ulcer = np.where(np.arange(8) == 2, 0.9, 0.1)
    use(monkeypatch, Scripted({"ulcer": ulcer, "colon": np.ones(8)}, independent=1))
    write_frames(Path("study"), 8)
    names = ["healthy", "No Finding", "ULCER", "Negative", "control", "Pylorus", "Bubbles", "N"]
    Path("l.csv").write_text("frame,label\n" + "".join(f"{n},{name};Colon\n" for n, name in enumerate(names) if n != 5))
    Path("l.csv").write_text(Path("l.csv").read_text() + "5,colon\n")
    assert "Found 1 of 1 lesion" in wce(*SCAN) and scores()["map_95"] == 1
    Path("l.csv").write_text("frame,label\n2,non-bleeding ulcer\n5,Big_polyp\n6,big polyp\n")
    assert "Found 1 of 2 lesions" in wce(*SCAN)
    Path("l.csv").write_text("frame,label\n0,no_label\n2,other\n4,normal\n")
    assert "Found 1 of 1 lesion" in wce(*SCAN)
    Path("l.csv").write_text("frame,label\n1,0\n2,1\n")
    assert "could mean normal frames or a lesion" in refused(*SCAN)


def test_flagging_everything_improves_no_score(monkeypatch):
    honest = np.tile([0.02, 0.1], 20)
    honest[[5, 6, 30, 15, 21]] = 0.9, 0.9, 0.7, 0.8, 0.6
    use(monkeypatch, Scripted({"N": 1 - honest, "ulcer": honest}))
    write_frames(Path("study"), 40)
    label(5, 6, 30)
    said = " ".join(wce(*SCAN).split())
    assert "Findings read in each study 1 2 4 Lesions found 1 1 2" in said and "an empty file scores 0.941" in said
    before = scores()
    assert (before["false_findings"], before["frame_precision"], before["map_50"] > 16 / 17) == (2, 3 / 5, True)
    for gamed in (["--threshold", 0.01], ["--gap", 99]):
        wce(*SCAN, *gamed)
        assert scores()["false_findings"] >= 2 and scores()["review_curve"][:2] == before["review_curve"][:2]
        assert all(scores()[name] == before[name] for name in ("lesions_found", "curve", "lesions_in_top_100_frames"))
        assert scores()["frame_precision"] < 0.12 and scores()["map_50"] == scores()["empty_map_50"]


def test_positions_and_file_numbers_are_both_offered():
    write_frames(Path("study"), planted()[:24], first=1)
    label(8, 22)
    said = wce(*SCAN)
    assert said.index("Found 0 of 2") < said.index("use the files' numbers: Found 2 of 2")
    assert (scores()["numbering"], scores()["by_file_number"]["lesions_found"]) == ("position", 2)
    assert "Found 0" not in wce(*SCAN, "--numbering", "file") and scores()["lesions_found"] == 2
    assert "Found 2" not in wce(*SCAN, "--numbering", "position")
    label(0, 7)  # no file is number 0
    assert "Found 1 of 2" in wce(*SCAN) and "no file of study has" in refused(*SCAN, "--numbering", "file")
    label(8, 24)  # no frame is at position 24
    assert "read as file numbers" in wce(*SCAN) and scores()["lesions_found"] == 1
    label(99)
    assert "Count from 0, or use the file numbers" in refused(*SCAN)


def test_a_model_that_is_right_about_galar_scores_1(monkeypatch):
    root = write_galar(Path("galar"), (61,), 80, 32)
    labels = root / "Galar_labels_and_metadata" / "Labels"
    marks = pd.read_csv(labels / "61.csv").drop(columns=["index", "section", "frame"])
    roles = dict.fromkeys(LABELS[:5], "section") | dict.fromkeys(LABELS[5:8], "landmark") | {"bubbles": "poor_view"}
    use(monkeypatch, Scripted(dict(marks.items()), roles=roles, independent=7))
    for given in (root, labels, labels / "61.csv"):
        wce("scan", "model", root / "61", "--labels", given, "--out", "out")
        found = read_json(Path("out/61/scores.json"))
        assert found["map_50"] == found["map_95"] == found["frame_precision"] == 1 and found["empty_map_50"] < 0.5
        assert found["lesions_found"] == found["lesions"] >= 3 and found["map_labels"] == list(LABELS)
    events = read_json(Path("out/events.json"))["videos"][0]["events"]
    assert {name for event in events for name in event["label"]} == set(marks.columns[marks.any()]) - {"bubbles"}
    assert "labels study 61" in refused("scan", "model", write_frames(Path("7"), 2), "--labels", root, "--out", "out")


@pytest.mark.parametrize("labelled", [False, True])
def test_events_are_counted_by_the_label_files_index(monkeypatch, labelled):
    root = write_galar(Path("galar"), (61,), 80, 32)
    file = root / "Galar_labels_and_metadata" / "Labels" / "61.csv"
    table = pd.read_csv(file).assign(index=np.append(np.arange(7, 47), np.arange(60, 100)))
    table.to_csv(file, index=False)
    marks = table.drop(columns=["index", "section", "frame"])
    use(monkeypatch, Scripted(dict(marks.items()), independent=7))
    study = shutil.move(root / "61", "61") if labelled else root / "61"
    wce("scan", "model", study, "--out", "out", *(["--labels", root] if labelled else []))
    if labelled:
        scored = read_json(Path("out/61/scores.json"))
        assert (scored["map_95"], scored["events_counted_by"]) == (1, "index")
    shown = [frozenset(marks.columns[row > 0]) - {"bubbles"} for row in marks.to_numpy()]
    pieces = [(labels, list(rows)) for labels, rows in groupby(range(80), shown.__getitem__)]
    truth = sorted(
        (table["index"][rows[0]], table["index"][rows[-1]], name) for names, rows in pieces for name in names
    )
    for later in ([study, "--threshold", 0.4], [write_frames(Path("other"), 2)]):  # neither names the labels
        wce("scan", "model", *later, "--out", "out")
        events = read_json(Path("out/events.json"))["videos"][0]["events"]
        assert sorted((one["start"], one["end"], *one["label"]) for one in events) == truth


def test_events_are_counted_by_file_number_where_the_labels_are():
    write_frames(Path("study"), planted()[:24], first=100, step=5)
    label(135, 200, 205)
    wce(*SCAN)
    events = read_json(Path("out/events.json"))["videos"][0]["events"]
    assert sorted((one["start"], one["end"]) for one in events) == [(135, 135), (200, 205)]
    label(7)
    wce(*SCAN)
    assert {one["start"] for one in read_json(Path("out/events.json"))["videos"][0]["events"]} == {7, 20}


def test_only_shown_frames_find_a_lesion_and_only_the_top_100_count_for_that_score():
    values, labels = np.linspace(1, 0, 300), np.full(300, "", object)
    labels[[99, 101, 250]] = "ulcer"
    found = lesion_scores(values, values >= 0.5, [[98], [0, 99], [101]], labels, 300)
    assert (found["lesions"], found["lesions_found"], found["lesions_in_top_100_frames"]) == (3, 2, 1)
    assert [tuple(one.values()) for one in found["review_curve"]] == [(1, 0), (2, 1), (3, 2)]


def test_a_long_lesion_does_not_use_up_the_frames_to_review():
    values, labels = np.linspace(0.2, 0.1, 400), np.full(400, "", object)
    for frames, value in ((slice(0, 200), 0.99), (250, 0.6), (300, 0.4)):
        values[frames], labels[frames] = value, "ulcer"
    found = lesion_scores(values, values >= 0.5, [], labels, 400)
    assert (found["lesions_in_top_100_frames"], found["lesions_in_first_100_to_review"]) == (1, 3)
    assert [(one["frames"], one["lesions_found"]) for one in found["curve"]][:3] == [(1, 1), (2, 2), (5, 3)]


def plain_average_precision(predicted, truth, overlap):
    truth, precisions = [set(range(start, end + 1)) for start, end, _ in sorted(truth)], []
    free = list(truth)
    for rank, (start, end, _) in enumerate(predicted, 1):
        frames = set(range(start, end + 1))
        if matches := [one for one in free if len(one & frames) / len(one | frames) >= overlap]:
            free.remove(matches[0])
            precisions.append((len(precisions) + 1) / rank)
    return sum(precisions) / len(truth) if truth else float(not predicted)


def test_the_event_score_is_a_plain_loops():
    rng = np.random.default_rng(0)
    for _ in range(100):
        marks = rng.random((12, 2)).repeat(rng.integers(1, 4, 12), 0) < 0.4
        whole, truth = [], []
        for name, column in zip("ab", marks.T, strict=True):
            for events, key in ((whole, column), (truth, marks @ [1, 2])):
                stretches = (list(frames) for _, frames in groupby(range(len(marks)), key.__getitem__))
                events += [Event(one[0], one[-1], name) for one in stretches if column[one[0]]]
        assert sorted(cut_where_labels_change(whole)) == sorted(truth)
        guesses = [
            Event(start, end + rng.integers(3), rng.choice([name, "c"], p=[0.9, 0.1])) for start, end, name in truth
        ]
        guesses = [guesses[at] for at in rng.choice(len(guesses), len(guesses))]
        for overlap in (0.5, 0.95):
            each = [[[one for one in side if one.label == name] for side in (guesses, truth)] for name in "abc"]
            expected = np.mean([plain_average_precision(*sides, overlap) for sides in each])
            assert mean_average_precision(guesses, truth, "abc", overlap) == pytest.approx(expected)
