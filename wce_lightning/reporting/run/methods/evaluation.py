"""How a model was scored, and what it reached."""

from collections.abc import Mapping, Sequence
from typing import Any

from wce_lightning.calibration import DEFAULT_THRESHOLD
from wce_lightning.errors import first_few
from wce_lightning.evaluation.calibrating import VALIDATION
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.reporting.run.recipes import Recipe
from wce_lightning.reporting.run.score_tables import by_recording_text
from wce_lightning.reporting.tables import interval, spread
from wce_lightning.text import counted, listed

Values = Mapping[str, Any]


def evaluation_text(scores: Scores, recipes: Sequence[Recipe]) -> str:
    """Return the paragraph on decisions, intervals, seeds and software."""
    metrics = scores.metrics
    sentences = _decisions(scores)
    if metrics["by_recording"]:
        sentences.append(by_recording_text(metrics["unit"]))
    if metrics["counts"]["all"]["groups"] > 1:
        sentences.append(
            "Confidence intervals (CI) are Wilson's, for an effective sample size that follows from the variation "
            f"between {metrics['unit']}s."
        )
    if seeds := scores.seeds:
        sentences.append(f"Training and testing were completed with {counted(len(seeds.finished), 'random seed')}.")
        if seeds.missing:
            which = f"seed{'s' * (len(seeds.missing) > 1)} {listed(seeds.missing)}"
            sentences.append(f"With {which}, a fold failed or did not run, and none of those folds were counted.")
    if recipes and (versions := recipes[0].record.get("versions")):
        sentences.append(
            f"We trained with wce-lightning {versions['wce-lightning']}, PyTorch {versions['torch']} and timm "
            f"{versions['timm']}."
        )
    return " ".join(sentences)


def results_text(scores: Scores) -> str:
    """Return the main scores in a sentence. An interval is always that of one seed, and says which."""
    reached = {key: one for key, one in _main_scores(scores).items() if one[1] is not None}
    if not reached:
        return ""
    one_seed = listed([f"{title} {value:.3f}{_within(ends)}" for title, value, ends in reached.values()])
    seeds, sentences = scores.seeds, [f"The model reached {one_seed}."]
    if seeds and len(seeds.finished) > 1:
        means = [f"{title} {spread(seeds.spread[key])}" for key, (title, *_) in reached.items() if key in seeds.spread]
        sentences = [
            f"Over {len(seeds.finished)} seeds, the model reached {listed(means)} (mean ± standard deviation).",
            f"With seed {seeds.finished[0]} alone, it reached {one_seed}.",
        ]
    by_source = [
        f"{one['lesion_auroc']:.3f}{_within(one['intervals']['lesion_auroc'])} on {name}"
        for name, one in scores.metrics["by_source"].items()
        if one["lesion_auroc"] is not None
    ]
    if by_source:
        sentences.append(f"{'Its' if seeds else 'The'} lesion AUROC was {listed(by_source)}.")
    if scores.folds and scores.folds.missing:
        sentences.append(f"These scores lack fold {listed(scores.folds.missing)}.")
    return " ".join(sentences)


def _decisions(scores: Scores) -> list[str]:
    classes, point = scores.classes, scores.metrics["operating_point"]
    lesions = first_few(classes.named("lesion"), 30)
    sentences = ["For the scores of the classes, each frame was given its most probable class."]
    score = f"the summed probability of the lesion classes ({lesions})"
    if classes.several_labels:
        score = f"the highest probability among the lesion labels ({lesions})"
        sentences = [
            "Each label was scored on the frames for which it was known. Its threshold was the one with the highest F1 "
            f"on other frames than these, or {DEFAULT_THRESHOLD} where those did not have the label."
        ]
    if point is None:
        return sentences
    return [*sentences, f"A frame's lesion score was {score}.", _threshold(scores, point)]


def _threshold(scores: Scores, point: Values) -> str:
    if adapted := point.get("adapted"):
        return (
            f"After training, the model was adapted to {adapted['studies']} other studies. Its threshold was set for a "
            f"specificity of {adapted['specificity']:g} on those studies, each left out in turn."
        )
    if point["target"] is None:
        return f"A frame was flagged as a lesion from a score of {point['threshold']:.3g}."
    bound = (
        f"as a one-sided {scores.metrics['operating']['confidence']:.0%} tolerance bound for a sensitivity of "
        f"{point['target']:g}"
    )
    if len(point["thresholds"]) == 1:
        return f"The threshold for flagging a lesion was chosen on {point['source']}, not on the test frames, {bound}."
    chosen_on = "its own validation frames" if point["source"] == VALIDATION else "the other folds' predictions"
    return f"Each fold's threshold for flagging a lesion was chosen on {chosen_on}, {bound}."


def _main_scores(scores: Scores) -> dict[str, tuple[str, float | None, list[float] | None]]:
    """Return each score's title, value and interval, under its key among the seeds' spreads."""
    metrics, intervals = scores.metrics, scores.metrics["intervals"]
    found = {}
    if point := metrics["operating_point"]:
        for key in ("sensitivity", "specificity"):
            found[f"lesion_{key}"] = (f"lesion {key}", point[key], intervals["operating_point"][key])
    found["lesion_auroc"] = ("lesion AUROC", metrics["lesion_auroc"], intervals["lesion_auroc"])
    if by_recording := metrics["by_recording"]:
        title, ends = f"lesion AUROC by {metrics['unit']}", intervals["by_recording"]["lesion_auroc"]
        found["lesion_auroc_by_recording"] = (title, by_recording["lesion_auroc"], ends)
    overall = ["mean_average_precision"] if scores.classes.several_labels else ["accuracy", "balanced_accuracy"]
    return found | {key: (key.replace("_", " "), metrics[key], intervals[key]) for key in overall}


def _within(ends: list[float] | None) -> str:
    return f" (95% CI {interval(ends)})" if ends else ""
