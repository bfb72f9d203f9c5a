"""Run as a program: uses the named recipes on the pretend GPU, and writes what `test_second_device.py` checks."""

import gc
import json
import sys
import traceback
from functools import partial
from pathlib import Path

import torch
from pytorch_lightning.callbacks import LambdaCallback

from tests import pretend_gpu
from tests.helpers import FIXTURES, fit, wce
from tests.training.bare import SMALL, module, trainer
from wce_lightning.inference.backends import pytorch
from wce_lightning.training.tasks import CrossEntropy, OneStage

FRAMES = FIXTURES / "format-2" / "frames"
ON_DEVICE = ["--trainer.strategy", '{"class_path": "tests.pretend_gpu.Strategy"}', "--trainer.accelerator", "auto"]
BRIEFLY = ["--trainer.max_epochs", 1, "--trainer.limit_train_batches", 2, "--data.num_workers", 0]


class ForgetsTheDevice(CrossEntropy):
    def losses(self, frames, labels):
        return super().losses(frames, labels + torch.zeros(len(labels), dtype=torch.long))


class ReadsWithNumpy(CrossEntropy):
    def evaluate_batch(self, batch):
        outputs = super().evaluate_batch(batch)
        outputs.logits.numpy()
        return outputs


def operations(call, *args):
    before = pretend_gpu.DeviceTensor.operations
    call(*args)
    return pretend_gpu.DeviceTensor.operations - before


def use_recipe(folder, name):
    """Return how many operations each command left to the device."""
    run = folder / name
    source = {
        "probe": ["--model.encoder", folder / "dscl"],
        "distil": ["--data.root", FRAMES, "--model.teacher", folder / "ce"],
        "multilabel": ["--data.root", FIXTURES / "format-2" / "several-labels.csv"],
    }.get(name, ["--data.root", FRAMES])
    feeding = ["--data.on_device", name != "ce"]  # one recipe takes its batches from the CPU
    return {
        "fit": operations(fit, name, run, *source, *ON_DEVICE, *BRIEFLY, *feeding),
        "test": operations(wce, "test", run),
        "predict": operations(wce, "predict", run, FRAMES, "--out", run / "predicted" / "predictions.csv"),
    }


def bare_trainer(folder, **options):
    on_device = {"accelerator": "auto", "strategy": pretend_gpu.Strategy()}
    return trainer(folder, max_steps=1, enable_checkpointing=False, **on_device | options)


def use_bare_trainer(folder):
    """Return the pixels on the device during a fit, and after it while its Trainer is still there."""
    data, found = module(on_device=True, num_workers=0), {}
    counting = LambdaCallback(on_train_batch_end=lambda *_: found.update(held=pretend_gpu.pixels_held()))
    task, own = OneStage(classes=data.classes, average=0.1, **SMALL), bare_trainer(folder, callbacks=counting)
    own.fit(task, data)
    found |= {
        "left": pretend_gpu.pixels_held(),
        "training pixels": len(data.cache("train")) * data.cache("train")[0].size,
    }
    own.test(task, data, verbose=False)
    return found | {"predicted": sum(map(len, own.predict(task, data))), "frames": len(data.labels["test"])}


def use_faulty_task(folder, kind):
    data = module(num_workers=0)
    bare_trainer(folder, accelerator="cpu", strategy="auto").fit(kind(classes=data.classes, **SMALL), data)
    try:
        bare_trainer(folder).fit(kind(classes=data.classes, **SMALL), data)
    except (RuntimeError, TypeError) as error:
        return {"refusal": str(error)}
    return {"refusal": ""}


def outcome(case):
    try:
        return case()
    except Exception:
        return {"error": traceback.format_exc()}


if __name__ == "__main__":
    gc.freeze()  # so that no collection walks through the libraries again
    folder = Path(sys.argv[1])
    pytorch.choose_device = lambda name: pretend_gpu.DEVICE
    cases = {name: partial(use_recipe, folder, name) for name in sys.argv[2:]}
    cases["bare"] = partial(use_bare_trainer, folder)
    cases |= {kind.__name__: partial(use_faulty_task, folder, kind) for kind in (ForgetsTheDevice, ReadsWithNumpy)}
    (folder / "outcomes.json").write_text(json.dumps({name: outcome(case) for name, case in cases.items()}))
