"""From probabilities to findings, events, sections and warnings."""

from itertools import combinations_with_replacement, groupby
from pathlib import Path

import numpy as np
import pytest

import wce_lightning
from tests.helpers import FIXTURES, picture, read_csv, read_json, refused, save, wce
from tests.made_studies import Scripted, use, write_frames
from wce_lightning.calibration import Calibration
from wce_lightning.data.frames.images import read_image
from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.inference.predictor import Predictor
from wce_lightning.operating_point import OperatingCurve
from wce_lightning.studies.findings.sections import decode_sections
from wce_lightning.studies.findings.transit import copies_of_each
from wce_lightning.studies.scoring.exposure import exposure
from wce_lightning.studies.scoring.neighbours import with_neighbours

SCAN = ["scan", "model", "s", "--out", "out"]


@pytest.fixture
def scan(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(model, *args, frames=None):
        use(monkeypatch, model)
        write_frames(tmp_path / "s", frames or len(model.rows))
        said = wce(*SCAN, *args)
        return read_json(Path("out/s/findings.json")), said

    return run


def signal(count, usual=0.01, **at):
    """`at` maps `f3` or `f3_5` to the value of that frame or of those frames."""
    values = np.full(count, usual)
    for frames, value in at.items():
        ends = [int(end) for end in frames[1:].split("_")]
        values[ends[0] : ends[-1] + 1] = value
    return values


def one_label(**lesions):
    return {"N": 1 - sum(lesions.values()), **lesions}


def spans(items, *more):
    return sorted((one["start"], one["end"], *(one[name] for name in more)) for one in items)


def test_sections_are_the_best_of_all_orderly_paths():
    rng = np.random.default_rng(0)
    for _ in range(150):
        count, kinds = rng.integers(1, 8), rng.integers(1, 5)
        probabilities = rng.dirichlet(np.ones(kinds), count).clip(0.01)
        paths = combinations_with_replacement(range(kinds), count)
        best = max(paths, key=lambda path, rows=probabilities: rows[range(len(path)), path].prod())
        assert tuple(decode_sections(probabilities)) == best


def test_gaps_are_bridged_as_a_plain_loop_does():
    rng = np.random.default_rng(0)
    for _ in range(200):
        marked, gap, expected = rng.random(rng.integers(0, 30)) < 0.4, rng.integers(0, 4), []
        for at in np.flatnonzero(marked):
            start = expected.pop()[0] if expected and at - expected[-1][1] <= gap else at
            expected.append((start, at + 1))
        assert runs(marked, gap) == expected


def test_several_labels_become_findings_events_and_sections(scan):
    colon = signal(40, f3=0.99, f20_39=0.99, f30=0.01)
    probabilities = {
        "Ulcer": signal(40, f2=0.97, f10_14=0.9, f12=0.1, f36=0.55),
        "polyp": signal(40, f13_16=0.3),  # above its own threshold, and below that of the lesion score
        "IBD": signal(40, f26=0.99),
        "pylorus": signal(40, f19_21=0.9),
        "bubbles": signal(40, f31_33=0.9),
        "colon": colon,
        "stomach": 1 - colon,
    }
    roles = {"pylorus": "landmark", "bubbles": "poor_view", "colon": "section", "stomach": "section"}
    model = Scripted(probabilities, roles=roles, independent=5, label_thresholds={"polyp": 0.2})
    record, said = scan(model, "--capture_rate", 2)
    assert spans(record["sections"], "label", "transit_seconds") == [(0, 19, "stomach", 10), (20, 39, "colon", 10)]
    assert spans(record["findings"], "label", "section", "section_share") == [
        (2, 2, "Ulcer", "stomach", 2 / 19),
        (10, 11, "Ulcer", "stomach", 10 / 19),
        (13, 14, "Ulcer", "stomach", 13 / 19),  # another peak, in one event with the first
        (26, 26, "IBD", "colon", 6 / 19),
        (36, 36, "Ulcer", "colon", 16 / 19),  # faint and brief, so it is shown to the reader but is no event
    ]
    classes = {one["start"]: [seen["label"] for seen in one["classes"]] for one in record["findings"]}
    assert (classes[10], classes[13]) == (["Ulcer"], ["Ulcer", "polyp"])
    events = [(2, 2, "Ulcer"), (10, 14, "Ulcer"), (13, 16, "polyp"), (19, 21, "pylorus"), (26, 26, "IBD")]
    assert spans(record["events"], "label") == events
    assert spans(record["not_assessed"], "reason") == [(31, 33, "poor view")] and record["unreadable_share"] == 3 / 40
    assert "stomach 0:00:10" in said and "RARE-VISION has no label IBD" in said
    assert read_csv(Path("out/s/frames.csv"))["predicted"][13] == "Ulcer;polyp;stomach"
    shown = [set() for _ in range(40)]
    for start, end, label in [*events[:4], (0, 19, "stomach"), (20, 39, "colon")]:
        for frame in range(start, end + 1):
            shown[frame].add(label.lower())
    pieces = [(labels, list(frames)) for labels, frames in groupby(range(40), shown.__getitem__)]
    expected = sorted((frames[0], frames[-1], [label]) for labels, frames in pieces for label in labels)
    assert spans(read_json(Path("out/events.json"))["videos"][0]["events"], "label") == expected
    record, _ = scan(model, "--threshold", 0.95)
    assert len(record["findings"]) == 2 and spans(record["events"], "label") == events


def test_a_flagged_frame_is_a_finding_even_if_no_label_reaches_its_own_threshold(scan):
    probabilities = {"ulcer": signal(12, f2=0.3, f9=0.25), "polyp": signal(12, f9=0.35)}
    model = Scripted(probabilities, independent=2, label_thresholds={"ulcer": 0.8, "polyp": 0.8})
    record, _ = scan(model, "--threshold", 0.2)
    assert spans(record["findings"], "label") == [(2, 2, "ulcer"), (9, 9, "polyp")] and record["events"] == []


@pytest.mark.parametrize("flags", [[], ["--sensitivity", 0.5], ["--threshold", 0.11]])
@pytest.mark.parametrize("name", ["run", "multilabel"])
def test_a_scan_flags_the_frames_that_predict_flags(tmp_path, name, flags):
    model = FIXTURES / "format-2" / name
    study = write_frames(tmp_path / "s", [picture(n, ("normal", "vascular", "inflammatory")[n % 3]) for n in range(15)])
    wce("predict", model, study, "--out", tmp_path / "p.csv", *flags)
    record = wce_lightning.scan(model, study, out=tmp_path / "out", **{flags[0][2:]: flags[1]} if flags else {})["s"]
    predicted, scanned = read_csv(tmp_path / "p.csv"), read_csv(tmp_path / "out/s/frames.csv")
    assert record == read_json(tmp_path / "out/s/findings.json") and record["format"] == 3
    assert scanned[["flagged", "predicted"]].equals(predicted[["flagged", "predicted"]])
    np.testing.assert_allclose(scanned["lesion_score"], predicted["lesion_score"], atol=1e-6)
    np.testing.assert_allclose(scanned["score"], with_neighbours(predicted["lesion_score"].to_numpy()), atol=1e-6)
    covered = {frame for one in record["findings"] for frame in range(one["start"], one["end"] + 1)}
    assert set(scanned["frame"][scanned["flagged"]]) <= covered


def test_names_that_a_spreadsheet_would_run_stay_text_and_are_read_back(scan, tmp_path):
    model = Scripted({"N": signal(2, 0.1), "=1+1": signal(2, 0.9)})
    save(tmp_path / "s" / "@1.png", picture())
    scan(model, frames=1)
    record, _ = scan(model, "--threshold", 0.7, frames=1)
    assert read_csv(Path("out/s/frames.csv")).loc[0, ["path", "predicted"]].tolist() == ["'@1.png", "'=1+1"]
    assert spans(record["findings"], "file", "label") == [(0, 1, "@1.png", "=1+1")]


def test_a_users_own_sections_come_in_the_order_in_which_they_were_listed(scan):
    classes = Predictor.load(FIXTURES / "format-2" / "multilabel").classes
    probabilities = {name: signal(12) for name in classes}
    probabilities |= {
        "upper": signal(12, f0_3=0.9, f9=0.9),
        "middle": signal(12, f4_7=0.9),
        "lower": signal(12, f8_11=0.8),
    }
    model = Scripted(probabilities)
    model.classes = classes
    record, _ = scan(model)
    assert spans(record["sections"], "label") == [(0, 3, "upper"), (4, 7, "middle"), (8, 11, "lower")]


def test_an_export_that_repeats_each_image_gives_the_same_transit_times(scan):
    colon, roles = signal(20, f8_19=0.99), {"stomach": "section", "colon": "section"}
    model = Scripted({"ulcer": signal(20), "stomach": 1 - colon, "colon": colon}, roles=roles, independent=1)
    record, said = scan(model, "--capture_rate", 4, frames=[picture(n // 2, size=32) for n in range(40)])
    assert [one["transit_seconds"] for one in record["sections"]] == [2, 3] and "each image 2 times" in said


@pytest.mark.parametrize("copies", [1, 25 / 20, 30 / 16, 2, 2.5, 25 / 6, 5, 7.5, 25 / 3, 12.5])
@pytest.mark.parametrize("pauses", [0, 0.01])
def test_copies_are_counted_at_any_pair_of_rates(copies, pauses):
    starts = np.floor(copies * np.arange(601)).astype(int)
    moves = np.random.default_rng(0).random(601) >= pauses
    assert copies_of_each(np.diff(starts[moves])) == pytest.approx(copies, rel=0.01)


def test_a_capsule_that_pauses_has_no_copies_and_one_that_varies_its_rate_gets_no_times(scan):
    rng = np.random.default_rng(0)
    assert [copies_of_each(rng.geometric(moving, 600)) for moving in (0.25, 0.5, 0.75)] == [1, 1, 1]
    assert copies_of_each(5 * rng.geometric(0.4, 600)) == 5
    assert copies_of_each(rng.integers(11, 15, 600)) == pytest.approx(12.5, rel=0.01)
    model = Scripted({"ulcer": signal(6), "colon": signal(6, 1)}, independent=1)
    frames = [picture(n, size=32) for n, copies in enumerate((4, 13, 6, 4, 9, 13)) for _ in range(copies)]
    record, said = scan(model, "--capture_rate", 2, frames=[*frames, *[picture(9, size=32)] * 7])
    assert record["sections"][0]["transit_seconds"] is None and "not equally often" in said


def test_sections_of_no_known_order_are_not_guessed(scan):
    probabilities = {"ulcer": signal(3), "far": signal(3, 0.5), "near": signal(3, 0.5)}
    record, said = scan(Scripted(probabilities, roles={"far": "section", "near": "section"}, independent=1))
    assert record["sections"] == [] and "order of the sections far, near is not known" in said


def test_landmarks_and_poor_views_are_no_findings(scan):
    probabilities = one_label(ulcer=signal(12, f1=0.9, f3=0.8), valve=signal(12, f5_7=0.9), dirt=signal(12, f9=0.9))
    model = Scripted(probabilities, roles={"valve": "landmark", "dirt": "poor_view"})
    for more in ([], ["--normal", "n"]):
        record, _ = scan(model, *more)
        assert spans(record["findings"]) == [(1, 1), (3, 3)] and record["normal"] == ["N"]
    assert (5, 7, "landmark") in spans(record["events"], "role") and spans(record["not_assessed"]) == [(9, 9)]
    record, _ = scan(model, "--gap", 1)
    assert spans(record["stretches"]) == [(1, 3)] and len(record["findings"]) == 2 and record["flagged_share"] == 3 / 12


def test_the_default_is_the_models_operating_point_and_each_threshold_says_what_it_had(scan):
    validation = np.linspace(0.205, 0.995, 80)
    model = Scripted(one_label(ulcer=signal(6, f1=0.3, f4=0.9)))
    assert "not known" in scan(model)[1] and "stores none" in refused(*SCAN, "--sensitivity", 0.95)
    curve = OperatingCurve.fit(validation, np.ones(80, bool), np.arange(80), "validation frames")
    model.calibration = Calibration(curve=curve)
    assert f"0.5 had a lesion sensitivity of {(validation >= 0.5).mean():.3f}" in wce(*SCAN, "--threshold", 0.5)
    assert spans(scan(model, "--sensitivity", 0.5)[0]["findings"]) == [(4, 4)]
    record, _ = scan(model)
    assert record["validation_sensitivity"] == pytest.approx((validation >= record["threshold"]).mean())
    assert record["validation_sensitivity"] >= 0.95 and spans(record["findings"]) == [(1, 1), (4, 4)]
    assert "Too few lesions" in wce(*SCAN, "--sensitivity", 0.999)
    for wrong in (["--sensitivity", 95], ["--sensitivity", 0.9, "--threshold", 0.5], ["--gap", -1], ["--jobs", 0]):
        assert wrong[0][2:] in refused(*SCAN, *wrong)


def test_another_cameras_study_gets_warnings_and_keeps_its_findings(scan):
    record, said = scan(Scripted(one_label(S=signal(30, 0.99, f0_1=0.1)), signal(30, 3, f0_5=0.5)))
    assert (record["flagged_share"], record["unfamiliar_share"], record["unreadable_share"]) == (28 / 30, 0.8, 0)
    assert "93% of the frames are flagged" in said and "80% of the frames are unlike" in said
    assert spans(record["not_assessed"], "reason") == [(2, 29, "flagged"), (6, 29, "unfamiliar")]
    assert spans(record["findings"]) == [(2, 29)] and "Warning for s" in wce(*SCAN)


def test_a_rare_lesion_is_marked_unfamiliar_with_no_warning(scan):
    record, _ = scan(Scripted(one_label(S=signal(30, f9_11=0.9)), signal(30, 0.5, f9_11=4)))
    assert (
        spans(record["findings"], "unfamiliar") == [(9, 11, True)]
        and record["warnings"] == record["not_assessed"] == []
    )


def test_dark_and_washed_out_stretches_are_not_assessed(scan):
    frames = [picture(seed) for seed in range(10)]
    frames[2:4] = [frames[2] // 4, *[np.zeros_like(frames[0])] * 9]
    frames[-1] = 255 - (255 - frames[-1]) // 5
    record, said = scan(Scripted(one_label(S=signal(10))), frames=frames)
    assert spans(record["not_assessed"], "reason") == [(2, 11, "dark"), (17, 17, "washed out")]
    assert record["unreadable_share"] == 11 / 18 and record["unfamiliar_share"] is None and "too dark" in said


@pytest.mark.slow
def test_real_frames_are_readable_until_they_are_darkened(real):
    frames = np.stack([read_image(file) for file in sorted((real / "DataCrohnIPI" / "imgs").glob("*.jpg"))[::40]])
    assert set(exposure(frames)) == {""} and set(exposure(frames // 4)) == {"dark"}
