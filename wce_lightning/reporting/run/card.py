"""The report in words: its first lines and a model card, both filled from the run."""

from collections.abc import Mapping, Sequence
from typing import Any

from wce_lightning.errors import first_few
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.reporting.run.methods.data import tested_frames, training_data
from wce_lightning.reporting.run.methods.evaluation import results_text
from wce_lightning.reporting.run.recipes import Recipe
from wce_lightning.reporting.run.score_tables import threshold_text, titled
from wce_lightning.reporting.tables import interval, number, spread
from wce_lightning.text import counted

Values = Mapping[str, Any]


def first_answers(scores: Scores) -> list[tuple[str, str, str]]:
    """Return what a clinician asks first, each as a title, a value and a remark."""
    metrics, answers = scores.metrics, []
    if point := metrics["operating_point"]:
        for key in ("sensitivity", "specificity"):
            answers.append((f"Lesion {key}", number(point[key]), _remark(scores, key)))
    judged = scores.classes[: scores.classes.independent] or scores.classes  # a section is no finding
    if recalls := {name: metrics["recall"][name] for name in judged if metrics["recall"][name] is not None}:
        name = min(recalls, key=recalls.__getitem__)
        remark = f"Sensitivity {recalls[name]:.3f} as that class, over {counted(metrics['support'][name], 'frame')}"
        answers.append(("Weakest class", titled(scores.classes, name), remark))
    count = metrics["counts"]["all"]
    remark = counted(count["frames"], "frame")
    if metrics["unit"] == "group":
        remark += ". Groups were inferred where the data names no patient"
    return [*answers, (f"Test {metrics['unit']}s", f"{count['groups']:,}", remark)]


def model_card(scores: Scores, recipes: Sequence[Recipe]) -> dict[str, str]:
    """Return the lines of a model card, by their headings."""
    metrics, classes = scores.metrics, scores.classes
    model = _model(scores, recipes)
    by_role: dict[str, list[str]] = {}
    for name, role in classes.as_dict().items():
        by_role.setdefault(role.replace("_", " "), []).append(titled(classes, name))
    output = "A probability for each class."
    if classes.several_labels:
        output = "A probability for each label. A frame may have several, and lies in one section."
    size = f" at {model['image_size']} x {model['image_size']} pixels" if "image_size" in model else ""
    card = {
        "Model": method_name(scores, recipes) + (f" on {model['backbone']}" if "backbone" in model else ""),
        "Input": f"One colour frame of a capsule endoscopy{size}.",
        "Output": " ".join(
            [output, *(f"{role.capitalize()}: {first_few(names, 30)}." for role, names in by_role.items())]
        ),
        "Decision": threshold_text(metrics["operating_point"]),
        "Trained on": training_data(scores, recipes),
        "Tested on": f"{metrics['split']}: {tested_frames(scores)}. {metrics['verdict']}",
        "Performance": results_text(scores),
        "Intended use": "Research. It is not a medical device, and must not decide a patient's care.",
        "Not known": "How it does on other capsules, hospitals and findings than these, and by age, sex or origin. "
        "These scores are for selected frames: a whole study has far fewer lesions, so more of its flags are false.",
    }
    return {name: text for name, text in card.items() if text}


def method_name(scores: Scores, recipes: Sequence[Recipe]) -> str:
    """Return the name of the task, after that of any pretraining."""
    stages = recipes[0].stages if len(recipes) == 1 else []
    first = f"{stages[0].task}, then " if len(stages) > 1 else ""
    return first + scores.provenance.method


def _model(scores: Scores, recipes: Sequence[Recipe]) -> Values:
    """Return the facts that were stored with the scores, or else those that the settings give."""
    given = {}
    if len(recipes) == 1:
        first = recipes[0].stages[0]
        given = {**first.config["model"].get("init_args", {}), **first.data}
        if "encoder" in given:  # which takes the place of the setting `backbone`
            given.pop("backbone", None)
    return scores.provenance.model or {name: given[name] for name in ("backbone", "image_size") if name in given}


def _remark(scores: Scores, key: str) -> str:
    ends = scores.metrics["intervals"]["operating_point"][key]
    remark = f"95% interval {interval(ends)}" if ends else "No interval"
    seeds = scores.seeds
    if seeds and len(seeds.finished) > 1 and (over_seeds := seeds.spread.get(f"lesion_{key}")):
        return f"{remark}, for seed {seeds.finished[0]}. Over seeds: {spread(over_seeds)}"
    return remark
