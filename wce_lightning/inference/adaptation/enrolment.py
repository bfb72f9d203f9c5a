"""Adding classes to a trained model, without training."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from wce_lightning.classes import Classes
from wce_lightning.data.frames.identity import frame_id, with_identity
from wce_lightning.data.frames.images import entries, find_images, is_image
from wce_lightning.data.frames.inputs import set_aside, unlabelled_images
from wce_lightning.data.sources import has_label_files, read_frames
from wce_lightning.data.table import FrameTable, frame_table
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.names import readable
from wce_lightning.vocabulary import match_name


def read_examples(source: Path) -> FrameTable:
    """Read a manifest, a folder for each class, or one folder of images that is named after its class."""
    content = entries(source)
    folders = [path for path in content.values() if path.is_dir()]
    if source.is_dir() and not has_label_files(source):
        if any(map(is_image, content)) and not folders:
            paths = unlabelled_images(source)
            rows = pd.DataFrame({"path": pd.Series(paths, dtype=object), "label": readable(source.name)})
            return frame_table(source, rows, "folder", set_aside(source, paths))
        if empty := [folder.name for folder in folders or [source] if not find_images(folder)]:
            raise InputError(
                f"{source} has 0 examples in {first_few(empty)}. Put at least one image in a folder for each class."
            )
    return read_frames(source)


def enrol(model: TrainedModel, examples: pd.DataFrame, roles: Mapping[str, str] | None = None) -> TrainedModel:
    """Return a new model. Examples of a class that it knows, in any letter case, join that class.

    `roles` are those of the new classes, where their names do not say them.
    """
    old = model.gallery
    if model.members or model.classes.several_labels:
        raise InputError("Only a single model that gives one label a frame can enrol classes. Name such a run.")
    if old is None:
        raise InputError("This run has not finished, so it holds no examples yet. Continue it with --resume.")
    digests = with_identity(examples)["digest"].tolist()
    names = list(model.classes)
    for name in examples["label"].unique():
        if match_name(name, names) is None:
            names.append(name)
    classes = Classes.of(names, {**(roles or {}), **model.classes.as_dict()}, titles=model.classes.titles)
    labels = torch.tensor([classes.index(classes.match(name)) for name in examples["label"]])
    embeddings = torch.from_numpy(TorchPredictor(model).run_files(examples["file"].tolist()).embeddings)
    gallery = Gallery(
        torch.cat([old.embeddings.cpu(), embeddings]),
        torch.cat([old.labels.cpu(), labels]),
        [*old.ids, *map(frame_id, digests)],
        torch.cat([old.enrolled.cpu(), torch.ones(len(labels), dtype=torch.bool)]),
    )
    origin = replace(model.origin, enrolled=(*model.origin.enrolled, *digests))
    example_names = {**model.example_names, **dict(zip(map(frame_id, digests), examples["path"], strict=True))}
    # The enrolled examples change every frame's lesion score, so the old curve says nothing of the new model.
    calibration = replace(model.calibration, curve=None)
    return replace(
        model, classes=classes, gallery=gallery, origin=origin, calibration=calibration, example_names=example_names
    )
