"""The report in words: its first lines, a model card and a methods paragraph, all filled from the run."""

from collections.abc import Mapping
from typing import Any

from wce_lightning.calibration import DEFAULT_THRESHOLD
from wce_lightning.errors import first_few
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.reporting.run.score_tables import by_recording_text, threshold_text, titled
from wce_lightning.reporting.tables import interval, number
from wce_lightning.text import counted

Values = Mapping[str, Any]


def first_answers(scores: Scores) -> list[tuple[str, str, str]]:
    """Return what a clinician asks first, each as a title, a value and a remark."""
    metrics, answers = scores.metrics, []
    if point := metrics["operating_point"]:
        for key in ("sensitivity", "specificity"):
            answers.append((f"Lesion {key}", number(point[key]), _within(metrics["intervals"]["operating_point"][key])))
    judged = scores.classes[: scores.classes.independent] or scores.classes  # a section is no finding
    if recalls := {name: metrics["recall"][name] for name in judged if metrics["recall"][name] is not None}:
        name = min(recalls, key=recalls.__getitem__)
        remark = f"Named correctly in {recalls[name]:.3f} of {counted(metrics['support'][name], 'frame')}"
        answers.append(("Weakest class", titled(scores.classes, name), remark))
    count = metrics["counts"]["all"]
    remark = counted(count["frames"], "frame")
    if metrics["unit"] == "group":
        remark += ". Groups were inferred where the data names no patient"
    return [*answers, (f"Test {metrics['unit']}s", f"{count['groups']:,}", remark)]


def model_card(scores: Scores, settings: Values | None) -> dict[str, str]:
    """Return the lines of a model card, by their headings. `settings` are those of the training, if they are known."""
    metrics, classes = scores.metrics, scores.classes
    model = _model(metrics, settings)
    by_role: dict[str, list[str]] = {}
    for name, role in classes.as_dict().items():
        by_role.setdefault(role.replace("_", " "), []).append(titled(classes, name))
    output = "A probability for each class."
    if classes.several_labels:
        output = "A probability for each label. A frame may have several, and lies in one section."
    size = f" at {model['image_size']} x {model['image_size']} pixels" if "image_size" in model else ""
    card = {
        "Model": metrics["method"] + (f" on {model['backbone']}" if "backbone" in model else ""),
        "Input": f"One colour frame of a capsule endoscopy{size}.",
        "Output": " ".join(
            [output, *(f"{role.capitalize()}: {first_few(names, 30)}." for role, names in by_role.items())]
        ),
        "Decision": threshold_text(metrics["operating_point"]),
        "Trained on": _trained_on(metrics, model),
        "Tested on": f"{metrics['split']}: {_tested(metrics)}. {metrics['verdict']}",
        "Performance": _performance(scores),
        "Intended use": "Research. It is not a medical device, and must not decide a patient's care.",
        "Not known": "How it does on other capsules, hospitals and findings than these, and by age, sex or origin. "
        "These scores are for selected frames: a whole study has far fewer lesions, so more of its flags are false.",
    }
    return {name: text for name, text in card.items() if text}


def methods_paragraph(scores: Scores, settings: Values | None, record: Values | None) -> str:
    """Return a paragraph for a paper's methods section. `record` is the content of `run.json`, if that is known."""
    metrics, classes = scores.metrics, scores.classes
    model = _model(metrics, settings)
    network = f"a {model['backbone']} network" if "backbone" in model else "a network"
    if model.get("members"):
        network = f"the mean probabilities of {model['members']} {model['backbone']} networks"
    aim = f"sort capsule frames into {len(classes)} classes"
    if classes.several_labels:
        aim = f"give capsule frames any of {counted(classes.independent, 'label')}"
        if sections := len(classes) - classes.independent:
            aim += f" and one of {sections} sections of the gut"

    sentences = [f"We used {network} ({metrics['method']}) to {aim}."]
    if settings:
        sentences += _training(settings)
    sentences.append(f"It was tested on {_tested(metrics)} ({metrics['split']}).")
    if len(scores.predictions.folds) > 1:
        sentences.append(
            "Each frame was scored by the model of the fold that held it out, and the predictions were pooled."
        )
    if scores.seeds:
        sentences.append(f"Training was repeated with {counted(len(scores.seeds.finished), 'seed')}.")
    sentences += [metrics["verdict"], *_decisions(scores)]
    sentences.append(
        "95% intervals are Wilson's, for an effective sample size that follows from the variation between "
        f"{metrics['unit']}s."
    )
    if metrics["by_recording"]:
        sentences.append(by_recording_text(metrics["unit"]))
    sentences.append(_performance(scores))
    if record:
        versions = record["versions"]
        sentences.append(f"We used wce-lightning {versions['wce-lightning']} and PyTorch {versions['torch']}.")
    return " ".join(filter(None, sentences))


def _decisions(scores: Scores) -> list[str]:
    sentences, point = [], scores.metrics["operating_point"]
    score = "the summed probability of the lesion classes"
    if scores.classes.several_labels:
        score = "the highest probability among the lesion labels"
        sentences.append(
            "Each label was scored on the frames for which it was known. Its threshold was the one with the highest F1 "
            f"on other frames than these, or {DEFAULT_THRESHOLD} where those did not have the label."
        )
    if point is None:
        return sentences
    sentences.append(f"A frame's lesion score was {score}.")
    if adapted := point.get("adapted"):
        sentences.append(
            f"After training, the model was adapted to {adapted['studies']} other studies. Its threshold was set for a "
            f"specificity of {adapted['specificity']:g} on those studies, each left out in turn."
        )
    elif point["target"] is None:
        sentences.append(f"A frame was flagged from a score of {point['threshold']:.3g}.")
    else:
        sentences.append(
            f"Its threshold was chosen on {point['source']}, never on the frames that it was applied to, "
            "as a one-sided "
            f"{scores.metrics['operating']['confidence']:.0%} tolerance bound for sensitivity {point['target']:g}."
        )
    return [*sentences, point["caution"]]


def _model(metrics: Values, settings: Values | None) -> Values:
    """Return the facts that were stored with the scores, or else those that the settings give."""
    given = {**settings["model"], **settings["data"]} if settings else {}
    return metrics["model"] or {name: given[name] for name in ("backbone", "image_size") if name in given}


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


def _performance(scores: Scores) -> str:
    metrics = scores.metrics
    intervals, point = metrics["intervals"], metrics["operating_point"]
    rates = ("sensitivity", "specificity") if point else ()
    reached = [(f"lesion {key}", point[key], intervals["operating_point"][key]) for key in rates]
    reached.append(("lesion AUROC", metrics["lesion_auroc"], intervals["lesion_auroc"]))
    if by_recording := metrics["by_recording"]:
        ends = intervals["by_recording"]["lesion_auroc"]
        reached.append((f"lesion AUROC by {metrics['unit']}", by_recording["lesion_auroc"], ends))
    overall = "mean_average_precision" if scores.classes.several_labels else "balanced_accuracy"
    reached.append((overall.replace("_", " "), metrics[overall], intervals[overall]))
    parts = [f"{title} {value:.3f} ({_within(ends)})" for title, value, ends in reached if value is not None]
    return f"It reached {', '.join(parts)}." if parts else ""


def _within(ends: list[float] | None) -> str:
    return f"95% interval {interval(ends)}" if ends else "no interval"
