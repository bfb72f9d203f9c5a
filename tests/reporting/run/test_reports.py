import re
import shutil
import subprocess

import pytest

from tests.helpers import AWKWARD, FIXTURES, enlarges, fit, read_csv, read_json, refused, relabelled, wce
from tests.made_predictions import MADE_UP, predictions
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.reporting.tables import Table
from wce_lightning.text import slug


@pytest.fixture(scope="module")
def awkward(frames, tmp_path_factory):
    """A tested run whose own name and classes mean something in HTML, LaTeX and spreadsheets."""
    folder = tmp_path_factory.mktemp("awkward")
    data = ["--data.root", relabelled(frames, folder / "m.csv", AWKWARD), "--data.fold", 2]
    fit("ce", folder / "=a_b & <c>", *data, "--data.roles", "{'U>10': lesion, '=1+1': lesion}")
    wce("test", folder / "=a_b & <c>")
    return folder / "=a_b & <c>"


def figures(page):
    return dict(page.evaluate("[...document.images].map(image => [image.alt, image.naturalWidth])"))


def checklist(page, heading):
    return page.locator(".checklist", has_text=f"This report {heading}").inner_text()


@pytest.mark.slow
def test_the_report_opens_offline_with_every_figure(own_run, page):
    run = own_run("probe")
    (run / "last.ckpt").unlink()  # a report needs no model
    wce("report", run)
    page.goto((run / "report.html").as_uri())
    drawn = {"Confusion matrix", "ROC curves", "Calibration", "Pretraining curves", "Training curves", "t-SNE"}
    drawn |= {"Lesion ROC curve", "Lesion precision-recall curve", "Precision-recall curves", "Scores by group"}
    assert set(figures(page)) == drawn | {"Saliency and zooms", "Misread frame", "Heatmap"} and all(
        figures(page).values()
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    text = page.inner_text("body")
    assert f"{read_json(run / 'metrics.json')['accuracy']:.3f}" in text and "No leak found" in text
    assert "pytorch-lightning" in text and "Only the authors can answer" in text
    assert f"{read_json(run / 'metrics.json')['operating_point']['sensitivity']:.3f}" in page.inner_text(".answers div")
    links = page.evaluate("[...document.links].map(link => link.href)")
    assert sorted(links) == sorted(file.as_uri() for file in (run / "figures").glob("*.pdf")) and len(links) == 10
    assert all(enlarges(page, page.get_by_alt_text(name).first) for name in ("Confusion matrix", "Misread frame"))
    assert "This report lacks" not in text and "pictures of mistakes" in checklist(page, "gives")
    assert "Pretraining. An encoder" in page.inner_text(".methods")
    wce("report", run, "--no_frames", "--overwrite")
    page.reload()
    assert set(figures(page)) == drawn and not any(word in page.content() for word in (".jpg", str(run.parent.parent)))
    assert not re.search(r"\bp\d\d\b", page.inner_text("body"))
    assert "Pictures of mistakes" in checklist(page, "lacks") and "mistakes" not in checklist(page, "gives")


@pytest.mark.slow
def test_the_checklist_claims_nothing_that_the_page_lacks(tmp_path, page):
    only_normal = predictions(["normal", "ulcer"], [[0.9, 0.1], [0.4, 0.6]], ["normal"] * 2, fold="", group="one")
    Scores(only_normal, MADE_UP).write(tmp_path)
    wce("report", tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    gives, lacks = (checklist(page, heading).lower() for heading in ("gives", "lacks"))
    absent = ("roc curves", "intervals", "pictures", "settings", "network", "software", "training frames", "differ")
    assert not any("ROC" in name for name in figures(page)) and "confusion matrix" in gives
    assert [words for words in absent if words in gives or words not in lacks] == []


@pytest.mark.slow
def test_names_stay_text_in_the_report(awkward, page):
    wce("report", awkward)
    page.goto((awkward / "report.html").as_uri())
    assert page.inner_text("h1") == awkward.name
    assert set(AWKWARD.values()) <= set(page.locator("tbody th").all_inner_texts())
    assert str(awkward.parent.parent) not in page.content()


@pytest.mark.slow
def test_a_comparison_names_different_splits_and_its_latex_compiles(awkward, runs, tmp_path):
    other = shutil.copytree(runs("ce"), awkward.with_name("ce"))
    assert "different splits" in wce("compare", awkward, other, "--out", tmp_path, "--quoted")
    assert read_csv(tmp_path / "compare.csv")["run"][0] == f"'{awkward.name}"
    assert r"U\>10" in (tmp_path / "compare.md").read_text() and "undefined" in (tmp_path / "compare.html").read_text()
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex or pdftotext is not installed")
    (tmp_path / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{compare}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert all(words in text for words in ("U>10", "50%", "=1+1", "& <c>", "(quoted)"))


@pytest.mark.slow
def test_a_comparison_tests_the_difference_on_the_same_frames(runs, tmp_path, page):
    wce("compare", runs("probe"), runs("ce"), "--out", tmp_path)
    table = read_csv(tmp_path / "compare.csv")
    assert table["accuracy_difference"][1] == pytest.approx(table["accuracy"][1] - table["accuracy"][0])
    page.goto((tmp_path / "compare.html").as_uri())
    assert figures(page)["t-SNE"] and "different splits" not in page.inner_text("body")


def test_an_untested_run_has_no_report(runs):
    assert "Run `wce test`" in refused("report", runs("dscl"))


def test_a_line_break_in_a_name_does_not_end_a_row():
    table = Table("Caption", ["Run", "small\r\n\nulcer"], [["a\nb", "1"]])
    assert table.markdown().splitlines()[2:] == ["| Run | small ulcer |", "|---|--:|", "| a b | 1 |"]
    assert "Run & small ulcer" in table.latex() and len(table.text().splitlines()) == 2


@pytest.mark.slow
def test_results_of_the_first_version_are_replaced_but_a_users_figure_is_not(tmp_path):
    run = shutil.copytree(FIXTURES / "format-1", tmp_path / "old", copy_function=shutil.copy) / "run"
    (run / "figures").mkdir()
    (run / "figures" / "roc.pdf").write_text("mine")
    (run / "notes.html").write_text("mine")
    assert "did not write it" in refused("report", run, "--out", run / "notes.html", "--overwrite")
    wce("report", run)
    assert "report-figures/roc.pdf" in (page := (run / "report.html").read_text()) and "Lesion AUROC" in page
    assert (run / "figures" / "roc.pdf").read_text() == (run / "notes.html").read_text() == "mine"
    before = read_json(run / "metrics.json")
    assert "No held-out lesions chose" in wce("test", run, "--data.root", run.parent / "frames", "--overwrite")
    after = read_json(run / "metrics.json")
    for name in ("frames", "accuracy", "kappa", "lesion_or_normal", "recall", "groups", "unmatched"):
        assert after[name] == pytest.approx(before[name])


def test_metric_keys_keep_classes_apart():
    assert [slug(name) for name in ("a/b_50%", "a.b", "U>10")] == ["a%2Fb_50%25", "a%2Eb", "U%3E10"]
