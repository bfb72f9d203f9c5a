"""Lightning's own precisions and callbacks, and our moving average."""

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import EMAWeightAveraging, ModelCheckpoint, StochasticWeightAveraging
from pytorch_lightning.plugins.precision import MixedPrecision

from tests.helpers import fit, read_csv
from tests.training.bare import FORMAT_1, SMALL, module, trainer
from wce_lightning.calibration import Calibration
from wce_lightning.data.frames.identity import frame_id
from wce_lightning.inference.checkpoint import load_model, read_checkpoint
from wce_lightning.training.optimizers import Optimizer
from wce_lightning.training.tasks import CrossEntropy, OneStage, Triplet


def gallery_error(model, data):
    table = data.fold.frames
    files = dict(zip(map(frame_id, table["digest"].tolist()), table["file"], strict=True))
    frames = np.stack([model.preprocessing.load(files[one]) for one in model.gallery.ids])
    with torch.no_grad():
        return float((model.network(torch.from_numpy(frames)).embeddings - model.gallery.embeddings).norm(dim=1).max())


def test_sgd_survives_a_first_step_that_the_fp16_scaler_skips(tmp_path):
    data, scaler = module(), torch.amp.GradScaler("cpu", init_scale=2.0**100, backoff_factor=2.0**-95)
    task = CrossEntropy(classes=data.classes, **SMALL | {"optimizer": Optimizer("sgd", lr=0.001)})
    task.network.classifier.bias.register_hook(lambda gradient: gradient * scaler.get_scale() / 32)  # overflows once
    fitting = trainer(tmp_path, max_steps=3, plugins=[MixedPrecision("16-mixed", "cpu", scaler)], limit_val_batches=0)
    fitting.fit(task, data)
    assert scaler.get_scale() < 100 and not fitting.optimizers[0].defaults["fused"]
    assert max(float(weight.detach().abs().max()) for weight in task.parameters()) < 10


@pytest.mark.parametrize(("kind", "every"), [(Triplet, 1), (OneStage, 1), (OneStage, 5)])
def test_the_gallery_is_that_of_the_averaged_weights_that_are_saved(kind, every, tmp_path):
    data, steps = module(), ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=3, save_top_k=-1)
    task = kind(classes=data.classes, **SMALL | {"optimizer": Optimizer("adamw", 0.02, schedule="constant")})
    callbacks = [EMAWeightAveraging(decay=0.7), steps]
    trainer(tmp_path, max_epochs=3, check_val_every_n_epoch=every, callbacks=callbacks).fit(task, data)
    last = read_checkpoint(steps.best_model_path)
    assert any(not last["state_dict"][name].equal(raw) for name, raw in last["current_model_state"].items())
    stored = [model for model in map(load_model, tmp_path.glob("*.ckpt")) if model.gallery]
    assert stored and all(gallery_error(model, data) < 1e-3 for model in [*stored, task.eval().trained_model()])


def test_the_gallery_follows_stochastic_weight_averaging(tmp_path):
    data = module()
    task = OneStage(classes=data.classes, **SMALL)
    trainer(tmp_path, max_epochs=3, callbacks=[StochasticWeightAveraging(0.02, 1)]).fit(task, data)
    assert gallery_error(task.eval().trained_model(), data) < 1e-3


def test_the_moving_average_weighs_each_step_by_a_power_of_its_number(tmp_path):
    class Watch(Callback):
        def on_train_batch_end(self, trainer, task, *_):
            biases.append(task.network.classifier.bias.detach().clone())

    data, biases = module(), []
    task = CrossEntropy(classes=data.classes, average=0.5, **SMALL)
    trainer(tmp_path, max_epochs=3, callbacks=[Watch()]).fit(task, data)
    expected = sum(bias * (step**2 - (step - 1) ** 2) for step, bias in enumerate(biases, 1)) / len(biases) ** 2
    torch.testing.assert_close(load_model(*tmp_path.glob("checkpoints/*")).network.classifier.bias.detach(), expected)
    assert not torch.allclose(biases[-1], expected)


@pytest.mark.parametrize("precision", ["bf16-true", "64-true"])
@pytest.mark.parametrize("name", [pytest.param("dscl", marks=pytest.mark.slow), "fast", "lesion2vec"])
def test_true_precisions_train_a_model_that_opens(name, precision, tmp_path):
    settings = ["--trainer.precision", precision, "--trainer.max_epochs", 1, "--data.batch_size", 16]
    fit(name, tmp_path, "--data.root", FORMAT_1 / "frames", *settings)
    assert np.isfinite(read_csv(tmp_path / "metrics.csv")["train/loss"][1])
    assert gallery_error(load_model(tmp_path), module()) < (0.2 if precision == "bf16-true" else 1e-3)


def test_a_run_without_an_end_warms_up_over_an_epoch_and_then_keeps_its_rate():
    rates = [Optimizer(warmup=0.1).factor(step, 3, endless=True) for step in (0, 1, 2, 3, 10**6)]
    assert rates == [0.25, 0.5, 0.75, 1, 1]


def test_metrics_csv_holds_what_a_user_logs_in_the_epochs_that_log_it(tmp_path, monkeypatch):
    monkeypatch.setattr(CrossEntropy, "validation_step", lambda self, *_: self.log("val/x", 7.0, batch_size=1))
    settings = ["--trainer.max_epochs", 4, "--trainer.check_val_every_n_epoch", 2]
    fit("ce", tmp_path, "--data.root", FORMAT_1 / "frames", *settings)
    curves = read_csv(tmp_path / "metrics.csv")
    assert curves["val/x"].fillna(0).tolist() == [0, 0, 7, 0, 7]
    assert curves["val/accuracy"].notna().tolist() == [True, False, True, False, True]


def test_a_run_with_validation_turned_off_is_saved(tmp_path):
    fit("lesion2vec", tmp_path, "--data.root", FORMAT_1 / "frames", "--trainer.limit_val_batches", 0)
    model = load_model(tmp_path)
    assert gallery_error(model, module()) < 1e-3 and model.calibration == Calibration()
