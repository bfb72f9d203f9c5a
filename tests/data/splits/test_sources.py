import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from tests.helpers import TINY, configs, read_csv, read_json, wce
from wce_lightning.data.sources import read_table
from wce_lightning.data.sources.combining import join
from wce_lightning.data.splits.source_names import source_names
from wce_lightning.data.table import frame_table
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.results import read_results
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.storage.migrations.settings import migrated_config
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.multilabel import MultiLabelDataModule
from wce_lightning.training.unlabelled import UnlabelledDataModule

ANY = ["1", "2"]  # patients


@pytest.fixture
def rows(frames):
    """The shared frames, as four patients of Oslo, four of Nantes and two of Kyushu."""
    rows = read_csv(frames / "manifest.csv").drop(columns="mask")
    hospitals = np.array(["Oslo", "Nantes", "Kyushu"])[(rows["patient"].str[1:].astype(int) - 1) // 4]
    return rows.assign(path=f"{frames}/" + rows["path"], hospital=hospitals)


def saved(rows, file):
    rows.to_csv(file, index=False)
    return str(file)


def without(rows, hospital, *labels):
    return rows[(rows["hospital"] != hospital) | ~rows["label"].isin(labels)]


def names_of(sets, renamed=None):
    """`sets` has the columns of each joined set, by its name."""
    tables = [frame_table("/", pd.DataFrame({"path": ANY, "label": "N", **columns})) for columns in sets.values()]
    table = join([EXPERIMENTS / name for name in sets], tables) if len(sets) > 1 else tables[0]
    return list(dict.fromkeys(source_names(table, renamed)[0]))


@pytest.mark.parametrize(
    ("sets", "expected"),
    [
        ({"ours": {}, "theirs": {}}, ["ours", "theirs"]),
        ({"train": {}, "test": {}}, [""]),
        ({"p01": {}, "patient 2": {}}, [""]),
        ({"Smith": {"video": "a"}, "Jones": {"video": "b"}}, [""]),
        ({name: {} for name in ("Smith", "Jones", "Meyer", "Rossi", "Silva")}, [""]),
        ({f"site {n}": {} for n in range(5)}, [f"site {n}" for n in range(5)]),
        ({"ours": {"patient": ANY}, "Smith-review": {"video": "Smith"}}, ["ours", "single studies"]),
        ({"train": {"source": ["KVASIR", "SEE-AI"]}, "val": {"source": "Kvasir"}}, ["KVASIR", "SEE-AI"]),
        ({"one": {"source": ["/mnt/data/Oslo/", "D:\\data\\Smith.avi"]}}, ["Oslo", "single studies"]),
        ({"one": {"source": ["Oslo", ""]}}, ["Oslo", "unnamed"]),
    ],
)
def test_a_source_is_no_part_of_a_split_no_patient_and_no_path(sets, expected):
    assert names_of(sets) == expected


def test_sources_can_be_renamed_and_joined():
    sets = {"ours": {}, "theirs": {}, "Smith": {"video": "a"}, "Jones": {"video": "b"}}
    assert names_of(sets, {"single studies": "Ours"}) == ["ours", "theirs"]
    assert names_of(sets, {"smith": "Oslo", "*": "home"}) == ["home", "Oslo"]
    for wrong, message in (({"our": "x"}, "sources are ours, single studies, theirs"), ({"ours": "a/b"}, "a word")):
        with pytest.raises(InputError, match=message):
            names_of(sets, wrong)


def test_a_column_that_names_each_frame_is_no_source(rows, tmp_path):
    table = read_table(saved(rows.assign(source=rows.index).drop(columns="hospital"), tmp_path / "all.csv"))
    assert set(table.frames["source"]) == {""} and "Not used in all.csv: source" in " ".join(table.notes)


@pytest.mark.parametrize("module", [FrameDataModule, MultiLabelDataModule])
def test_each_source_is_held_out_whole_and_no_patient_or_copy_crosses(rows, tmp_path, module):
    rows.loc[rows.index[:4], "hospital"] = "Nantes"  # a patient of Oslo
    copy = rows.iloc[-1:].assign(patient="p77", hospital="Nantes")
    copy["path"] = shutil.copy(copy["path"].item(), str(tmp_path / "copy.jpg"))
    root = saved(pd.concat([rows, copy]), tmp_path / "all.csv")
    for number, name in enumerate(["Kyushu", "Nantes", "Oslo"], 1):
        fold = module(root=root, split="source", fold=number).fold
        frames = fold.frames
        tested, learnt = frames["role"] == "test", frames["role"].isin(["train", "val"])
        assert tested.equals(frames["source"] == name) and fold.numbers == [1, 2, 3] and not fold.leakage.leaks
        assert all(set(frames[key][tested]).isdisjoint(frames[key][learnt]) for key in ("patient", "digest"))
        assert f"{name} is held out" in " ".join(fold.notes) and (frames["role"] == "").sum() < 30
    assert "--data.split source" in " ".join(module(root=root).fold.notes)
    with pytest.raises(InputError, match="needs two sources"):
        module(root=root, split="source", sources={"*": "ours"}).setup("fit")


@pytest.mark.parametrize("module", [FrameDataModule, MultiLabelDataModule])
@pytest.mark.parametrize("lacking", [["normal"], ["vascular", "inflammatory"]])
def test_a_one_sided_source_is_tested_on_but_not_trained_on(rows, tmp_path, module, lacking):
    root = saved(without(rows, "Kyushu", *lacking), tmp_path / "all.csv")
    fold = module(root=root, split="source", fold=2).fold
    assert set(fold.frames["role"][fold.frames["source"] == "Kyushu"]) == {""}
    remedy = {"Kyushu": "Oslo"}
    assert json.dumps(remedy) in " ".join(fold.summary())
    assert "Kyushu" in module(root=root, test_fraction=0, sources=remedy).fold.column("source", "train")
    assert set(module(root=root, split="source", fold=1).fold.column("source", "test")) == {"Kyushu"}


def test_data_that_cannot_spare_a_one_sided_source_is_refused_unless_an_earlier_release_began_the_run(rows, tmp_path):
    rows = without(without(rows[rows["hospital"] != "Kyushu"], "Oslo", "normal"), "Nantes", "vascular", "inflammatory")
    root = saved(rows, tmp_path / "all.csv")
    with pytest.raises(InputError, match=r'learn to tell the camera.*\{"\*": "ours"\}'):
        FrameDataModule(root).setup("fit")
    stored = migrated_config({"model": {"class_path": "DSCL"}, "data": {"root": root}, "trainer": {}}, "config.yaml")
    data = FrameDataModule(**stored["data"])
    assert (data.fold.frames["role"] != "").all() and data.training_batches().weights is None


def test_only_the_papers_recipes_draw_uneven_sources_as_they_are(rows, tmp_path):
    root = saved(without(rows, "Oslo", "vascular"), tmp_path / "all.csv")
    for name in ("ce", "dscl", "sampler", "probe", "fast", "strong"):
        data = FrameDataModule(root, **yaml.safe_load((EXPERIMENTS / f"{name}.yaml").read_text())["data"])
        assert (data.training_batches().weights is None) == (name not in ("fast", "strong"))


@pytest.mark.parametrize("module", [MultiLabelDataModule, UnlabelledDataModule])
def test_sources_are_evened_with_several_labels_and_beside_unlabelled_frames(rows, tmp_path, module):
    (tmp_path / "study").mkdir()
    for file in rows["path"][-9:]:
        shutil.copy(file, tmp_path / "study")
    root = saved(without(rows[rows["hospital"] != "Kyushu"], "Oslo", "vascular"), tmp_path / "all.csv")
    own = {"unlabelled": str(tmp_path / "study")} if module is UnlabelledDataModule else {}
    data = module(root=root, test_fraction=0, video_balance=0.5, **own)
    frames, weights = data.frames["train"], pd.Series(data.training_batches().weights)
    by_source = frames["source"].to_numpy()
    shares = (weights * (frames["label"] == "normal").to_numpy()).groupby(by_source).sum()
    shares /= weights.groupby(by_source).sum()
    assert shares["Oslo"] == pytest.approx(shares["Nantes"]) and (weights > 0).all()
    assert (frames["label"] == "").sum() == 9 * len(own)


@pytest.mark.slow
def test_cross_validation_by_source_has_a_row_for_each_at_its_own_threshold(rows, tmp_path, in_process):
    rows.loc[(rows["hospital"] == "Oslo") & (rows["label"] == "vascular"), "label"] = "polyp"
    oslo, others = (rows[(rows["hospital"] == "Oslo") == side] for side in (True, False))
    roots = [saved(oslo.drop(columns="hospital"), tmp_path / "<Oslo>.csv"), saved(others, tmp_path / "others.csv")]
    out, data = tmp_path / "cv", ["--data.root", json.dumps(roots), "--data.split", "source"]
    printed = wce("cv", *configs("ce", "overlays/demo"), *TINY, "--trainer.max_epochs", 1, *data, "--out", out)
    assert "No other source had polyp (20 frames)" in printed and "its own validation frames" in printed
    metrics, table = read_json(out / "metrics.json"), read_csv(out / "predictions.csv")
    assert list(metrics["by_source"]) == ["<Oslo>", "Kyushu", "Nantes"]
    for fold, (name, found) in enumerate(metrics["by_source"].items(), 1):
        own, alone = table[table["source"] == name], read_json(out / f"fold-{fold}" / "metrics.json")
        assert found["lesion_auroc"] == pytest.approx(roc_auc_score(own["label"] != "normal", own["lesion_score"]))
        assert metrics["operating_point"]["thresholds"][str(fold)] == alone["operating_point"]["threshold"]
        assert found["by_recording"] == pytest.approx(alone["by_recording"])
    assert read_results(out).metrics["operating_point"] == metrics["operating_point"]
    page = (out / "report.html").read_text()
    assert "&lt;Oslo&gt;, by patient" in page and str(tmp_path) not in page
    assert b"Oslo" not in (out / "fold-1" / "last.ckpt").read_bytes()
    wce("compare", out, out / "fold-1", "--out", tmp_path / "table")
    assert "cv: Kyushu, by patient" in (tmp_path / "table" / "compare.md").read_text()
    assert "Lesion AUROC by patient" in (tmp_path / "table" / "compare.md").read_text()
