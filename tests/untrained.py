"""Models with chosen weights and no training, around the stored run's classes and origin."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from tests.helpers import picture
from wce_lightning.calibration import Calibration
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.models.network import Architecture, Network

STORED = Path(__file__).parent / "fixtures" / "format-1"
CLASSES = ["inflammatory", "normal", "vascular"]

_stored = cache(lambda: load_model(STORED / "run"))


def model_of(network, **fields):
    preprocessing = replace(_stored().preprocessing, size=network.architecture.image_size)
    return replace(_stored(), **{"network": network.eval(), "preprocessing": preprocessing, "gallery": None, **fields})


def untrained(backbone="test_resnet", size=32, seed=0, **architecture):
    torch.manual_seed(seed)
    network = Network(Architecture(backbone, size, len(CLASSES), **architecture))
    torch.nn.init.normal_(network.classifier.weight, std=0.5)
    return model_of(network)


def batch(count=3, size=32, seed=0):
    return np.stack([picture(seed + number, CLASSES[number % 3], size) for number in range(count)])


def cross_validation(folder, models, curve=None):
    """A folder as `wce cv` leaves it, as far as using it as a model goes."""
    for fold, model in enumerate(models, 1):
        model.save(folder / f"fold-{fold}" / "last.ckpt")
        (folder / f"fold-{fold}" / "metrics.json").write_text("{}")
    (folder / "cv.json").write_text(json.dumps({"folds": list(range(1, len(models) + 1))}))
    (folder / "metrics.json").write_text(json.dumps({"model_calibration": Calibration(curve=curve).record()}))
    return folder
