"""Both papers' tests from start to end, with a tiny network on generated frames."""

import shutil

import pytest
import yaml

from results.papers import __main__ as program
from results.papers import dscl, episodes, frames, job, lesion2vec, tables
from tests.helpers import picture, read_csv, read_json, save

pytestmark = pytest.mark.usefixtures("no_reports")
TINY = {
    "model": {"init_args": {"backbone": "test_resnet", "pretrained": False}},
    "data": {"image_size": 32, "source_size": 64, "batch_size": 16},
    "trainer": {"max_epochs": 1, "accelerator": "cpu", "precision": "32-true"},
}
LOOKS = {"Normal": "normal", "Angioectasia": "vascular", "Bleeding": "vascular", "Lymphangiectasia": "polyp"}
LOOKS |= {"Ulcer": "inflammatory", "Erosion": "inflammatory"}


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """An overlay that also stands for the small size. What is kept goes to `tmp_path`."""
    overlay, shipped = tmp_path / "tiny.yaml", job.settings_file
    overlay.write_text(yaml.safe_dump(TINY))
    monkeypatch.setattr(job, "settings_file", lambda paper, name: overlay if name == "small" else shipped(paper, name))
    monkeypatch.setattr(job, "RESULTS", tmp_path / "results")
    monkeypatch.setattr(frames, "has_whole_part", lambda download: True)
    monkeypatch.setitem(lesion2vec.BACKBONES, "resnet18", "test_resnet")
    monkeypatch.setattr(episodes, "EPISODES", 3)
    return overlay


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """Capsule Vision 2024's layout, with eight videos or blocks that each have five frames of every class."""
    root = tmp_path_factory.mktemp("download")
    for kind, (folder, look) in enumerate(LOOKS.items()):
        for video in range(8):
            for frame in range(5):
                number = 6000 * video + 3 * (5 * kind + frame) + 1
                names = {
                    frames.SEE_AI: f"image{number}",
                    frames.KVASIR: f"{video}4a78ef00c5245e0_{140 * (5 * kind + frame)}",
                }
                for index, (source, name) in enumerate(names.items()):
                    save(root / "training" / folder / source / f"{name}.jpg", picture(2 * number + index, look))
    return root


def run(paper, data, out, *words):
    program.main([paper, str(data), "--out", str(out), *map(str, words)])
    assert (out / "tsne.png").exists()
    return (out / "tables.md").read_text()


def test_dscl_trains_only_what_is_missing_and_keeps_it(download, tiny, tmp_path, in_process):
    out = tmp_path / "runs"
    page = run("dscl", download, out, "--run", "cross-entropy")
    assert page.count("| Not run |") == 5
    assert f"| {read_json(out / 'cross-entropy' / 'metrics.json')['accuracy']:.3f} (" in page.splitlines()[4]

    shutil.rmtree(out)
    page = run("dscl", download, out)
    assert "Not run" not in page and len(in_process) == 6 and not (out / "cross-entropy").exists()
    assert tables.dscl_tables(dscl.read_kept(tmp_path / "results" / "paper-dscl", download))["dscl measured"] in page
    kept = [file.read_text() for file in (tmp_path / "results").rglob("*.yaml")]
    assert len(kept) == 10 and not any(str(tmp_path.parent) in text for text in kept)


@pytest.mark.parametrize("layout", ["authors", "two sets"])
def test_dscl_on_the_papers_own_data(tiny, tmp_path, in_process, layout):
    for number in range(60):
        label = ("normal", "vascular", "inflammatory")[number % 3]
        if layout == "authors":
            folders = [f"Fold-{fold}/{'val' if fold == number % 2 else 'train'}/{label}" for fold in (0, 1)]
        else:
            folders = [f"{dscl.PAPERS_SETS[number % 2]}/{label}"]
        for folder in folders:
            save(tmp_path / "data" / folder / f"{number}.png", picture(number, label))
    page = run("dscl", tmp_path / "data", tmp_path / "runs", "--run", "cross-entropy", "--size", tiny)
    accuracy = read_json(tmp_path / "runs" / "cross-entropy" / "metrics.json")["accuracy"]
    assert "60 frames" in page and f"| {accuracy:.3f}" in page.splitlines()[4]
    assert len(in_process) == {"authors": 2, "two sets": 5}[layout] and not (tmp_path / "results").exists()


def test_lesion2vec_is_rebuilt_from_what_it_kept(download, tiny, tmp_path, in_process):
    page = run("lesion2vec", download, tmp_path / "runs")
    assert run("lesion2vec", download, tmp_path / "again") == page and len(in_process) == 3
    counts = read_csv(tmp_path / "results" / "paper-lesion2vec" / "resnet18" / "episodes.csv")
    assert set(counts.query("unseen")["label"]) == {"Erosion"}
    asked = counts.groupby(["row", "shots", "label"])["queries"].sum()
    assert set(asked["paper"]) == {3 * 15} and set(asked.drop("paper")) == {2 * 3 * 15}


def test_lesion2vec_on_other_data(tiny, tmp_path, in_process):
    rows = ["path,label,patient"]
    for number in range(144):
        label = ("polyp", "vascular", "inflammatory")[number % 3]
        rows.append(f"{save(tmp_path / f'{number}.png', picture(number, label))},{label},p{number // 24}")
    (tmp_path / "frames.csv").write_text("\n".join(rows))
    page = run("lesion2vec", tmp_path / "frames.csv", tmp_path / "runs", "--unseen", "polyp")
    assert all(f"| resnet18 | {title} |" in page for title in tables.PROTOCOLS.values())
    assert not (tmp_path / "results").exists()
