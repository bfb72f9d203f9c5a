import pytest

from tests.helpers import fit, picture, read_csv, save, wce
from tests.studies import use_blue_spot


@pytest.fixture
def review(tmp_path, monkeypatch):
    """The page of a study with 20 findings, under an awkward name."""
    for number in range(80):
        frame = picture(number, size=96)
        if number % 4 == 1:
            frame[40:56, 40:56] = (0, 0, 250 - number)
        save(tmp_path / "=a #1 50%" / f"{number}.png", frame)
    with monkeypatch.context() as patch:
        use_blue_spot(patch)
        wce("scan", "model", tmp_path / "=a #1 50%", "--out", tmp_path / "scans")
    return tmp_path / "scans" / "=a #1 50%" / "review.html"


def test_a_keyboard_review_survives_a_reload_and_trains_a_model(review, page, runs, tmp_path):
    page.goto(review.as_uri())
    assert "research software" in page.inner_text("body") and "<i>=spot" in page.inner_text("#heading")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#heading").endswith("frame 2")
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth > 80)")
    for key in [*"cx" * 8, "1", "l", *'=x,"y"', "Enter", "c", "ArrowUp", "u"]:
        page.keyboard.press(key)
    page.reload()
    assert page.inner_text("#tally") == "18 of 20 decided"
    with page.expect_download() as download:
        page.keyboard.press("d")
    download.value.save_as(manifest := tmp_path / "Downloads" / download.value.suggested_filename)
    rows = read_csv(manifest)
    assert rows["frame"].tolist() == list(range(1, 72, 4))
    assert rows["label"].tolist() == [*["<i>=spot", "N"] * 8, "<i>=spot", '\'=x,"y"']
    assert "videos on both sides" in fit("ce", tmp_path / "run", "--data.root", manifest)
    assert '1 of =x,"y"' in wce("enroll", runs("ce"), manifest, "--out", tmp_path / "new.ckpt")


def test_a_study_with_no_findings_says_so(tmp_path, monkeypatch, page):
    use_blue_spot(monkeypatch)
    wce("scan", "model", save(tmp_path / "calm" / "1.png", picture()).parent, "--out", tmp_path / "scans")
    page.goto((tmp_path / "scans" / "calm" / "review.html").as_uri())
    page.keyboard.press("c")
    assert "No frame reached the threshold" in page.inner_text("body")
