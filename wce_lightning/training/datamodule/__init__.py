"""The data module that tasks train on, and its parts."""

from wce_lightning.training.datamodule.labelled import FrameDataModule

__all__ = ["FrameDataModule"]
