"""Tasks and data modules under Lightning's own Trainer, with none of the command line's help."""

import shutil

import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch.utils.data import DataLoader, TensorDataset

from tests.helpers import picture, read_csv, read_json, wce
from tests.training.bare import FORMAT_1, SMALL, module, trainer
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import load_model, read_checkpoint
from wce_lightning.training import tasks
from wce_lightning.training.datamodule import FrameDataModule


def own_loader(count=12, size=32):
    """As torchvision gives them: floats from 0 to 1, channels first."""
    frames = np.stack([picture(seed, ("normal", "vascular")[seed % 2], size) for seed in range(count)])
    return DataLoader(TensorDataset(torch.tensor(frames).movedim(-1, 1) / 255, torch.arange(count) % 2), 6)


def equal(first, second):
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


@pytest.mark.parametrize("name", ["CrossEntropy", "OneStage", "DSCL", "SaliencySampling", "LinearProbe", "Triplet"])
def test_a_step_checkpoint_loads_and_scores_as_the_command_does(name, tmp_path):
    kind, data = getattr(tasks, name), module()
    own = {
        "LinearProbe": {"encoder": shutil.copytree(FORMAT_1 / "unfinished-dscl", tmp_path / "encoder")},
        "SaliencySampling": {"saliency_backbone": "test_resnet"},
    }
    steps = ModelCheckpoint(tmp_path / "steps", "{step}", every_n_train_steps=1, save_top_k=-1)
    trainer(tmp_path, max_steps=2, callbacks=[steps]).fit(
        kind(classes=data.classes, **SMALL, **own.get(name, {})), data
    )
    shutil.rmtree(tmp_path / "encoder", ignore_errors=True)
    file = tmp_path / "steps" / "step=1.ckpt"
    task, scoring = kind.load_from_checkpoint(file), trainer(tmp_path)
    (validated,), (tested,) = scoring.validate(task, module()), scoring.test(task, module())
    probabilities = torch.cat(scoring.predict(task, module()))
    assert equal(task.state_dict(), read_checkpoint(file)["state_dict"])

    wce("test", file, "--out", tmp_path / "tested")
    prefix, metrics = "knn_" * task.needs_gallery, read_json(tmp_path / "tested" / "metrics.json")
    for score in ("accuracy", "balanced_accuracy", "macro_f1"):
        assert tested[f"test/{prefix}{score}"] == pytest.approx(metrics[score])
    assert tested[f"test/{prefix}lesion_auroc"] == pytest.approx(metrics["lesion_auroc"])
    assert tested[f"test/{prefix}lesion_specificity"] == pytest.approx(metrics["operating_point"]["specificity"])
    assert tested[f"test/{prefix}recall_normal"] == pytest.approx(metrics["recall"]["normal"])
    assert f"{validated[f'val/{prefix}accuracy']:.3f}" == wce("validate", file).partition("Accuracy")[2].split()[0]
    expected = read_csv(tmp_path / "tested" / "predictions.csv")[[f"p_{one}" for one in data.classes]]
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


def test_starting_weights_are_loaded_once_and_only_to_train(tmp_path):
    data, start = module(), tasks.CrossEntropy(classes=["a", "b"], **SMALL).network.encoder.model.state_dict()
    torch.save(start, tmp_path / "start.pt")
    task = tasks.CrossEntropy(
        classes=data.classes, weights=tmp_path / "start.pt", **SMALL | {"optimizer": {"name": "adamw", "lr": 0}}
    )
    trainer(tmp_path, max_steps=1).fit(task, data)
    assert task.network.encoder.model.conv1[0].weight.equal(start["conv1.0.weight"])
    (tmp_path / "start.pt").unlink()
    (file,) = tmp_path.glob("checkpoints/*.ckpt")
    trainer(tmp_path, max_steps=1, enable_checkpointing=False).fit(tasks.CrossEntropy.load_from_checkpoint(file), data)
    again = tasks.CrossEntropy(classes=data.classes, weights=tmp_path / "start.pt", **SMALL)
    trainer(tmp_path, max_steps=2, enable_checkpointing=False).fit(again, data, ckpt_path=file)


