"""What a reader must know before quoting a score."""

from wce_lightning.errors import first_few
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.evaluation.intervals import FEW_GROUPS
from wce_lightning.text import counted

_FEW_FOR_A_CLASS = 5  # groups


def cautions(scores: Scores) -> list[str]:
    """Return a sentence for each thing that limits what these scores mean."""
    return [
        *_held_out_sources(scores),
        *_unmatched(scores),
        *scores.provenance.notes,
        *_absent_classes(scores),
        *_threshold(scores),
        *_few_groups(scores),
    ]


def _held_out_sources(scores: Scores) -> list[str]:
    if not scores.predictions.holds_sources_out:
        return []
    lines = [
        "Each source was scored by another model, so read the row of each. Pooled scores favour the largest source, "
        "the pooled AUROC ranks one camera's frames against another's, and no interval covers a further hospital."
    ]
    unlearnt = [f"{name} ({counted(count, 'frame')})" for name, count in scores.provenance.unmatched.items()]
    if unlearnt:
        lines.append(
            f"No other source had {first_few(unlearnt, 20)} to learn from. Those frames count towards lesion or "
            "normal as usual, and as mistakes among the classes."
        )
    return lines


def _unmatched(scores: Scores) -> list[str]:
    roles = scores.predictions.roles if scores.classes.tells_lesions else {}
    by_role: dict[str | None, list[str]] = {}
    for name, count in scores.provenance.unmatched.items():
        if name not in scores.classes:
            by_role.setdefault(roles.get(name), []).append(f"{name} ({counted(count, 'frame')})")
    lines = []
    for role, names in by_role.items():
        if role is None:
            lines.append(f"Not scored, since the model has no such class: {first_few(names, 20)}.")
            continue
        remedy = " --data.roles gives them another role." if role == "lesion" else ""
        lines.append(
            f"The model has no such class, so these count only towards lesion or normal, as {role.replace('_', ' ')}: "
            f"{first_few(names, 20)}.{remedy}"
        )
    return lines


def _absent_classes(scores: Scores) -> list[str]:
    support = scores.metrics["support"]
    present = [name for name, count in support.items() if count]
    absent = [name for name, count in support.items() if not count]
    if scores.classes.several_labels:
        return [f"No frame has {first_few(absent, 30)}, so these are in no mean."] if absent else []
    if len(present) == 1:
        return [f"Of the model's classes the data has only {present[0]}, so accuracy is only that class's recall."]
    return []


def _threshold(scores: Scores) -> list[str]:
    point = scores.metrics["operating_point"]
    if point is None:
        return []
    lines = [point["caution"]] if point["caution"] else []
    ends = scores.metrics["intervals"]["operating_point"]["sensitivity"]
    if point["target"] and ends and ends[1] < point["target"]:
        lines.append(f"The threshold falls clearly short of sensitivity {point['target']:g} on these frames.")
    return lines


def _few_groups(scores: Scores) -> list[str]:
    counts, unit = scores.metrics["counts"], scores.predictions.unit
    groups = counts["all"]["groups"]
    if groups == 1:
        return [f"All frames come from one {unit}, so no interval can be given."]
    if groups < FEW_GROUPS:
        return [f"These scores rest on only {counted(groups, unit)}, so their intervals are wide and rough."]
    rare = [
        f"{name} ({count['groups']})"
        for name, count in counts["classes"].items()
        if 0 < count["groups"] < _FEW_FOR_A_CLASS
    ]
    return [f"The scores of these classes rest on few {unit}s: {first_few(rare, 20)}."] if rare else []
