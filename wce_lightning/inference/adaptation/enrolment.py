"""Adding classes to a trained model, without training."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from wce_lightning.classes import Classes
from wce_lightning.data.frames.identity import frame_id, with_identity
from wce_lightning.data.frames.images import entries, find_images, is_image
from wce_lightning.data.frames.inputs import set_aside, unlabelled_images
from wce_lightning.data.sources import has_label_files, read_frames
from wce_lightning.data.table import FrameTable, frame_table
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.adaptation.background import Background, Detectors, folds_of, passed_by
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.adaptation.local_frames import LocalFrames
from wce_lightning.inference.adaptation.local_head import Adaptation, Enrolled
from wce_lightning.inference.adaptation.training_examples import lesion_steps, usual_examples
from wce_lightning.inference.adaptation.unfamiliar import is_unfamiliar
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.predictor import unit_rows
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.names import readable
from wce_lightning.text import counted

FALSE_ALARMS = 0.05  # lesions among the usual frames take up a lower rate, and few of the class are then found
_FEWEST_NORMAL = 20  # examples, for them to show how normal frames vary
_FEWEST_STUDIES = 3  # that can be left out in turn
_RUNS = 5  # of neighbouring frames, which are left out in turn where studies cannot be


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


def require_enrollable(model: TrainedModel, false_alarms: float) -> None:
    """Refuse a model that cannot enrol, or a rate that is none."""
    if not 0 < false_alarms < 1:
        raise InputError(f"--false_alarms is {false_alarms:g}. Use a share between 0 and 1, such as {FALSE_ALARMS}.")
    if model.members or model.classes.several_labels:
        raise InputError("Only a single model that gives one label a frame can enrol classes. Name such a run.")
    if model.gallery is None:
        raise InputError("This run has not finished, so it holds no examples yet. Continue it with --resume.")


def enrol(
    model: TrainedModel,
    examples: pd.DataFrame,
    roles: Mapping[str, str] | None = None,
    local: LocalFrames | None = None,
    false_alarms: float = FALSE_ALARMS,
) -> tuple[TrainedModel, str]:
    """Return a new model, and a sentence on its thresholds. Examples of a class that it knows join that class.

    `roles` are those of the new classes, where their names do not say them. `local` is a sample of the studies of the
    hospital that the examples come from.
    """
    require_enrollable(model, false_alarms)
    classes = _with_new_classes(model.classes, examples["label"].unique().tolist(), roles or {})
    labels = np.array([classes.index(classes.meant_by(name)) for name in examples["label"]])
    outputs = TorchPredictor(model.as_trained()).run_files(examples["file"].tolist())
    digests = with_identity(examples)["digest"].tolist()
    ids = [frame_id(digest) for digest in digests]
    assert model.gallery is not None
    enrolled = replace(
        model,
        classes=classes,
        gallery=model.gallery.with_enrolled(torch.from_numpy(outputs.embeddings), torch.from_numpy(labels), ids),
        origin=replace(model.origin, enrolled=(*model.origin.enrolled, *digests)),
        example_names={**model.example_names, **dict(zip(ids, examples["path"], strict=True))},
    )

    adaptation = model.adaptation or Adaptation(model.calibration)
    if local is not None:
        adaptation = replace(adaptation, background=Background.of(local.embeddings, local.studies).stored())
    is_strange = outputs.strangeness is not None and is_unfamiliar(outputs.strangeness).mean() > 0.5
    background, usual = _background(enrolled, adaptation, bool(is_strange))
    detectors = fit_enrolled(enrolled, background, false_alarms)
    if detectors is None:
        raise InputError(
            "All these examples are of a normal class, so there is nothing to recognise. "
            "To fit the model to a hospital's normal frames, use `wce adapt`."
        )
    said = (
        f"Each enrolled class has a threshold that {100 * false_alarms:g}% of {usual} reach. "
        "Frames below it are decided as before."
    )
    if len(background) * false_alarms < 1:
        said += " So few frames cannot show so low a rate, so expect more. Add --studies."
    return replace(enrolled, adaptation=replace(adaptation, enrolled=detectors)), said


def fit_enrolled(model: TrainedModel, background: Background, false_alarms: float) -> Enrolled | None:
    """Return the detectors of the classes that have enrolled examples, or None if only normal frames were enrolled."""
    trained = model.as_trained()
    embeddings, labels = _enrolled_examples(model)
    is_usual = _of_usual_class(model, labels)
    numbers = np.unique(labels[~is_usual])
    if not len(numbers):
        return None
    means = np.stack([embeddings[labels == number].mean(0) for number in numbers])
    # The trained lesions' examples, moved from the training frames' camera to that of the background.
    lesions = {trained.classes.index(name): background.mean + steps for name, steps in lesion_steps(trained).items()}
    rival_means = np.reshape([examples.mean(0) for examples in lesions.values()], (-1, means.shape[1]))

    def fitted(unlike_enrolled: np.ndarray, unlike_rivals: np.ndarray) -> Enrolled:
        return Enrolled(
            detectors=background.detectors(means - background.mean, unlike_enrolled),
            classes=numbers,
            thresholds=_thresholds(means, background, unlike_enrolled, false_alarms),
            rivals=background.detectors(rival_means - background.mean, unlike_rivals),
            rival_classes=np.array(list(lesions), int),
            false_alarms=false_alarms,
        )

    normal = embeddings[is_usual]
    enrolled = fitted(normal, normal)
    if (_rival_factors(enrolled, lesions) == 1).all():
        return enrolled
    # Against usual frames alone, a new class looks like a trained lesion. So each side also learns to ignore the other,
    # and what they still share goes to the trained one.
    others = [examples for number, examples in lesions.items() if number not in numbers]
    enrolled = fitted(np.concatenate([normal, *others]), embeddings[is_usual | ~np.isin(labels, list(lesions))])
    factors, rivals = _rival_factors(enrolled, lesions), enrolled.rivals
    return replace(enrolled, rivals=Detectors(factors[:, None] * rivals.weights, factors * rivals.offsets))


def _thresholds(means: np.ndarray, background: Background, unlike: np.ndarray, false_alarms: float) -> np.ndarray:
    """Return the score that `false_alarms` of the usual frames reach, under detectors that were fitted without them."""
    groups = background.studies
    if len(np.unique(groups)) < _FEWEST_STUDIES:
        groups = np.arange(len(background)) * _RUNS // len(background)
    held_out = np.zeros((len(background), len(means)))
    for left_out in folds_of(groups):
        is_out = np.isin(groups, left_out)
        rest = background[~is_out] if not is_out.all() else background
        held_out[is_out] = rest.detectors(means - rest.mean, unlike)(background.embeddings[is_out])
    return np.array([passed_by(false_alarms, scores, background.shares) for scores in held_out.T])


def _rival_factors(enrolled: Enrolled, lesions: Mapping[int, np.ndarray]) -> np.ndarray:
    """Return the factor on each rival's score with which it loses no more than `false_alarms` of its examples."""
    factors = np.ones(len(lesions), np.float32)
    for rival, (number, examples) in enumerate(lesions.items()):
        scores, of_rivals = enrolled.detectors(examples), enrolled.rivals(examples)
        to_beat = np.maximum(enrolled.thresholds, of_rivals.max(1, keepdims=True))
        wins, own = (scores > to_beat) & (enrolled.classes != number), of_rivals[:, [rival]]
        needed = np.divide(scores, own, out=np.ones_like(scores), where=wins & (own > 0)).max(1)
        factors[rival] = np.quantile(needed, 1 - enrolled.false_alarms)
    return factors