@pytest.mark.parametrize(("run", "name"), [("run", "CrossEntropy"), ("fast", "OneStage"), ("unfinished-dscl", "DSCL")])
def test_a_run_of_format_1_loads_as_its_task(run, name):
    task = getattr(tasks, name).load_from_checkpoint(FORMAT_1 / run)
    assert equal(task.state_dict(), read_checkpoint(FORMAT_1 / run)["state_dict"])


def test_classes_in_another_order_are_refused(tmp_path):
    data = module()
    task = tasks.CrossEntropy(classes=data.classes[::-1], **SMALL)
    for stage in ("fit", "validate", "test", "predict"):
        with pytest.raises(InputError, match="in that order"):
            getattr(trainer(tmp_path, max_steps=1), stage)(task, datamodule=data)


@pytest.mark.parametrize("validation", ["own", "none", "off"])
@pytest.mark.parametrize("name", ["OneStage", "Triplet"])
def test_a_users_own_loaders_give_a_model_that_predicts(name, validation, tmp_path):
    task = getattr(tasks, name)(classes=["normal", "vascular"], class_weights=1, **SMALL)
    fitting = trainer(tmp_path, max_epochs=1, limit_val_batches=0 if validation == "off" else None)
    fitting.fit(task, own_loader(), None if validation == "none" else own_loader(8))
    stored = load_model(*tmp_path.glob("checkpoints/*.ckpt"))
    assert len(stored.gallery.labels) == 12 and not stored.preprocessing.field_of_view
    assert (stored.calibration.curve is not None) == (validation == "own")
    assert torch.cat(fitting.predict(task, own_loader(8))).sum(1) == pytest.approx(np.ones(8))


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (-torch.ones(4, 3, 32, 32), "from 0 to 1"),
        (torch.ones(4, 3, 24, 24), "24 x 24"),
        (torch.ones(4, 1, 32, 32), "RGB"),
    ],
)
def test_batches_that_would_be_misread_are_refused(frames, message, tmp_path):
    loader = DataLoader(TensorDataset(frames, torch.arange(4) % 2), 4)
    with pytest.raises(InputError, match=message):
        trainer(tmp_path, max_steps=1).fit(tasks.CrossEntropy(classes=["a", "b"], **SMALL), loader)


def test_a_data_modules_loaders_bring_its_split_along(tmp_path):
    data = module()
    task = tasks.CrossEntropy(classes=data.classes, **SMALL)
    trainer(tmp_path, max_steps=1).fit(task, data.train_dataloader(), data.val_dataloader())
    assert task.origin.fingerprints == data.fold.fingerprints
    trained = set(data.frames["train"]["group"])
    other = next(
        one for one in (module(fold=fold) for fold in data.fold.numbers) if set(one.frames["test"]["group"]) <= trained
    )
    with pytest.raises(InputError, match="trained on all of these test frames"):
        trainer(tmp_path).test(task, other)


def test_test_frames_are_opened_only_to_test(monkeypatch):
    data, opened, load = module(cache_gb=0), [], Preprocessing.load
    held = set(data.frames["test"]["file"])
    monkeypatch.setattr(Preprocessing, "load", lambda self, file: opened.append(file) or load(self, file))
    data.setup("fit")
    assert list(data.train_dataloader()) and list(data.val_dataloader()) and not held & set(opened)
    opened.clear()
    data.setup("test")
    assert list(data.test_dataloader()) and set(opened) == held


def test_a_logger_gets_the_scores_and_what_the_user_logs(tmp_path):
    class Logging(tasks.CrossEntropy):
        def validation_step(self, batch, batch_idx):
            self.log("val/x", 7.0, batch_size=1)

    data = module()
    fitting = trainer(tmp_path, max_epochs=1, logger=CSVLogger(tmp_path, "", ""))
    fitting.fit(Logging(classes=data.classes, **SMALL), data)
    logged = read_csv(tmp_path / "metrics.csv").max()
    assert logged["val/x"] == 7 and logged[["val/accuracy", "train/loss"]].notna().all()
    stored = read_checkpoint(*tmp_path.glob("checkpoints/*.ckpt"))
    assert stored["hyper_parameters"]["optimizer"]["lr"] == 0.003
    assert FrameDataModule(**stored["datamodule_hyper_parameters"]).fold.fingerprints == data.fold.fingerprints
