"""The picture of the five views that pretraining keeps up to date."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from wce_lightning.training.assessed_task import AssessedTask
from wce_lightning.training.callbacks.assessor import evaluating
from wce_lightning.training.datamodule import FrameDataModule
from wce_lightning.training.tasks import Task

_ROWS = 3


def save_views(task: AssessedTask, data: FrameDataModule, path: Path) -> None:
    """Draw a frame of each of the rarest classes, which are usually the lesions. It is a validation frame if any is."""
    if not (isinstance(task, Task) and task.needs.large_in_training):
        return
    frames = data.frames["val" if len(data.frames["val"]) else "train"]
    chosen = frames.drop_duplicates("label").set_index("label").loc[frames["label"].value_counts().index[-_ROWS:]]
    large = replace(data.preprocessing, size=data.source_size)
    with evaluating(task):
        views = task.views_of(torch.from_numpy(np.stack([large.load(file) for file in chosen["file"]])).to(task.device))
    if views is not None:
        from wce_lightning.reporting.plots.figures import save, views_figure

        images = views.images.permute(0, 1, 3, 4, 2).float().cpu().numpy()
        save(views_figure(images, views.saliency.float().cpu().numpy(), list(chosen.index)), path)
