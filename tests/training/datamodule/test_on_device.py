"""The path that feeds a GPU, run here on the CPU."""

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback
from scipy.stats import ks_2samp
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import fit, same_weights, save, wce
from tests.training.bare import FORMAT_1, SMALL, module, trainer
from wce_lightning.data.augmentation import Augmentation, Augmenter
from wce_lightning.data.frames.cache import FrameCache
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.training import tasks
from wce_lightning.training.datamodule.device_frames import DeviceFrames

CPU = torch.device("cpu")


@pytest.fixture
def ruler(tmp_path):
    """A frame whose red and green are each pixel's coordinates, so that a view shows where it was taken."""
    x, y = np.meshgrid(*[np.arange(80) * 2 + 20] * 2)
    file = save(tmp_path / "ruler.png", np.stack([x, y, np.full_like(x, 100)], 2).astype(np.uint8))
    return FrameCache([str(file)], Preprocessing(80, field_of_view=False), 0)


def measured(views):
    views = views.astype(float)
    gain = views[:, 24:40, 24:40, 2].mean((1, 2)) / 100
    place = views[..., :2] / gain[:, None, None, None]
    right = place[:, 24:40, 44:52].mean((1, 2)) - place[:, 24:40, 12:20].mean((1, 2))
    down = place[:, 44:52, 24:40].mean((1, 2)) - place[:, 12:20, 24:40].mean((1, 2))
    centre = place[:, 24:40, 24:40].mean((1, 2))
    return {
        "gain": gain,
        "side": np.hypot(*right.T),
        "angle": np.arctan2(*right.T),
        "mirrored": right[:, 0] * down[:, 1] < right[:, 1] * down[:, 0],
        "shift": np.hypot(*(centre - 99).T),
        "black": (views[..., 2] < 30).mean((1, 2)),
    }


def test_both_paths_draw_from_one_distribution(ruler):
    settings = Augmentation(0.4, vertical_flip=True, rotate=True, exposure=0.2)
    device = DeviceFrames(ruler, np.zeros(1, int), settings, 64, 2, 0, CPU)[[(0, 0, place) for place in range(300)]][0]
    loader = Augmenter(settings, 64)(ruler[0], (0,), 600)
    ours, theirs = measured(device.flatten(0, 1).numpy()), measured(loader)
    assert {name: ks_2samp(ours[name], theirs[name]).statistic < 0.11 for name in ours} == dict.fromkeys(ours, True)
    assert not device[:, 0].equal(device[:, 1])


def test_without_augmentation_both_paths_give_the_same_batches():
    plain = Augmentation(1, horizontal_flip=False)
    loaders = [module(augmentation=plain, on_device=choice).train_dataloader() for choice in (True, False)]
    for (frames, labels), (expected, their_labels) in zip(*loaders, strict=True):
        assert labels.equal(their_labels) and frames.shape == expected.shape
        assert (frames.float() - expected).abs().mean() < 2  # bilinear against area resampling


def test_resuming_on_the_device_is_exact(tmp_path):
    settings = ["--data.root", FORMAT_1 / "frames", "--data.on_device", "true", "--data.batch_size", 8]
    settings += ["--model.optimizer.schedule", "constant", "--model.optimizer.warmup", 0]
    fit("fast", tmp_path / "whole", *settings)
    fit("fast", tmp_path / "parts", *settings, "--trainer.max_epochs", 1)
    wce("fit", "--out", tmp_path / "parts", "--resume", "--trainer.max_epochs", 2)
    assert same_weights(tmp_path / "whole", tmp_path / "parts")


class Waits(TorchDispatchMode):
    """The operations whose result the host needs before it can go on, were their tensors on a GPU."""

    NAMES = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "aten.equal", "bincount", "is_nonzero")

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        masked = "aten.index" in str(operation) and any(
            getattr(one, "dtype", None) == torch.bool for one in (args[1] if isinstance(args[1], list) else ())
        )
        if masked or any(name in str(operation) for name in self.NAMES):
            self.found.append(str(operation))
        return operation(*args, **(kwargs or {}))


def waits_in_two_steps(task, tmp_path):
    class Counting(Callback):
        def on_train_batch_end(self, trainer, task, outputs, batch, index):
            if index in (0, 2):  # the first step also sets the optimiser up
                waits.__enter__() if index == 0 else waits.__exit__(None, None, None)

    waits = Waits()
    options = {"max_steps": 4, "limit_val_batches": 0, "enable_checkpointing": False, "callbacks": [Counting()]}
    trainer(tmp_path, **options).fit(task, module(batch_size=4, on_device=True))
    return waits.found


@pytest.mark.parametrize(("name", "settings"), [("OneStage", {"average": 0.1, "drop_path": 0.1}), ("DSCL", {})])
def test_a_training_step_never_waits_for_the_device(name, settings, tmp_path):
    assert waits_in_two_steps(getattr(tasks, name)(classes=module().classes, **SMALL, **settings), tmp_path) == []


def test_the_count_of_waits_sees_one(tmp_path):
    class Peeking(tasks.CrossEntropy):
        def losses(self, frames, labels):
            assert int(labels[0]) >= 0
            return super().losses(frames, labels)

    assert len(waits_in_two_steps(Peeking(classes=module().classes, **SMALL), tmp_path)) == 2


@pytest.mark.slow
def test_a_compiled_task_learns_the_same_and_compiles_only_its_training(tmp_path, monkeypatch):
    graphs, compile = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda call: compile(call, backend=lambda graph, _: graphs.append(graph) or graph)
    )
    settings = ["--data.root", FORMAT_1 / "frames", "--data.batch_size", 8]
    fit("ce", tmp_path / "plain", *settings)
    fit("ce", tmp_path / "compiled", *settings, "--model.compile", "true")
    assert len(graphs) == 1 and same_weights(tmp_path / "plain", tmp_path / "compiled")


def test_both_paths_change_colours_alike(ruler, monkeypatch):
    settings = Augmentation(1, horizontal_flip=False, exposure=0.3, colour=0.2, saturation=0.4, contrast=0.3)
    cameras, chance = Augmentation.cameras, np.array([[0.1, 0.9, 0.3, 0.6, 0.95, 0.05]])
    monkeypatch.setattr(Augmentation, "cameras", lambda self, _: cameras(self, chance))
    side = ruler.preprocessing.size
    device = DeviceFrames(ruler, np.zeros(1, int), settings, side, 1, 0, CPU)[[(0, 0, 0)]][0][0].numpy().astype(int)
    loader = Augmenter(settings, side)(ruler[0], (0,))
    assert np.abs(device - loader).max() <= 2 and np.abs(device - ruler[0]).mean() > 10
