"""From `wce scan` to the review page, and from the page's download to a model."""

import functools
import http.server
import io
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import FIXTURES, fit, picture, read_csv, save, wce
from tests.made_studies import Scripted, use, use_blue_spot, write_frames
from tests.reporting.scan.reviews import Reader, write_scan
from wce_lightning.reporting.scan.review import write_review
from wce_lightning.storage.scan_folder import StudyFolder
from wce_lightning.studies.result import ScanResult

RELEASED = FIXTURES / "format-1" / "scans" / "p01"


@pytest.fixture
def review(tmp_path, monkeypatch):
    """The page of a study with 20 findings, under an awkward name."""
    for number in range(240):
        frame = picture(number, size=96)
        if number % 12 == 1:
            frame[40:56, 40:56] = (0, 0, 250 - number // 3)
        save(tmp_path / "=a #1 50%" / f"{number}.png", frame)
    with monkeypatch.context() as patch:
        use_blue_spot(patch)
        wce("scan", "model", tmp_path / "=a #1 50%", "--out", tmp_path / "scans")
    return tmp_path / "scans" / "=a #1 50%" / "review.html"


@pytest.fixture
def served(tmp_path):
    """The address of `tmp_path` on a web server."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_a_keyboard_review_survives_a_reload_and_trains_a_model(review, page, runs, tmp_path):
    reader = Reader(page, review.as_uri())
    assert "research software" in reader.text("body") and "<i>=spot" in reader.text("#heading")
    reader.press("ArrowRight")
    assert reader.text("#heading").endswith("frame 2")
    reader.press(*"cx" * 8, "1", "l", *'=x,"y"', "Enter", "c", "ArrowUp", "u")
    page.reload()
    assert reader.text("#tally") == "18 of 20 decided"
    (manifest := tmp_path / "Downloads" / "review.csv").parent.mkdir()
    manifest.write_bytes(reader.download())
    rows = read_csv(manifest)
    assert rows["frame"].tolist() == list(range(1, 216, 12))
    assert rows["label"].tolist() == [*["<i>=spot", "N"] * 8, "<i>=spot", '\'=x,"y"']
    assert "videos on both sides" in fit("ce", tmp_path / "run", "--data.root", manifest)
    study = ["--studies", tmp_path / "=a #1 50%"]
    assert '1 of =x,"y"' in wce("enroll", runs("ce"), manifest, *study, "--out", tmp_path / "new.ckpt")


@pytest.mark.slow
def test_a_download_over_http_has_paths_that_hold_in_any_folder(browser, served, tmp_path):
    write_scan(tmp_path / "exam é")
    with browser.new_context() as context:
        reader = Reader(context.new_page(), f"{served}/exam é/review.html")
        reader.press("c")
        assert read_csv(io.BytesIO(reader.download()))["path"][0] == f"{tmp_path.as_posix()}/exam é/frames/000173.jpg"
        reader.press("?")
        reader.page.fill("#folder", "/mounted/exam/")
        reader.click("#guide button")
        assert read_csv(io.BytesIO(reader.download()))["path"][0] == "/mounted/exam/frames/000173.jpg"


@pytest.mark.parametrize("digest", [None, "of a new scan"])
def test_a_released_scan_reviews_and_keeps_what_was_decided_on_its_own_page(digest, page, tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "p01")
    page.goto((folder / "review.html").as_uri())
    page.fill("#other", "VASCULAR")
    page.keyboard.press("Enter")
    result = ScanResult.read(StudyFolder(folder))
    reading = replace(result.reading, source=replace(result.reading.source, digest=digest))
    write_review(StudyFolder(folder), replace(result, reading=reading))
    reader = Reader(page, (folder / "review.html").as_uri())
    assert "relabelled as vascular" in reader.text("#list") and "Frame 0" in reader.text("#ticks")
    reader.press("ArrowRight", "0")
    page.reload()
    assert reader.labels() == {1: "vascular", 2: "normal"}


@pytest.mark.parametrize("name", ["scans", "multilabel-scans"])
def test_decisions_on_a_page_of_the_second_version_outlive_a_new_threshold(name, page, tmp_path):
    scans = shutil.copytree(FIXTURES / "format-2" / name, tmp_path / "scans")
    others = shutil.ignore_patterns("p0[!1]*", "p1*")
    study = shutil.copytree(FIXTURES / "format-2" / "frames" / "frames", tmp_path / "p01", ignore=others)
    reader = Reader(page, (scans / "p01" / "review.html").as_uri())
    reader.press("c")
    before = reader.labels()
    wce("scan", next(scans.glob("model-*")), study, "--out", scans)
    page.reload()
    assert "confirmed" in reader.text("#list li >> nth=0")
    wce("scan", next(scans.glob("model-*")), study, "--out", scans, "--threshold", 0.12)
    page.reload()
    assert len(before) == 1 and reader.labels() == before and page.locator("#list .confirmed").count() == 1


@pytest.mark.slow
def test_a_scan_shows_its_warning_and_a_rejection_outlives_a_lower_threshold(tmp_path, monkeypatch, page):
    ulcer = np.full(50, 0.01)
    ulcer[30:37], ulcer[33], ulcer[10] = 0.7, 0.95, 0.6
    use(monkeypatch, Scripted({"N": 1 - ulcer, "ulcer": ulcer}, np.repeat([0.1, 2], [30, 20])))
    scan = ["scan", "model", write_frames(tmp_path / "exam", 50), "--out", tmp_path / "scans"]
    wce(*scan, "--threshold", 0.85)
    reader = Reader(page, (tmp_path / "scans" / "exam" / "review.html").as_uri())
    assert "40% of the frames are unlike the training frames" in reader.text("#warnings")
    assert "unfamiliar" in reader.text("#flags") and "frame_000033.png" in reader.text("#moment")
    reader.press("x")
    wce(*scan)
    page.reload()
    assert "Frames 30 to 36" in reader.text("#list .rejected")
    assert reader.text("#tally") == "1 of 2 decided" and reader.labels() == {33: "N"}


def test_a_study_with_no_findings_says_so(tmp_path, monkeypatch, page):
    use_blue_spot(monkeypatch)
    wce("scan", "model", save(tmp_path / "calm" / "1.png", picture()).parent, "--out", tmp_path / "scans")
    page.goto((tmp_path / "scans" / "calm" / "review.html").as_uri())
    page.keyboard.press("c")
    page.click("#timeline")
    assert "No frame reached the threshold" in page.inner_text("body")
