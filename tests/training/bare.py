"""A quiet Trainer, and the smallest data and network that it can run."""

from pathlib import Path

from pytorch_lightning import Trainer

from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.optimizers import Optimizer

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
SMALL = {"image_size": 32, "backbone": "test_resnet", "optimizer": Optimizer("adamw", lr=0.003)}


def trainer(folder, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    return Trainer(default_root_dir=folder, **{"accelerator": "cpu"} | quiet | options)


def module(root=FORMAT_1 / "frames", kind=FrameDataModule, **options):
    return kind(root=str(root), image_size=32, source_size=64, **{"batch_size": 8} | options)
