"""What a model's stored training examples say: where its lesions lie, and how its normal frames vary."""

import numpy as np

from wce_lightning.inference.predictor import unit_rows
from wce_lightning.inference.trained_model import TrainedModel


def lesion_directions(model: TrainedModel) -> dict[str, np.ndarray]:
    """Return the step from the mean embedding of the frames without a lesion to that of each lesion class.

    The result is empty for a model that stores no examples: one of several labels a frame, or an unfinished run.
    """
    if model.members:  # an ensemble's embedding is its members' side by side
        each = [lesion_directions(member) for member in model.members]
        shared = [name for name in each[0] if all(name in directions for directions in each)]
        return {name: np.concatenate([one[name] for one in each]) / len(each) ** 0.5 for name in shared}
    if model.gallery is None:
        return {}
    return {name: steps.mean(0) for name, steps in lesion_steps(model).items()}


def lesion_steps(model: TrainedModel) -> dict[str, np.ndarray]:
    """Return, for each lesion class, the step from the mean of the usual examples to each of its own."""
    embeddings, labels = _examples(model)
    centre = usual_examples(model).mean(0)
    lesions = [number for number in np.unique(labels) if model.classes.roles[number] == "lesion"]
    return {model.classes[number]: embeddings[labels == number] - centre for number in lesions}


def usual_examples(model: TrainedModel) -> np.ndarray:
    """Return the embeddings of the examples without a lesion, or of all if there are none."""
    embeddings, labels = _examples(model)
    is_usual = ~model.classes.having("lesion")[labels]
    return embeddings[is_usual] if is_usual.any() else embeddings


def _examples(model: TrainedModel) -> tuple[np.ndarray, np.ndarray]:
    assert model.gallery is not None
    return unit_rows(model.gallery.embeddings.cpu().numpy()), model.gallery.labels.cpu().numpy()
