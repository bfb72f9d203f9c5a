"""What a reader must know before quoting a score."""

from collections.abc import Mapping
from typing import Any

from wce_lightning.errors import first_few
from wce_lightning.evaluation.intervals import FEW_GROUPS
from wce_lightning.text import counted

_FEW_FOR_A_CLASS = 5  # groups


def cautions(metrics: Mapping[str, Any]) -> list[str]:
    lines = [*_unmatched(metrics), *metrics.get("notes", ())]
    present = [name for name, count in metrics["support"].items() if count]
    if len(present) == 1:
        lines.append(f"Of the model's classes the data has only {present[0]}, so accuracy is only that class's recall.")
    if (point := metrics["operating_point"]) and point["caution"]:
        lines.append(point["caution"])
    if point and (ends := metrics["intervals"]["operating_point"]["sensitivity"]) and ends[1] < point["target"]:
        lines.append(f"The threshold falls clearly short of sensitivity {point['target']:g} on these frames.")
    return lines + _few_groups(metrics)


def _unmatched(metrics: Mapping[str, Any]) -> list[str]:
    scored = metrics["roles"] if metrics["most_probable_class"] else {}
    by_role: dict[str | None, list[str]] = {}
    for name, count in metrics["unmatched"].items():
        if name not in metrics["classes"]:
            by_role.setdefault(scored.get(name), []).append(f"{name} ({counted(count, 'frame')})")
    return [
        f"The model has no such class, so these count only towards lesion or normal, as {role.replace('_', ' ')}: "
        f"{first_few(names, 20)}.{' --data.roles gives them another role.' * (role == 'lesion')}"
        if role
        else f"Not scored, since the model has no such class: {first_few(names, 20)}."
        for role, names in by_role.items()
    ]


def _few_groups(metrics: Mapping[str, Any]) -> list[str]:
    counts, unit = metrics["counts"], metrics["unit"]
    if (groups := counts["all"]["groups"]) == 1:
        return [f"All frames come from one {unit}, so no interval can be given."]
    if groups < FEW_GROUPS:
        return [f"These scores rest on only {counted(groups, unit)}, so their intervals are wide and rough."]
    rare = [
        f"{name} ({count['groups']})"
        for name, count in counts["classes"].items()
        if 0 < count["groups"] < _FEW_FOR_A_CLASS
    ]
    return [f"The scores of these classes rest on few {unit}s: {first_few(rare, 20)}."] if rare else []
