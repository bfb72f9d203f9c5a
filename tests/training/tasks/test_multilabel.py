"""Several labels a frame, from a folder in Galar's layout through every command."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score
from torch.utils.data import DataLoader, TensorDataset

from tests.helpers import fit, fit_args, read_csv, read_json, refused, wce
from tests.training.bare import trainer
from wce_lightning.data.phantom_galar import write_galar
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits import fold
from wce_lightning.data.table import frame_table
from wce_lightning.inference.predictor import Predictor
from wce_lightning.training.datamodule import split_frames
from wce_lightning.training.multilabel import MultiLabelDataModule
from wce_lightning.training.tasks import MultiLabel
from wce_lightning.vocabulary import SECTIONS

LABELS = ["angiectasia", "bubbles", "ileocecal valve", "polyp", "pylorus", "ulcer", "z-line"]
SHORT = ["--data.split", "official", "--data.views_per_epoch", "96", "--trainer.check_val_every_n_epoch", "1"]


@pytest.fixture(scope="session")
def galar(shared):
    return shared("small-galar", lambda folder: write_galar(folder, (1, 2, 3, 4, 61, 62), frames=80, size=32))


@pytest.fixture(scope="session")
def run(shared, galar):
    def make(folder):
        fit("multilabel", folder, "--data.root", galar, *SHORT)
        wce("test", folder)

    return shared("galar-run", make)


def task(classes, **options):
    return MultiLabel(classes=classes, image_size=32, backbone="test_resnet", whiten=False, rotations=1, **options)


def test_the_loss_is_that_of_a_plain_loop_over_known_labels():
    torch.manual_seed(0)
    model, frames = task(["ulcer", "dirt", "stomach", "colon"]).eval(), torch.randint(256, (3, 1, 32, 32, 3)).byte()
    torch.nn.init.normal_(model.network.classifier.weight)
    marks = torch.tensor([[1, -1, 0, 1], [0, 1, -1, -1], [-1, -1, 1, 0]], dtype=torch.int8)
    logits, expected = model(frames).logits.double(), 0
    for row, scores in zip(marks.tolist(), logits, strict=True):
        chances = [*scores[:2].sigmoid(), *scores[2:].softmax(0)]
        expected -= sum(chance.log() for mark, chance in zip(row, chances, strict=True) if mark == 1)
        expected -= sum((1 - chance).log() for mark, chance in zip(row[:2], chances, strict=False) if mark == 0)
    assert sum(model.losses(frames, marks).values()).item() == pytest.approx(expected.item() / 3, rel=1e-4)
    sum(model.losses(frames, torch.full_like(marks, -1)).values()).backward()
    assert not model.network.classifier.weight.grad.any()


def test_the_test_scores_follow_from_galars_files_and_the_stored_thresholds(run, galar):
    metrics, table, model = read_json(run / "metrics.json"), read_csv(run / "predictions.csv"), Predictor.load(run)
    assert metrics["classes"] == list(model.classes) == [*LABELS, *SECTIONS] and model.classes.independent == len(
        LABELS
    )
    thresholds = dict.fromkeys(LABELS, 0.5) | model.calibration.label_thresholds
    assert metrics["thresholds"] == {"1": thresholds} and metrics["frames"] == 160
    files = [read_csv(galar / "Galar_labels_and_metadata" / "Labels" / f"{study}.csv") for study in (61, 62)]
    for name in LABELS:
        true, given = np.concatenate([file[name] for file in files]), table[f"p_{name}"]
        assert table[f"true_{name}"].tolist() == true.tolist()
        if true.any():
            assert metrics["average_precision"][name] == pytest.approx(average_precision_score(true, given), abs=1e-3)
            assert metrics["f1"][name] == pytest.approx(f1_score(true, given >= thresholds[name]))
    assert table[[f"p_{name}" for name in SECTIONS]].sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)


def test_thresholds_come_from_the_validation_frames(run, galar):
    data, model = MultiLabelDataModule(root=str(galar), split="official", val_fraction=0.2), Predictor.load(run)
    probabilities = model.run_files(data.frames["val"]["file"].tolist()).probabilities
    for name, true, given in zip(LABELS, data.labels["val"].T, probabilities.T, strict=False):
        chosen = model.calibration.label_thresholds.get(name)
        assert given.min() - 1e-4 <= chosen <= given[true == 1].max() + 1e-4 if true.any() else chosen is None


def test_report_predict_and_scan(run, galar, tmp_path):
    wce("report", run, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for part in ("Mean average precision", "Lesion specificity", "Weakest class", "Model card", "Reporting checklists"):
        assert part in page
    assert f"{read_json(run / 'metrics.json')['operating_point']['specificity']:.3f}" in page
    assert (tmp_path / "figures" / "labels.pdf").exists()
    wce("predict", run, galar / "61", "--out", tmp_path / "p.csv")
    predicted, tested = (
        read_csv(file).filter(regex="^p_")[:80] for file in (tmp_path / "p.csv", run / "predictions.csv")
    )
    assert predicted.to_numpy() == pytest.approx(tested.to_numpy(), abs=1e-4)
    assert "lesion sensitivity of" in wce("scan", run, galar / "61", "--out", tmp_path, "--sensitivity", "0.5")
    events = read_json(tmp_path / "events.json")["videos"][0]["events"]
    assert {name for event in events for name in event["label"]} & set(SECTIONS)


def test_other_data_is_scored_on_the_labels_that_it_shares(run, galar, tmp_path):
    rows = [f"{galar}/61/frame_000{100 + 5 * n}.PNG,{('Ulcer;worm', 'normal')[n % 2]},p{n // 4}" for n in range(8)]
    rows.append(f"{galar}/1/frame_000100.PNG,normal,9")
    (tmp_path / "theirs.csv").write_text("\n".join(["path,label,patient", *rows]))
    said = wce("test", run, "--data.root", tmp_path / "theirs.csv", "--out", tmp_path / "out")
    metrics = read_json(tmp_path / "out" / "metrics.json")
    assert (metrics["frames"], metrics["left_out"], metrics["unmatched"]) == (8, 1, {"worm": 4}) and "worm (4" in said
    assert metrics["support"]["ulcer"] == 4
    assert [metrics["unknown"][name] for name in ("ulcer", "polyp", "bubbles", "colon")] == [0, 4, 8, 8]


class OwnReader(MultiLabelDataModule):
    def read(self):
        table = read_frames(f"{self.root}/manifest.csv")
        rows = table.frames[["path", "label", "patient", "mask"]]
        return frame_table(self.root, pd.concat([rows, rows[::3].assign(label="bubbles")]), "mine")


@pytest.mark.slow
def test_a_data_module_with_its_own_reader_is_tested_and_has_its_saliency_scored(frames, tmp_path):
    data = OwnReader(root=str(frames), image_size=32)
    fitting = trainer(tmp_path, max_steps=1)
    fitting.fit(task(data.classes), data)
    (saved,) = tmp_path.glob("checkpoints/*.ckpt")
    wce("test", saved, "--out", tmp_path / "tested")
    metrics = read_json(tmp_path / "tested" / "metrics.json")
    assert list(metrics["support"].values()) == (data.labels["test"] == 1).sum(0).tolist()
    assert metrics["split"].startswith("mine") and metrics["support"]["bubbles"] == 10
    wce("saliency", saved, "--out", tmp_path / "maps")
    assert read_json(tmp_path / "maps" / "saliency-test.json")["frames"] == 20


def test_a_task_and_data_for_different_kinds_of_label_are_refused(galar, tmp_path):
    for experiments, flags in (
        ("multilabel", ["--model", "wce_lightning.training.tasks.OneStage"]),
        ("fast", ["--model", "wce_lightning.training.tasks.MultiLabel"]),
    ):
        assert "do not go together" in refused(*fit_args(experiments, tmp_path / "run", "--data.root", galar, *flags))


def test_a_plain_trainer_fits_it_on_a_users_own_batches(tmp_path):
    marks = torch.tensor([[1, 0, 1, 0], [0, -1, 0, 1]] * 4)
    loader = DataLoader(TensorDataset(torch.rand(8, 3, 32, 32, generator=torch.Generator().manual_seed(0)), marks), 4)
    fitting = trainer(tmp_path, max_epochs=1)
    fitting.fit(task(["ulcer", "dirt", "stomach", "colon"], class_weights=0.5), loader, loader)
    saved = fitting.checkpoint_callback.best_model_path
    assert list(Predictor.load(saved).calibration.label_thresholds) == ["ulcer"]
    assert MultiLabel.load_from_checkpoint(saved).classes.independent == 2


@pytest.mark.slow
def test_large_data_is_neither_read_nor_cached_and_is_found_again_after_a_move(galar, tmp_path, monkeypatch):
    for module in (split_frames, fold):
        monkeypatch.setattr(module, "MAX_FRAMES", 100)
    data = MultiLabelDataModule(root=str(galar), val_frames=30)
    data.setup("fit")
    assert data.cache("train").stored == 0 and len(data.labels["val"]) == 30
    assert data.info().validation_weights.min() >= 1
    fit("multilabel", tmp_path / "run", "--data.root", galar, *SHORT, "--data.val_frames", "30")
    moved = shutil.copytree(galar, tmp_path / "moved")
    wce("test", tmp_path / "run", "--data.root", moved)
    assert read_json(tmp_path / "run" / "metrics.json")["frames"] == 160


@pytest.mark.slow
def test_cross_validation_pools_folds_and_gives_a_final_model_its_thresholds(galar, tmp_path, in_process):
    settings = ["--data.root", galar, "--data.split", "grouped", "--data.folds", "2", "--data.views_per_epoch", "48"]
    said = wce("cv", *fit_args("multilabel", tmp_path / "cv", *settings)[1:])
    metrics = read_json(tmp_path / "cv" / "metrics.json")
    assert metrics["frames"] == 320  # studies 61 and 62 are Galar's own test set
    assert list(metrics["thresholds"]) == ["1", "2"] and "Over folds" in said
    assert len(metrics["over_folds"]["mean_average_precision"]["values"]) == 2
    final = ["--data.test_fraction", "0", "--data.val_fraction", "0", "--model.calibration", tmp_path / "cv"]
    assert "may not hold" not in fit("multilabel", tmp_path / "final", *settings, *final)
    table = read_csv(tmp_path / "cv" / "predictions.csv")
    for name, chosen in Predictor.load(tmp_path / "final").calibration.label_thresholds.items():
        true, given = table[f"true_{name}"].to_numpy(), table[f"p_{name}"].to_numpy()
        calls = given >= given[true == 1][:, None]
        best = (2 * calls @ true / (calls.sum(1) + true.sum())).max()
        assert f1_score(true, given >= chosen) == pytest.approx(best)


@pytest.mark.slow
def test_an_export_keeps_the_labels_and_their_thresholds(run, galar, tmp_path):
    wce("export", run, "--out", tmp_path / "model.onnx")
    ours, exported = Predictor.load(run, precision="full"), Predictor.load(tmp_path / "model.onnx")
    assert (exported.classes, exported.calibration) == (ours.classes, ours.calibration)
    files = sorted(map(str, (galar / "61").iterdir()))[:8]
    assert exported.run_files(files).probabilities == pytest.approx(ours.run_files(files).probabilities, abs=1e-3)
