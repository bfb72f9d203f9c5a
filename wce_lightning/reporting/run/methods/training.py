"""How a model was built and trained. Each task describes its own method, and the settings say the rest."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wce_lightning.evaluation.frames.results import Results
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.reporting.run.recipes import Recipe, Stage, headed_stages
from wce_lightning.reporting.run.settings import LOCAL, public
from wce_lightning.storage.run_folder import SOURCES
from wce_lightning.text import counted, listed, ranged

Values = Mapping[str, Any]
Describer = Callable[[str, Values], str | None]  # from a task's class path and settings to its own words, if any
_SAME_FRAMES = ("root", "split", "fold", "folds", "test_fraction", "val_fraction", "split_seed", "label_map", "unseen")
_COLOUR_CHANGES = {
    "exposure": "brightness",
    "colour": "each colour channel",
    "saturation": "saturation",
    "contrast": "gamma",
}


def training_texts(results: Results, recipes: Sequence[Recipe], describe: Describer) -> dict[str, str]:
    """Return a paragraph for each stage of training, by its heading."""
    scores, facts, texts = results.scores, results.scores.provenance.model, {}
    if facts.get("members"):
        texts["Ensemble"] = f"Each frame was given the mean probabilities of {facts['members']} models."
    elif (results.folder / SOURCES).is_file():
        texts["Ensemble"] = "Each frame was given the mean probabilities of all the models that held it out."
    if not recipes:
        backbone = f", on the backbone {facts['backbone']}" if "backbone" in facts else ""
        texts["Training"] = (
            f"The method was {scores.provenance.method}{backbone}. "
            "[Describe its training: the settings of this model are not beside its scores.]"
        )
    for heading, recipe, stage in headed_stages(recipes):
        texts[heading] = " ".join(_stage(scores, recipe, stage, describe))
    return texts


def _stage(scores: Scores, recipe: Recipe, stage: Stage, describe: Describer) -> list[str]:
    model, data, trainer = public(stage.config["model"].get("init_args", {})), stage.data, stage.config["trainer"]
    given = {
        "classes": scores.classes,
        "image_size": data.get("image_size"),
        "source_size": data.get("source_size"),
        "endless": trainer["max_epochs"] == trainer["max_steps"] == -1,
    }
    own_words = describe(stage.config["model"]["class_path"], model | given)
    sentences = [own_words or f"The method was {stage.task}. [Describe its network, loss and optimiser.]"]
    if model.get("encoder") == LOCAL and stage is recipe.stages[0]:
        sentences.append("[Describe how the encoder was pretrained.]")
    if any(data.get(name) != recipe.stages[-1].data.get(name) for name in _SAME_FRAMES):
        sentences.append("[Describe the frames of this stage, whose data settings differ from those of the last.]")
    sentences += _length(stage)
    if own_words:
        sentences += _kept_weights(model, trainer)
    frames, first = _feeding(scores, recipe, data), recipe.stages[0]
    if stage is not first and frames == _feeding(scores, recipe, first.data):
        frames = ["Frames were prepared, augmented and drawn as in pretraining."]
    return sentences + frames


def _feeding(scores: Scores, recipe: Recipe, data: Values) -> list[str]:
    """A user's own data module may do anything with its settings."""
    module = data.get("class_path")
    if module and not module.startswith("wce_lightning."):
        return [f"[Describe how {module.rpartition('.')[2]} prepared, augmented and drew the frames.]"]
    sentences = [*_frames(data), *_sampling(scores, recipe, data)]
    if data.get("unlabelled"):
        sentences.append(
            f"Unlabelled studies each added up to {counted(data['per_study'], 'frame')}, which were drawn as one more "
            "class. [Describe those studies.]"
        )
    return sentences


def _length(stage: Stage) -> list[str]:
    """The curves say how long it ran. The settings say only how long it might have."""
    trainer, sentences = stage.config["trainer"], []
    if stage.curves:
        epochs, steps = ([int(curve[name].max()) for curve in stage.curves] for name in ("epoch", "step"))
        sentence = f"Training ran for {ranged(epochs)} epoch{'s' * (max(epochs) != 1)} ({ranged(steps)} steps)"
        if batch_size := stage.data.get("batch_size"):
            several_devices = (trainer["devices"], trainer["num_nodes"]) != (1, 1)
            sentence += f", with a batch size of {batch_size}{' on each device' * several_devices}"
        if "16" in str(trainer["precision"]):
            sentence += f", in {trainer['precision']} precision"
        sentences.append(f"{sentence}.")
    else:
        sentences.append("[Say how long training ran, and in which batches.]")
    if trainer["accumulate_grad_batches"] > 1:
        sentences.append(f"Each step summed the gradients of {trainer['accumulate_grad_batches']} batches.")
    if limit := trainer["gradient_clip_val"]:
        sentences.append(f"Gradients were clipped to a {trainer['gradient_clip_algorithm'] or 'norm'} of {limit:g}.")
    return sentences


