"""The defaults of releases 0.1.0 and 0.2.0, which fill the gaps in what they stored. Never change these values.

A setting that came later has the value that does what those releases did, so one table serves both formats.
"""

from collections.abc import Mapping
from typing import Any

_OPTIMIZER = {
    "name": "sgd",
    "lr": 0.01,
    "head_lr": None,
    "saliency_lr": None,
    "map_lr": 0.0001,
    "momentum": 0.9,
    "weight_decay": 0.0005,
    "schedule": "cosine",
    "warmup": 0.0,
    "layer_decay": 1.0,
    "decay_norms": True,
}
_TASK = {
    "backbone": "resnet50",
    "pretrained": False,
    "weights": None,
    "optimizer": _OPTIMIZER,
    "class_weights": 0.0,
    "label_smoothing": 0.0,
    "checkpoint_activations": False,
    "gallery_per_class": 500,
    "average": 0.0,
    "calibration": None,
    "compile": False,
}
_ONE_STAGE = _TASK | {
    "stages": 3,
    "whiten": True,
    "rotations": 4,
    "second_view": None,
    "contrastive_weight": 0.25,
    "temperature": 0.07,
    "mirrors": False,
    "drop_path": 0.0,
    "head_norm": False,
    "winograd": True,
    "local_evidence": False,
    "peaks": False,
}
_DSCL = _TASK | {
    "temperature": 0.07,
    "decoupled": True,
    "augmentor": True,
    "views": 5,
    "anchors": "all",
    "saliency_backbone": None,
    "saliency_temperature": 0.1,
    "projection_size": 128,
    "maps": "contrastive",
    "as_authors": False,
    "winograd": True,
}
_TRIPLET = _TASK | {
    "embedding_size": 128,
    "margin": 0.2,
    "distance": "squared",
    "mining": "all",
    "pairs": False,
    "normalize": True,
}
TASKS: dict[str, dict[str, Any]] = {
    "Task": _TASK,
    "CrossEntropy": _TASK,
    "LinearProbe": _TASK,
    "SaliencySampling": _TASK | {"saliency_backbone": "resnet18"},
    "DSCL": _DSCL,
    "Triplet": _TRIPLET,
    "OneStage": _ONE_STAGE,
    "MultiLabel": _ONE_STAGE,
    "Student": _ONE_STAGE | {"softening": 2.0, "label_weight": 0.25},
}

_AUGMENTATION = {
    "crop_area": 0.8,
    "horizontal_flip": True,
    "vertical_flip": False,
    "rotate": False,
    "simclr": False,
    "exposure": 0.0,
    "colour": 0.0,
    "steps": None,
    "saturation": 0.0,
    "contrast": 0.0,
}
_DATA = {
    "root": "data",
    "split": "grouped",
    "fold": None,
    "folds": 5,
    "test_fraction": None,
    "val_fraction": 0.1,
    "split_seed": 0,
    "label_map": None,
    "unseen": None,
    "image_size": 224,
    "source_size": 512,
    "field_of_view": True,
    "center_crop": 1.0,
    "batch_size": 32,
    "augmentation": _AUGMENTATION,
    "balance": 0.0,
    "frames_per_class": None,
    "views_per_epoch": None,
    "num_workers": None,
    "cache_gb": 20.0,
    "columns": None,
    "roles": None,
    "keep_split": None,
    "on_device": None,
    "video_balance": 0.0,
    "source_balance": False,
    "sources": {"*": "all"},
}
DATA_MODULES: dict[str, dict[str, Any]] = {
    "FrameDataModule": _DATA,
    "MultiLabelDataModule": _DATA | {"val_frames": 20_000},
    "UnlabelledDataModule": _DATA | {"unlabelled": None, "per_study": 2000},
}

ARCHITECTURE = {
    "classes": 0,
    "embedding_size": 0,
    "normalize": True,
    "sampler": None,
    "whiten": False,
    "stages": 0,
    "rotations": 1,
    "mirrors": False,
    "drop_path": 0.0,
    "head_norm": False,
    "zero_last_scale": True,
    "local_evidence": False,
    "peaks": False,
}


def filled(stored: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored settings with a default in each gap, inside nested groups too."""
    result = dict(stored)
    for name, default in defaults.items():
        given = stored.get(name, default)
        is_group = isinstance(default, Mapping) and isinstance(given, Mapping)
        result[name] = filled(given, default) if is_group else given
    return result
