"""What the page shows of a study, on screen and on paper."""

import re

import pytest

from tests.helpers import picture, save
from tests.made_studies import finding
from tests.reporting.scan.reviews import CLASSES, WARNING, Reader, write_scan
from wce_lightning.classes import Classes
from wce_lightning.storage.scan_folder import heatmap_name
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.spans import LabelEvent


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan") / "exam"
    save(folder / heatmap_name(173), picture())
    return write_scan(folder).as_uri()


@pytest.fixture
def reader(page, address):
    return Reader(page, address)


def test_a_long_finding_shows_its_span_and_classes_and_any_frame_takes_a_label(reader, page):
    row = reader.text("#list li >> nth=0")
    assert "Frames 98 to 248" in row and "00:00:03.9 to 00:00:09.9 · small intestine" in row and "Also AU, E" in row
    captions = [" ".join(text.split()) for text in page.locator("#strip .hit figcaption").all_inner_texts()]
    assert captions == ["98", "110 best AU", "123", "148", "173 best S", "198", "223", "230 best E", "248"]
    reader.click("[data-frame='230']")
    reader.press("2", "ArrowRight", "0")
    assert reader.frame == 231 and "relabelled as E" in reader.text("#list li >> nth=0")
    reader.click("[data-frame='110']")
    reader.press("ArrowLeft", "c")
    assert reader.frame == 300 and reader.labels() == {109: "AU", 230: "E", 231: "N"}
    reader.press("Home", "x")
    assert reader.labels() == dict.fromkeys((109, 173, 230, 231), "N")


def test_a_finding_plays_from_end_to_end_and_is_not_decided_in_motion(reader, page):
    reader.press("ArrowDown", " ")
    played = [reader.frame]
    for _ in range(3):
        reader.look(250)
        played.append(reader.frame)
    assert played == [299, 300, 301, 301] and reader.text("#play").endswith("Play")
    reader.press("Home", " ")
    assert reader.frame == 97
    reader.look(250)
    page.keyboard.press("c")
    reader.look()
    assert reader.frame == 98 and reader.text("#tally") == "0 of 40 decided"


def test_a_frame_can_be_enlarged_and_shown_under_its_heatmap(reader, page):
    small = page.locator("#large").bounding_box()["height"]
    reader.click("#picture")
    assert page.locator("#large").bounding_box()["height"] > 1.5 * small
    heat = lambda: page.get_attribute("#heat", "style") or ""  # noqa: E731
    assert heatmap_name(173) not in heat()
    reader.press("h")
    assert heatmap_name(173) in heat()
    assert page.locator("#heat").bounding_box() == page.locator("#large").bounding_box()
    reader.press("ArrowRight", "Escape")
    assert "url" not in heat() and "No heatmap" in reader.text("#flags")
    assert page.locator("#large").bounding_box()["height"] == small


def test_the_timeline_has_times_sections_and_a_marker_and_goes_to_the_moment_clicked(reader, page):
    line = page.locator("#timeline").bounding_box()
    frame_at = lambda part: 500 * (page.locator(part).bounding_box()["x"] - line["x"]) / line["width"]  # noqa: E731
    assert frame_at("#ticks >> text=00:00:10") == pytest.approx(250, abs=1)
    assert page.locator("#sections span").all_inner_texts() == ["stomach", "small intestine", "colon"]
    assert frame_at("#sections >> text=colon") == pytest.approx(474, abs=1)
    for frame, heading in ((130, "Finding 1: S"), (270, "Outside the findings"), (304, "Finding 3: AU")):
        reader.go_to(frame)
        assert reader.text("#heading") == f"{heading}, frame {frame}"
        assert frame_at("#marker") == pytest.approx(frame, abs=1)
    reader.go_to(470)
    assert reader.frame == 460 and "Frame 470 has no still" in reader.text("#message")
    reader.press("x", "1")
    assert reader.text("#added") == "Added: AU · frame 460" and reader.labels() == {460: "AU"}


def test_what_cannot_be_trusted_is_marked_and_never_hidden(reader, page):
    assert reader.text("#warnings").strip() == WARNING and "41.0% unfamiliar" in reader.text("#facts")
    assert "Unlike the training frames" in reader.text("#list li >> nth=2")
    page.click("#scores .unassessed")
    assert 30 < reader.frame < 40 and reader.text("#flags") == "Not assessed: dark"


@pytest.mark.slow
def test_the_summary_is_one_page_with_few_or_many_findings(reader, page):
    def printed():
        page.emulate_media(media="print")
        text, cards = reader.text("body"), page.locator("#cards figure").all_inner_texts()
        page.wait_for_function("() => [...document.querySelectorAll('#cards img')].every(one => one.naturalWidth)")
        pages = [len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) for paper in ("A4", "Letter")]
        page.emulate_media(media="screen")
        assert pages == [1, 1]
        return text, [card.strip().splitlines() for card in cards]

    reader.press(*"cx2")
    text, cards = printed()
    assert cards == [
        ["S", "00:00:03.9 to 00:00:09.9", "Frame 173, of 98 to 248", "small intestine, 25% through"],
        ["E", "00:00:12.2", "Frame 304", "small intestine, 58% through"],
    ]
    assert "not finished" in text and "2 confirmed, 1 rejected, 37 undecided" in text and "Reject" not in text
    assert WARNING in text and "00:00:00.8 to 00:00:02.0 (dark)" in text and "not a medical device" in text
    reader.press(*"c" * 36, "3")
    assert "End of the list: all findings are decided" in reader.text("#message")
    text, cards = printed()
    assert len(cards) == 24 and cards[-1][0] == "O" and text.count("AU at 00:00:") == 15


@pytest.mark.slow
def test_a_model_of_several_labels_confirms_all_that_a_frame_shows(page, tmp_path):
    events = [LabelEvent(label="S", role="lesion", start=98, end=248, score=0.9)]
    events += [LabelEvent(label="AU", role="lesion", start=160, end=180, score=0.8)]
    rule = Rule(Classes.of(CLASSES[1:], independent=6), 0.5, capture_rate=1)
    changes = {"rule": rule, "events": events, "copies": 2}
    findings = [finding(98, 248, "S", 0.9), finding(300, 300, "E", 0.8), finding(304, 304, "E", 0.7)]
    reader = Reader(page, write_scan(tmp_path / "exam", findings=findings, **changes).as_uri())
    assert "00:00:49.0 to 00:02:04.0" in reader.text("#list") and "Times are the examination's" in reader.text("#facts")
    reader.press("c", "x", "l", *"e; o", "Enter")
    assert reader.labels() == {173: "S;AU", 300: "normal", 304: "E;O"}
