"""The report in words: its first lines, a model card and a methods paragraph, all filled from the run."""

from collections.abc import Mapping
from typing import Any

from wce_lightning.errors import first_few
from wce_lightning.reporting.tables import RATES, interval, number, threshold_text, titled
from wce_lightning.text import counted

Values = Mapping[str, Any]


def first_answers(metrics: Values) -> list[tuple[str, str, str]]:
    """What a clinician asks first, each as a title, a value and a remark."""
    answers, intervals, unit = [], metrics["intervals"], metrics["unit"]
    rule = "operating_point" if metrics["operating_point"] else "most_probable_class"
    for key in ("sensitivity", "specificity") if metrics[rule] else ():
        answers.append((f"Lesion {key}", number(metrics[rule][key]), _within(intervals[rule][key])))
    if recalls := {name: value for name, value in metrics["recall"].items() if value is not None}:
        name = min(recalls, key=recalls.__getitem__)
        remark = f"Named correctly in {recalls[name]:.3f} of {counted(metrics['support'][name], 'frame')}"
        answers.append(("Weakest class", titled(metrics, name), remark))
    count = metrics["counts"]["all"]
    doubt = ". Groups were inferred where the data names no patient" * (unit == "group")
    return [*answers, (f"Test {unit}s", f"{count['groups']:,}", counted(count["frames"], "frame") + doubt)]


def model_card(metrics: Values, settings: Values | None) -> dict[str, str]:
    model, point = _model(metrics, settings), metrics["operating_point"]
    classes: dict[str, list[str]] = {}
    for name in metrics["classes"]:
        classes.setdefault(metrics["roles"][name].replace("_", " "), []).append(titled(metrics, name))
    size = f" at {model['image_size']} x {model['image_size']} pixels" if "image_size" in model else ""
    card = {
        "Model": metrics["method"] + (f" on {model['backbone']}" if "backbone" in model else ""),
        "Input": f"One colour frame of a capsule endoscopy{size}.",
        "Output": "A probability for each class. "
        + " ".join(f"{role.capitalize()}: {first_few(names, 30)}." for role, names in classes.items()),
        "Decision": threshold_text(point),
        "Trained on": _trained_on(metrics, model),
        "Tested on": f"{metrics['split']}: {_tested(metrics)}. {metrics['verdict']}",
        "Performance": _performance(metrics),
        "Intended use": "Research. It is not a medical device, and must not decide a patient's care.",
        "Not known": "How it does on other capsules, hospitals and findings than these, and by age, sex or origin. "
        "These scores are for selected frames: a whole study has far fewer lesions, so more of its flags are false.",
    }
    return {name: text for name, text in card.items() if text}


def methods_paragraph(metrics: Values, settings: Values | None, record: Values | None) -> str:
    model, unit, point = _model(metrics, settings), metrics["unit"], metrics["operating_point"]
    network = f"a {model['backbone']} network" if "backbone" in model else "a network"
    if model.get("members"):
        network = f"the mean probabilities of {model['members']} {model['backbone']} networks"
    sentences = [
        f"We used {network} ({metrics['method']}) to sort capsule frames into {len(metrics['classes'])} classes.",
        *(_training(settings) if settings else ()),
        f"It was tested on {_tested(metrics)} ({metrics['split']}).",
        "Each frame was scored by the model of the fold that held it out, and the predictions were pooled."
        * (len(metrics.get("folds", ())) > 1),
        f"Training was repeated with {counted(len(metrics['seeds']), 'seed')}." if "seeds" in metrics else "",
        metrics["verdict"],
    ]
    if point:
        sentences.append(
            "A frame's lesion score was the summed probability of the lesion classes. Its threshold was chosen on "
            f"{point['source']}, never on the frames that it was applied to, as a one-sided "
            f"{metrics['operating']['confidence']:.0%} tolerance bound for sensitivity {point['target']:g}."
        )
        sentences.append(point["caution"])
    sentences += [
        f"95% intervals are Wilson's, for an effective sample size that follows from the variation between {unit}s.",
        _performance(metrics),
    ]
    if record:
        versions = record["versions"]
        sentences.append(f"We used wce-lightning {versions['wce-lightning']} and PyTorch {versions['torch']}.")
    return " ".join(filter(None, sentences))


def _model(metrics: Values, settings: Values | None) -> Values:
    """Version 0.1.0 did not store this with the scores."""
    given = {**settings["model"], **settings["data"]} if settings else {}
    return metrics.get("model") or {name: given[name] for name in ("backbone", "image_size") if name in given}


def _training(settings: Values) -> list[str]:
    model, data, sentences = settings["model"], settings["data"], []
    start = "random weights"
    if model.get("pretrained"):
        start = "the backbone's published weights"
    if source := model.get("encoder") or model.get("weights"):
        start = f"the weights of {source}"
    optimizer, epochs = model.get("optimizer") or {}, settings["trainer"]["max_epochs"]
    how = f" with {optimizer['name']} (learning rate {optimizer['lr']:g})" if {"name", "lr"} <= set(optimizer) else ""
    length = f" for at most {counted(epochs, 'epoch')}" if (epochs or 0) > 0 else ""
    sentences.append(
        f"It was trained from {start}{how}{length}, on frames of {data['image_size']} x {data['image_size']} pixels "
        f"in batches of {data['batch_size']}, and the last weights were kept."
    )
    changes = [
        name.replace("_", " ") + ("" if value is True else f" {value}")
        for name, value in data["augmentation"].items()
        if value
    ]
    if changes:
        sentences.append(f"The augmentation was: {first_few(changes, 20)}.")
    if data.get("balance") or model.get("class_weights"):
        sentences.append(
            f"Rare classes were {'drawn more often' if data.get('balance') else 'weighted up in the loss'}."
        )
    return sentences


def _trained_on(metrics: Values, model: Values) -> str:
    if "data" not in model:
        return ""
    if model.get("members"):
        return f"{model['data']}: {model['training_frames']:,} frames, over all members."
    if len(metrics.get("folds", ())) > 1:
        return "For each fold, the frames of the other folds, less those kept for validation."
    return (
        f"{model['data']}: {model['training_frames']:,} training and {model['validation_frames']:,} validation frames."
    )


def _tested(metrics: Values) -> str:
    count = metrics["counts"]["all"]
    return f"{counted(count['frames'], 'frame')} from {counted(count['groups'], metrics['unit'])}"


def _performance(metrics: Values) -> str:
    intervals, point = metrics["intervals"], metrics["operating_point"]
    scores = [
        (f"lesion {RATES[key].lower()}", point[key], intervals["operating_point"][key])
        for key in ("sensitivity", "specificity")
        if point
    ]
    scores += [("lesion AUROC", metrics["lesion_auroc"], intervals["lesion_auroc"])]
    scores += [("balanced accuracy", metrics["balanced_accuracy"], intervals["balanced_accuracy"])]
    parts = [f"{title} {value:.3f} ({_within(ends)})" for title, value, ends in scores if value is not None]
    return f"It reached {', '.join(parts)}." if parts else ""


def _within(ends: list[float] | None) -> str:
    return f"95% interval {interval(ends)}" if ends else "no interval"
