"""A user's own network is rebuilt from a checkpoint, but only by code that the user has imported."""

import sys

import numpy as np
import pytest
from torch import nn

from tests.untrained import batch, model_of
from wce_lightning.errors import InputError
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.rebuilding import KNOWN_TASKS
from wce_lightning.models.network import KNOWN_NETWORKS, Architecture, Network, qualified_name

SMALL = Architecture("test_resnet", 32, 3)


class TwoLayers(Network):
    def __init__(self, architecture, hidden=4):
        super().__init__(architecture)
        self.classifier = nn.Sequential(nn.Linear(self.encoder.width, hidden), nn.Tanh(), nn.Linear(hidden, 3))


class Doubled(nn.Linear):
    """It has the same weights as a plain head, and other outputs."""

    def forward(self, features):
        return 2 * super().forward(features)


def with_doubled_head(hyper_parameters):
    network = Network(Architecture(hyper_parameters["backbone"], 32, 3))
    network.classifier = Doubled(network.encoder.width, 3)
    return network


def survives(model, file):
    model.save(file)
    return np.array_equal(*(TorchPredictor(one).run(batch()).probabilities for one in (model, load_model(file))))


def test_a_subclass_is_built_with_its_arguments(tmp_path, monkeypatch):
    assert survives(model_of(TwoLayers(SMALL, hidden=7)), tmp_path / "m.ckpt")
    monkeypatch.delitem(KNOWN_NETWORKS, qualified_name(TwoLayers))
    with pytest.raises(InputError, match=f"`import {__name__}`"):
        load_model(tmp_path / "m.ckpt")


def test_a_replaced_head_is_built_by_its_task_and_never_imported(tmp_path, monkeypatch):
    (tmp_path / "stranger.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    built_by = "stranger.Task", {"backbone": "test_resnet"}
    model = model_of(with_doubled_head(built_by[1]), built_by=built_by)
    with pytest.raises(InputError, match="`import stranger`"):
        survives(model, tmp_path / "m.ckpt")
    assert "stranger" not in sys.modules
    monkeypatch.setitem(KNOWN_TASKS, "stranger.Task", with_doubled_head)
    assert survives(model, tmp_path / "m.ckpt")


def test_a_task_with_a_plain_network_needs_no_import(tmp_path):
    assert survives(model_of(Network(SMALL), built_by=("stranger.Task", {})), tmp_path / "m.ckpt")
