"""Phrases that the tasks' descriptions share. Each takes the settings that `Task.describe` is given."""

from collections.abc import Mapping
from typing import Any

from wce_lightning.models.backbones import ALEXNET
from wce_lightning.text import listed

Settings = Mapping[str, Any]


def backbone(name: str) -> str:
    """Return a backbone's name with the library that builds it."""
    return f"{name} ({'torchvision' if name == ALEXNET else 'timm'})"


def start(settings: Settings) -> str:
    """Say in a sentence which weights training started from."""
    if settings["weights"]:
        return "Training started from the weights of an earlier model. [Name that model and its training data.]"
    return f"Training started from {'published pretrained' if settings['pretrained'] else 'random'} weights."


def cross_entropy(settings: Settings, name: str = "cross-entropy") -> str:
    """Return the name of a loss, with its label smoothing and its class weights."""
    changes = []
    if settings["label_smoothing"]:
        changes.append(f"label smoothing of {settings['label_smoothing']:g}")
    if settings["class_weights"]:
        changes.append(f"class weights of inverse frequency to the power {settings['class_weights']:g}")
    return f"{name} with {listed(changes)}" if changes else name


def optimizer(settings: Settings, **parts: str) -> str:
    """Describe the optimiser. `parts` says what learns at each rate, as in `head_lr="the classifier"`."""
    own = settings["optimizer"]
    name = "AdamW"
    if own["name"] == "sgd":
        name = "stochastic gradient descent"
        if own["momentum"]:
            name += f" (Nesterov momentum {own['momentum']:g})"
    decay = "no weight decay"
    if own["weight_decay"]:
        decay = f"a weight decay of {own['weight_decay']:g}"
        if not own["decay_norms"]:
            decay += " (not on biases and normalisation layers)"
    rates = [f"{own['lr'] if own[rate] is None else own[rate]:g} for {part}" for rate, part in parts.items()]
    sentences = [f"The optimiser was {name}, with {decay} and a learning rate of {listed(rates)}."]
    if own["layer_decay"] < 1 and "lr" in parts:
        sentences.append(f"Each layer of a backbone learnt at {own['layer_decay']:g} times the rate of the one above.")
    return " ".join([*sentences, _schedule(own, settings["endless"])])


def _schedule(own: Settings, endless: bool) -> str:
    course = "stayed constant" if own["schedule"] == "constant" or endless else "followed a cosine decay"
    if not own["warmup"]:
        return f"Learning rates {course}."
    span = "epoch" if endless else f"{100 * own['warmup']:g}% of the planned steps"
    return f"Learning rates rose linearly over the first {span}, and then {course}."
