"""Run as a program: each rank does its share, and rank 0 saves what `test_ddp.py` compares."""

import json
import sys
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch

from tests.helpers import fit_args, picture
from wce_lightning.cli import main
from wce_lightning.data.sources.own_readers import CLEANED
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.tasks import DSCL, Triplet

TASKS = {"dscl": DSCL, "triplet": Triplet}
EXPERIMENTS = ("dscl", "probe", "ce", "fast", "sampler", "lesion2vec")


def task_and_batch(name):
    """In eval mode, since BatchNorm on a CPU sees only its own rank's frames."""
    torch.manual_seed(0)
    task = TASKS[name](classes=["a", "b", "c"], image_size=32, backbone="test_resnet").eval()
    frames = torch.from_numpy(np.stack([picture(seed) for seed in range(8)]))[:, None]
    return task, frames, torch.tensor([0, 0, 0, 1, 1, 2, 2, 0])


class Step(pl.LightningModule):
    def __init__(self, task, file):
        super().__init__()
        self.task, self.file = task, file
        task.record = lambda *_: None  # only the outer module may log

    def training_step(self, batch):
        return sum(self.task.losses(*(part.chunk(2)[self.global_rank] for part in batch)).values())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0)

    def on_after_backward(self):
        if self.global_rank == 0:
            torch.save({name: weight.grad for name, weight in self.task.named_parameters()}, self.file)


if __name__ == "__main__":
    frames, folder = map(Path, sys.argv[1:])
    two = ["--trainer.devices", "2", "--trainer.accelerator", "cpu"]
    for name in EXPERIMENTS:
        source = ["--model.encoder", folder / "dscl"] if name == "probe" else ["--data.root", frames]
        assert main(fit_args(f"{name} overlays/ddp", folder / name, *source, *two, "--data.num_workers", 0)) == 0
    options = {"logger": False, "enable_checkpointing": False, "use_distributed_sampler": False}
    task = Triplet.load_from_checkpoint(folder / "lesion2vec")
    trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", **options)
    settings = {name: value for name, value in task.origin.settings.items() if name != CLEANED}
    (scores,) = trainer.test(task, FrameDataModule(**settings), verbose=False)
    if trainer.is_global_zero:
        (folder / "two.json").write_text(json.dumps(scores))
        assert main(["test", str(folder / "lesion2vec"), "--out", str(folder / "first-rank")]) == 0
    for name in TASKS:
        task, *batch = task_and_batch(name)
        trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=1, **options)
        trainer.fit(Step(task, folder / f"{name}.pt"), torch.utils.data.DataLoader([batch], batch_size=None))