def _with_new_classes(known: Classes, labels: list[str], roles: Mapping[str, str]) -> Classes:
    for label in labels:
        if known.meant_by(label) is None:
            all_roles = {**roles, **known.as_dict()}
            known = Classes.of([*known, label], all_roles, titles=known.titles, listed=known.sections)
    return known


def _background(model: TrainedModel, adaptation: Adaptation, is_strange: bool) -> tuple[Background, str]:
    """Return the frames that the examples must stand out from, and words for them."""
    if adaptation.background is not None:
        studies = counted(len(np.unique(adaptation.background.studies)), "study", "studies")
        return adaptation.background, f"the frames of your {studies}"
    embeddings, labels = _enrolled_examples(model)
    normal = embeddings[_of_usual_class(model, labels)]
    parts = {f"your {len(normal):,} normal examples": normal} if len(normal) >= _FEWEST_NORMAL else {}
    if not is_strange:  # the normal examples may be one patient's, and these show how patients differ
        stored = usual_examples(model.as_trained())
        parts[f"the model's {len(stored):,} stored training frames from its own camera"] = stored
    if not parts:
        raise InputError(
            "Most of these examples are unlike the training frames, so the model could learn their camera in place of "
            f"their class. Add --studies with videos or scans from that hospital, or {_FEWEST_NORMAL} normal examples."
        )
    sizes = [len(part) for part in parts.values()]
    return Background(np.concatenate([*parts.values()]), np.repeat(range(len(parts)), sizes)), " and ".join(parts)


def _enrolled_examples(model: TrainedModel) -> tuple[np.ndarray, np.ndarray]:
    gallery = model.gallery
    assert isinstance(gallery, Gallery)
    return unit_rows(gallery.embeddings[gallery.enrolled].cpu().numpy()), gallery.labels[gallery.enrolled].cpu().numpy()


def _of_usual_class(model: TrainedModel, labels: np.ndarray) -> np.ndarray:
    """Examples of a normal class that was trained show what is usual. All others are to be recognised."""
    return np.asarray(model.classes.having("normal")[labels] & (labels < len(model.as_trained().classes)))