def _kept_weights(model: Values, trainer: Values) -> list[str]:
    sentences, callbacks = [], trainer["callbacks"] or []
    if share := model.get("average"):
        sentences.append(
            f"The weights that were kept were a moving average over about the last {100 * share:g}% of the steps."
        )
    if callbacks:  # which may average the weights, or change the rates
        each = callbacks if isinstance(callbacks, list) else [callbacks]
        names = [one["class_path"].rpartition(".")[2] for one in each]
        sentences.append(f"Training used {listed(names)}. [Say what that changed.]")
    return sentences or ["The weights of the last step were kept."]


def _frames(data: Values) -> list[str]:
    steps = []
    if data["field_of_view"]:
        steps.append("cropped to the camera's field of view")
    if data["center_crop"] < 1:
        steps.append(f"cut to the central {100 * data['center_crop']:g}% of each side")
    steps.append(f"resized to {data['image_size']} x {data['image_size']} pixels for the network")
    settings = data["augmentation"]
    changes = _changes(settings)
    colours = [f"{100 * settings[name]:g}% in {title}" for name, title in _COLOUR_CHANGES.items() if settings[name]]
    unchanged = "kept their geometry" if colours else "were not augmented"
    augmented = f"were augmented with {listed(changes)}" if changes else unchanged
    sentences = [f"Frames were {listed(steps)}.", f"Training frames {augmented}."]
    if colours:
        sentences.append(f"Their colours were changed at random, by up to about {listed(colours)}.")
    return sentences


def _changes(augmentation: Values) -> list[str]:
    changes = []
    if augmentation["rotate"]:
        changes.append("rotations by any angle")
    if augmentation["simclr"]:
        changes.append("SimCLR's scheme (crops down to 8% of the area, colour jitter, greyscale and blur)")
    elif augmentation["crop_area"] < 1:
        changes.append(f"square crops of {100 * augmentation['crop_area']:g} to 100% of the area")
    if flips := [side for side in ("horizontal", "vertical") if augmentation[f"{side}_flip"]]:
        changes.append(f"{flips[0]} flips" if len(flips) == 1 else "flips about both axes")
    return changes + [f"albumentations' {name}" for step in augmentation["steps"] or () for name in step]


def _sampling(scores: Scores, recipe: Recipe, data: Values) -> list[str]:
    trained = [split[split["role"] == "train"] for split in recipe.splits]
    several_labels = scores.classes.several_labels
    short_epochs = any(len(rows) > (data["views_per_epoch"] or len(rows)) for rows in trained)
    sentences = [f"Each epoch drew {data['views_per_epoch']:,} frames."] if short_epochs else []
    if data["frames_per_class"]:
        each = counted(data["frames_per_class"], "frame")
        return [*sentences, f"Batches were filled with {each} of each of their classes, which were equally likely."]
    if several_labels and short_epochs:
        favoured = ", and rare labels were favoured" if data["balance"] else ""
        sentences.append(f"A run of n neighbours with the same labels counted as the square root of n{favoured}.")
    else:
        kind = "Frames were grouped by their rarest label, and each group was" if several_labels else "Each class was"
        if data["balance"]:
            sentences.append(f"{kind} drawn {_by_size(data['balance'])}.")
        if data["video_balance"] and any((~rows["group"].str.startswith("~")).any() for rows in trained):
            share = _by_size(data["video_balance"])
            sentences.append(f"Within a class, each named patient or video was drawn {share}.")
    # A test of the run's own frames shows whether its data has several sources.
    has_one_source = any(scores.predictions.folds) and "source" not in scores.predictions.frames
    if data["source_balance"] and not has_one_source:
        sentences.append("Where frames came from several sources, each was drawn with the same share of lesions.")
    return sentences


def _by_size(balance: float) -> str:
    if balance == 1:
        return "equally often"
    power = "the square root of its size" if balance == 0.5 else f"its size to the power {1 - balance:g}"
    return f"in proportion to {power}"
