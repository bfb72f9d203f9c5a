"""How much of a device's speed `wce fit` gets, with the shipped configs."""

import time

import pytest
import torch

from tests.benchmarks.measure import at_least
from tests.helpers import configs, wce
from wce_lightning.data.phantom import write_phantom
from wce_lightning.inference.backends.precision import fast_half
from wce_lightning.training.hardware import device_type
from wce_lightning.training.tasks import Task

DEVICE = device_type()


def now():
    if DEVICE != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


@pytest.mark.parametrize(("name", "steps"), [("fast", 24), ("strong", 4), ("dscl", 2)])
def test_fit_against_its_bare_step(tmp_path, monkeypatch, name, steps):
    """After each epoch, as many bare steps run on its last batch. The first of the three epochs is a warm-up."""
    steps, fitting, bare, state = steps if DEVICE == "cpu" else 60, [], [], {}

    def keep(task, outputs, batch, index):
        if index == steps - 1:
            fitting.append(now() - state["started"])
            optimizer, started = task.trainer.optimizers[0], now()
            for _ in range(steps):
                optimizer.zero_grad()
                with task.trainer.precision_plugin.train_step_context():
                    loss = sum(task.losses(*batch).values())
                loss.backward()
                optimizer.step()
            bare.append(now() - started)

    monkeypatch.setattr(Task, "on_train_epoch_start", lambda task: state.update(started=now()))
    monkeypatch.setattr(Task, "on_train_batch_end", keep)
    data = write_phantom(tmp_path / "data", patients=15 if DEVICE == "cpu" else 75, size=320)
    settings = ["--model.pretrained", "false", "--model.gallery_per_class", 1, "--data.root", data]
    settings += ["--trainer.max_epochs", 3, "--trainer.limit_train_batches", steps, "--trainer.limit_val_batches", 0]
    settings += ["--data.batch_size", 4] if (name, DEVICE) == ("dscl", "cpu") else []  # 32 fit in no laptop
    wce("fit", *configs(name), *settings, "--out", tmp_path / "run")
    share = sum(bare[1:]) / sum(fitting[1:])
    cpu_bound = 0.85 if fast_half("cpu") else 0.9  # bf16 shortens the step, and not the augmenting before it
    at_least(f"wce fit with {name}.yaml on {DEVICE}", share, cpu_bound if DEVICE == "cpu" else 0.8)
