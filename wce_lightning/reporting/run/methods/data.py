"""Which frames trained, validated and tested a model."""

from collections.abc import Mapping, Sequence

import pandas as pd

from wce_lightning.errors import first_few
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.evaluation.frames.scoring import count_by
from wce_lightning.reporting.run.recipes import Recipe
from wce_lightning.reporting.run.score_tables import titled
from wce_lightning.text import counted, listed, ranged


def data_text(scores: Scores, recipes: Sequence[Recipe]) -> str:
    """Return the paragraph on the data and its split."""
    verdict = scores.provenance.verdict
    sentences = [training_data(scores, recipes), _test_data(scores), *_left_out(scores)]
    return " ".join(filter(None, [*sentences, f"[{verdict}]" if scores.provenance.leaks else verdict]))


def training_data(scores: Scores, recipes: Sequence[Recipe]) -> str:
    """Say what the model learnt from."""
    facts = scores.provenance.model
    splits = [split for recipe in recipes for split in recipe.splits]
    if not splits:
        if not facts.get("training_frames") or len(scores.predictions.folds) > 1:
            return "[Describe the training data.]"
        whose = "The models were" if facts["members"] else "The model was"
        return f"{whose} trained on {counted(facts['training_frames'], 'frame')} ({facts['data']})."

    frames = pd.concat(splits).drop_duplicates("path")
    name = scores.provenance.data if _is_own_test(scores) else facts.get("data", recipes[0].record.get("split"))
    if len(splits) > 1:  # that name ends in the first model's fold
        name = name.removesuffix(f", fold {recipes[0].stages[-1].data['fold']}")
    parts = [count_by(split, "role", ["train", "val"]) for split in splits]
    trained, validated = ([part[role]["frames"] for part in parts] for role in ("train", "val"))
    validation = f"{ranged(validated)} for validation" if any(validated) else "none for validation"
    return (
        f"The data ({name}) held {counted(len(frames), 'labelled frame')} from {_groups(scores, frames)}: "
        f"{_by_class(scores, frames)}. {'Each' if len(splits) > 1 else 'The'} model used {ranged(trained)} frames "
        f"for training and {validation}."
    )


def tested_frames(scores: Scores) -> str:
    """Count the frames and groups that were scored."""
    count = scores.metrics["counts"]["all"]
    return f"{counted(count['frames'], 'frame')} from {counted(count['groups'], scores.predictions.unit)}"


def _is_own_test(scores: Scores) -> bool:
    return any(scores.predictions.folds)


def _test_data(scores: Scores) -> str:
    predictions, folds = scores.predictions, scores.folds
    if not _is_own_test(scores):
        name = scores.provenance.data
        return f"The test set ({name}) held {tested_frames(scores)}: {_by_class(scores, predictions.frames)}."
    if folds is None or folds.planned == 1:
        return f"The test set was {tested_frames(scores)}: {_by_class(scores, predictions.frames)}."
    count = folds.planned
    kind = ", each a whole source" if predictions.holds_sources_out else ""
    sentences = [
        f"We cross-validated over {counted(count, 'fold')}{kind}. Each frame was scored by the model that held its "
        "fold out, and the predictions were pooled."
    ]
    if folds.missing:
        which = f"Fold{'s' * (len(folds.missing) > 1)} {listed(folds.missing)}"
        sentences.append(f"{which} failed or did not run, so the scores cover {len(folds.finished)} of the {count}.")
    return " ".join([*sentences, f"In all, {tested_frames(scores)} were tested."])


def _left_out(scores: Scores) -> list[str]:
    provenance, sentences = scores.provenance, []
    if provenance.left_out:
        sentences.append(
            f"Another {counted(provenance.left_out, 'frame')} were left out of the test, since the model had met them "
            "or their patients."
        )
    if lacking := [name for name in provenance.unmatched if name not in scores.classes]:
        fate = "counted only towards lesion or normal" if scores.classes.tells_lesions else "were not scored"
        sentences.append(f"The model had no output for {first_few(lacking, 30)}, so those labels {fate}.")
    return sentences


def _groups(scores: Scores, frames: pd.DataFrame) -> str:
    count = frames["group"].nunique()
    if frames["group"].str.startswith("~").any():
        return f"{counted(count, 'group')}, which were inferred where no patient or video was named"
    if _is_own_test(scores) and scores.predictions.unit != "group":
        return counted(count, scores.predictions.unit)
    return counted(count, "patient or video", "patients or videos")


def _by_class(scores: Scores, frames: pd.DataFrame) -> str:
    counts: dict[str, int] = {}
    by_text: Mapping[str, int] = frames["label"].value_counts().to_dict()
    for text, count in by_text.items():
        for name in scores.predictions.labels_in(text):
            counts[name] = counts.get(name, 0) + count
    commonest_first = sorted(counts, key=lambda name: (-counts[name], name))
    return first_few([f"{counts[name]:,} {titled(scores.classes, name)}" for name in commonest_first], 40)
