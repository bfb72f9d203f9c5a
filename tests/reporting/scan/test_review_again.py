"""What becomes of a reader's decisions when the study is scanned again."""

import pytest

from tests.made_studies import finding
from tests.reporting.scan.reviews import CLASSES, Reader, write_scan
from wce_lightning.classes import Classes
from wce_lightning.studies.findings.rule import Rule


@pytest.fixture
def scan_again(page, tmp_path):
    """Opens the page of one study with these findings, and returns its reader and what the list says."""
    readers = []

    def scan(*findings, **changes):
        address = write_scan(tmp_path / "exam", findings=findings, **changes).as_uri()
        if readers:
            page.reload()
        else:
            readers.append(Reader(page, address))
        return readers[0], [row.partition(": ")[2] for row in page.locator("#list li > span").all_text_contents()]

    return scan


@pytest.mark.slow
def test_a_decision_follows_its_scene_to_another_threshold_and_model_and_no_further(scan_again):
    reader, _ = scan_again(finding(10, 20), finding(30, 30), finding(50, 54))
    reader.press("x", "x", "1")
    longer = [finding(5, 25, best_frame=15), finding(26, 40, best_frame=30), finding(60, 60)]
    assert scan_again(*longer)[1] == ["rejected", "rejected", ""] and reader.frame == 60
    assert reader.text("#added") == "Added: AU · frame 52"

    other_model = Rule(Classes.of(["healthy", *CLASSES[1:]]), 0.5)
    moved = [finding(17, 22, best_frame=18), finding(28, 40, best_frame=35), finding(51, 58, "AU", best_frame=57)]
    assert scan_again(*moved, rule=other_model)[1] == ["rejected on frame 15", "", "confirmed on frame 52"]
    assert reader.labels() == {15: "healthy", 30: "healthy", 52: "AU"}
    reader.press("End", "x", "Home", "u")
    assert scan_again(*moved, rule=other_model)[1] == ["", "", "rejected"]
    assert reader.labels() == {15: "healthy", 30: "healthy", 57: "healthy"}


def test_rejecting_a_whole_stretch_rejects_only_the_scene_of_its_best_frame(scan_again):
    reader, _ = scan_again(finding(10, 120, best_frame=50), stretches=None)
    assert "may hold several lesions" in reader.text("#warnings")
    reader.press("x")
    assert scan_again(finding(45, 55), finding(10, 44), finding(56, 120))[1] == ["rejected", "", ""]


def test_labels_that_a_page_of_the_second_version_kept_decide_what_they_did_there(scan_again, page):
    findings = [finding(10, 20, "AU"), finding(30, 40), finding(50, 60)]
    reader, _ = scan_again(*findings)
    reader.look()
    labels = {"12": "AU", "19": "E", "35": "N", "52": "N", "70": "S"}
    page.evaluate("labels => localStorage.setItem(scan.keys[0], JSON.stringify({ labels, current: 1 }))", labels)
    assert scan_again(*findings)[1] == ["confirmed on frame 12", "rejected", ""]
    assert reader.labels() == {int(frame): label for frame, label in labels.items()}
