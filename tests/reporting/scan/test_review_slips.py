"""What a reader's hands do by accident must not become a decision."""

import pytest

from tests.reporting.scan.reviews import Reader, write_scan


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    return write_scan(tmp_path_factory.mktemp("scan") / "exam", titles={"S": "stenosis"}).as_uri()


@pytest.fixture
def reader(page, address):
    page.set_viewport_size({"width": 1366, "height": 650})
    return Reader(page, address)


def test_a_typed_class_is_what_confirm_records_and_does_not_carry_over(reader, page):
    places = lambda: [page.locator(control).bounding_box() for control in ("#confirm", "#reject", "#other")]  # noqa: E731
    before = places()
    field = before[2]
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).id", [field["x"] + 9, field["y"] + 9]) == "other"
    reader.type("polyp")
    assert reader.text("#confirm").endswith("Confirm polyp")
    reader.click("#confirm")
    assert "polyp, a new class" in reader.text("#message") and places() == before
    reader.press("l", *"ulcer", "Enter")
    reader.type("left behind")
    reader.click("#list li >> nth=3")
    reader.press("c", "e")
    assert places() == before
    assert reader.labels() == {173: "polyp", 300: "ulcer", 308: "AU"}


def test_a_typed_class_takes_the_spelling_of_a_known_one(reader):
    for text in ("au", "n", " u3 10 ", "Normal", "Stenosis", "Polyp", "polyp ", "constructor", "AU;E"):
        reader.type(text)
        reader.press("Enter")
    assert "one class a frame" in reader.text("#message")
    reader.press("Escape")
    assert list(reader.labels().values()) == ["AU", "N", "U3-10", "N", "S", "Polyp", "Polyp", "constructor"]


def test_a_double_click_decides_one_finding(reader, page):
    for button in ("#confirm", "#reject", "#labels button >> nth=2"):
        reader.look()
        page.hover(button)
        for count in (1, 2):  # slowly enough that only the browser's count of clicks tells
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            reader.look(400)
    assert reader.labels() == {173: "S", 300: "N", 304: "E"}


def test_a_held_or_bouncing_key_decides_one_finding(reader, page):
    page.focus("#confirm")
    for key in ("Enter", "c", "x", "2", "z"):
        for _ in range(3):
            reader.look()
            page.keyboard.down(key)
        page.keyboard.up(key)
    assert reader.text("#tally") == "3 of 40 decided"
    for _ in range(12):  # as a remote desktop sends a held key
        reader.look(40)
        page.keyboard.press("x")
    assert reader.labels() == {173: "S", 300: "AU", 304: "N", 308: "N"}


def test_nothing_is_decided_before_the_frame_is_on_screen(reader, page):
    reader.look()
    page.evaluate("""() => { for (const key of ["End", "c"]) document.body.dispatchEvent(
        new KeyboardEvent("keydown", { key, bubbles: true })); }""")
    assert reader.text("#tally") == "0 of 40 decided" and "not on screen" in reader.text("#message")


def test_u_is_about_the_finding_on_screen_and_z_about_the_last_decision(reader):
    reader.press("c", "u")
    assert reader.frame == 304 and reader.labels() == {173: "S"}
    reader.press("2", "Control+z")
    assert reader.frame == 304 and reader.labels() == {173: "S"}
    reader.press("ArrowUp", "c", "Home", "u")
    assert reader.labels() == {300: "AU"}
    reader.press("z", "x")
    assert "rejected, in place of S" in reader.text("#message") and reader.labels() == {173: "N", 300: "AU"}


def test_the_end_of_the_list_is_announced_and_the_selected_row_stays_in_the_window(reader, page):
    reader.press("c", "End", "c")
    assert "End of the list. 38 findings undecided, from number 2." in reader.text("#message")
    for part in ("#list [aria-selected=true]", "#keys", "#message", "#strip", "#timeline", "#labels button >> nth=-1"):
        box = page.locator(part).bounding_box()
        assert box["y"] >= 0 and box["y"] + box["height"] <= 650, part
    row, rows = (page.locator(part).bounding_box() for part in ("#list [aria-selected=true]", "#list"))
    assert row["y"] + row["height"] <= rows["y"] + rows["height"] + 1
    assert page.evaluate("() => document.documentElement.scrollHeight") == 650


@pytest.mark.slow
def test_two_tabs_keep_each_others_decisions(reader, page, address):
    other = page.context.new_page()
    other.goto(address)
    reader.press("c")
    other.wait_for_selector("#list li.confirmed")
    other.click("#list li >> nth=2")
    other.wait_for_selector("#picture:not(.waiting)")
    other.keyboard.press("x")
    page.wait_for_selector("#list li.rejected")
    assert reader.labels() == {173: "S", 304: "N"}
