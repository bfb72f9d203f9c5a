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


def test_a_findings_other_classes_are_decided_too_and_rejecting_spares_a_marked_lesion(page, tmp_path):
    reader = Reader(page, write_scan(tmp_path / "exam", others={"AU": 110, "E": 230}).as_uri())
    row = reader.text("#list li >> nth=0")
    assert "Frames 98 to 248" in row and "00:00:03.9 to 00:00:09.9 · small intestine" in row
    captions = [" ".join(text.split()) for text in page.locator("#strip .hit figcaption").all_inner_texts()]
    assert captions == ["98", "110 best AU", "123", "148", "173 best S", "198", "223", "230 best E", "248"]
    reader.press("ArrowRight", "3", "x")
    assert "you marked on frame 174 stays" in reader.text("#message") and reader.text("#tally") == "0 of 40 decided"
    assert reader.text("#heading") == "Finding 1.2: AU, frame 110"
    reader.press("c", "x")
    assert reader.labels() == {110: "AU", 173: "N", 174: "O", 230: "N"}
    assert reader.text("#findings").startswith("1 of 40 decided, 39 left")
    assert reader.text("#looked") == "5 of 500 frames looked at"


def test_an_address_opens_at_its_frame_where_a_class_labels_that_frame(page, address):
    reader = Reader(page, f"{address}#frame=270")
    reader.press("1")
    page.goto(f"{address}#frame=130")
    page.wait_for_selector("#heading:has-text('frame 130')")
    reader.press("2", "x")
    assert reader.labels() == {130: "E", 270: "AU"}
    assert reader.frame == 173 and reader.text("#tally") == "0 of 40 decided"


@pytest.mark.parametrize("size", [(768, 954), pytest.param((834, 1042), marks=pytest.mark.slow)])
def test_an_upright_tablet_shows_all_at_once_and_nothing_moves(reader, page, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    parts = ("#warnings", "#list", "#strip", "#confirm", "#reject", "#clear", "#labels", "#labels button >> nth=-1")
    before = {part: page.locator(part).bounding_box() for part in parts}
    for key in ("c", "End", "x"):
        reader.press(key)
    assert {part: page.locator(part).bounding_box() for part in parts} == before
    assert page.evaluate("() => [document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [
        *size
    ]
    frame = page.locator("#large").bounding_box()
    assert frame["height"] > 400 and all(box["width"] * box["height"] < frame["height"] ** 2 for box in before.values())


def test_a_finding_plays_from_end_to_end_and_is_not_decided_in_motion(reader, page):
    reader.press("ArrowDown", " ")
    played = [reader.frame]
    for _ in range(3):
        reader.look(250)
        played.append(reader.frame)
    assert played == [299, 300, 301, 300] and reader.text("#play").endswith("Play")
    reader.press("Home", " ")
    assert reader.frame == 97
    reader.look(250)
    page.keyboard.press("c")
    reader.look()
    assert reader.frame == 98 and reader.text("#tally") == "0 of 40 decided"
    reader.press("2")
    assert reader.labels() == {173: "E"}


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
def test_the_summary_lists_every_confirmed_finding_on_as_many_pages_as_it_takes(reader, page):
    def printed(length):
        page.emulate_media(media="print")
        text, cards = reader.text("body"), page.locator("#cards figure").all_inner_texts()
        page.wait_for_function("() => [...document.querySelectorAll('#cards img')].every(one => one.naturalWidth)")
        pages = [len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) for paper in ("A4", "Letter")]
        page.emulate_media(media="screen")
        assert pages == [length, length]
        return text, [card.strip().splitlines() for card in cards]

    reader.press(*"cx2")
    text, cards = printed(1)
    assert cards == [
        ["S", "00:00:03.9 to 00:00:09.9", "Frame 173, of 98 to 248", "small intestine, 25% through", "Finding 1"],
        ["E", "00:00:12.2", "Frame 304", "small intestine, 58% through", "Finding 3"],
    ]
    assert "not finished" in text and "2 confirmed, 1 rejected, 37 undecided" in text and "Reject" not in text
    assert WARNING in text and "00:00:00.8 to 00:00:02.0 (dark)" in text and "not a medical device" in text
    reader.press(*"c" * 36, "3")
    assert "End of the list: all findings are decided" in reader.text("#message")
    text, cards = printed(2)
    assert len(cards) == 39 and cards[-1][0] == "O" and "36 AU" in text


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
