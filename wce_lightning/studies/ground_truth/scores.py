"""Scoring a finished scan against labelled frames."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from wce_lightning.data.studies.study import file_numbers
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.studies.lesions import TOP, bridged, lesion_scores, total_scores
from wce_lightning.evaluation.studies.rare_vision import (
    LABELS,
    OVERLAPS,
    Event,
    cut_where_labels_change,
    mean_average_precision,
)
from wce_lightning.studies.findings.events_file import exported_events, left_out, official_name
from wce_lightning.studies.ground_truth.labels import Truth
from wce_lightning.studies.scan_folder import read_findings, read_frame_scores
from wce_lightning.text import counted
from wce_lightning.vocabulary import plain_name, role_by_name

Numbering = Literal["position", "file"]
_OTHER_WAY = "by_file_number"


def score_scan(folder: Path, truth: Truth, images: Sequence[str], numbering: Numbering | None) -> dict[str, Any]:
    """Frames that are not listed count as normal. Lesions in what could not be read are missed.

    `images` are the files of a folder. If the labels fit both their positions and their numbers, both are scored.
    """
    record, frames = read_findings(folder), read_frame_scores(folder)
    count = len(images) or (int(frames["frame"].iloc[-1]) + 1 if record["complete"] else None)
    readings = _readings(folder.name, truth, images, count, numbering)
    first, *second = (_scores(record, frames, rows) | {"numbering": name} for name, rows in readings.items())
    return first | ({_OTHER_WAY: second[0]} if second else {})


def _readings(
    study: str, truth: Truth, images: Sequence[str], count: int | None, numbering: Numbering | None
) -> dict[str, pd.DataFrame]:
    """The labels by position, under each way of reading their frame numbers that fits the study."""
    rows, numbers = truth.rows, file_numbers(images)
    if truth.listed is not None and not images and count == len(truth.listed):  # a video of just the listed frames
        numbers = truth.listed.tolist()
    if truth.listed is not None and numbers:
        numbering = numbering or "file"
    if numbering == "file" and images and not numbers:
        raise InputError(f"The files of {study} have no numbers that tell them apart. Leave out --numbering file.")
    readings, faults = {}, []
    if numbering != "file" or not numbers:
        if count is None or (rows["frame"] < count).all():
            readings["position"] = rows
        else:
            faults.append(f"frame {rows['frame'].max():,} of {study}, whose last is {count - 1:,}. Count from 0")
    if numbering != "position" and numbers and (numbering or numbers != list(range(len(numbers)))):
        positions = rows["frame"].map(pd.Series(range(len(numbers)), numbers))
        if positions.notna().all():
            readings["file"] = rows.assign(frame=positions.astype(int))
        else:
            lacking = first_few(rows["frame"][positions.isna()].unique())
            faults.append(f"frame {lacking}, but no file of {study} has that number. Correct or delete those rows")
    if not readings:
        raise InputError(f"The labels name {', or use the file numbers. They also name '.join(faults)}.")
    return readings


def _scores(record: Mapping[str, Any], frames: pd.DataFrame, rows: pd.DataFrame) -> dict[str, Any]:
    roles = _roles(record)
    # A class of the model may itself hold the separator.
    names = {label: [label] if plain_name(label) in roles else label.split(";") for label in rows["label"].unique()}
    names = {label: [plain_name(part) for part in parts if part.strip()] for label, parts in names.items()}
    rows = rows.assign(label=rows["label"].map(names)).explode("label").dropna(subset="label")
    where = {str(name): np.unique(numbers) for name, numbers in rows.groupby("label")["frame"]}
    roles |= {name: role_by_name(name) for name in where if roles.get(name, "lesion") == "lesion"}
    lesions = {name: numbers for name, numbers in where.items() if roles[name] == "lesion"}
    return _lesion_scores(record, frames, lesions) | _event_scores(record, where, roles)


def _roles(record: Mapping[str, Any]) -> dict[str, str]:
    roles = record.get("roles") or {
        name: "normal" if name in record["normal"] else "lesion" for name in record["classes"]
    }
    return {plain_name(name): role for name, role in roles.items()}


def _lesion_scores(
    record: Mapping[str, Any], frames: pd.DataFrame, lesions: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    unread = np.setdiff1d(np.concatenate([np.zeros(0, int), *lesions.values()]), frames["frame"])
    # One empty frame after each keeps apart the unread lesions that do not touch.
    added = pd.DataFrame({"frame": np.union1d(unread, np.setdiff1d(unread + 1, frames["frame"])), "repeat": False})
    both = pd.concat([frames, added]).sort_values("frame")
    firsts = np.flatnonzero(~both["repeat"].to_numpy(bool))
    labels = np.full((len(firsts), max(1, len(lesions))), "", object)
    for column, (name, numbers) in enumerate(lesions.items()):
        labels[np.logical_or.reduceat(np.isin(both["frame"], numbers), firsts), column] = name
    scores = both["score"].to_numpy()[firsts]
    hits, is_read = np.zeros(len(scores), bool), ~np.isnan(scores)
    hits[is_read] = bridged(scores[is_read] >= record["threshold"], record.get("gap") or 0)
    return lesion_scores(scores, hits, labels, len(frames), np.diff(firsts, append=len(both)))


def _event_scores(
    record: Mapping[str, Any], where: Mapping[str, np.ndarray], roles: Mapping[str, str]
) -> dict[str, Any]:
    """Over RARE-VISION's 17 labels if the model's events keep to them. Else over the model's and the true lesions."""
    kinds = ("lesion",) if record.get("gap") is None else ("lesion", "landmark", "section")
    exported = [name for name in map(plain_name, record["classes"]) if _roles(record)[name] in kinds]
    if left_out(record) or all(map(official_name, exported)):
        labels = [plain_name(name) for name in LABELS]
    else:
        labels = sorted({*exported, *(name for name in where if roles[name] in kinds)})
    truth = cut_where_labels_change([event for name in labels if name in where for event in _events(where[name], name)])
    predicted = [event._replace(label=plain_name(event.label)) for event in exported_events(record)]
    return {
        prefix + key: mean_average_precision(events, truth, labels, overlap)
        for prefix, events in (("", predicted), ("empty_", []))
        for key, overlap in OVERLAPS.items()
    } | {"map_labels": [official_name(name) or name for name in labels]}


def _events(numbers: np.ndarray, label: str) -> list[Event]:
    stretches = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [Event(int(stretch[0]), int(stretch[-1]), label) for stretch in stretches]


def in_words(studies: Mapping[str, Mapping[str, Any]]) -> str:
    """The scores of all studies together."""
    scores, lines = list(studies.values()), []
    total = total_scores(scores)
    means = {key: np.mean([one[key] for one in scores]) for name in OVERLAPS for key in (name, f"empty_{name}")}
    precision = "" if total["frame_precision"] is None else f", of which {total['frame_precision']:.1%} show a lesion"
    lines += [
        f"{_found(total)} False findings per 1,000 frames: {total['false_findings_per_1000_frames']:.1f}.",
        f"Flagged {total['flagged_share']:.1%} of the frames{precision}. Reviewing {TOP} frames a study, each "
        f"finding's best first, shows {total[f'lesions_in_first_{TOP}_to_review']:,} of the lesions.",
        f"Event mAP {means['map_50']:.3f} at overlap 0.5 and {means['map_95']:.3f} at 0.95, "
        f"where an empty file scores {means['empty_map_50']:.3f}.",
    ]
    if by_file := [name for name, one in studies.items() if one["numbering"] == "file"]:
        lines.append(f"The labels of {first_few(by_file)} were read as file numbers, not as positions from 0.")
    if doubtful := [name for name, one in studies.items() if _OTHER_WAY in one]:
        lines.append(
            f"The files of {first_few(doubtful)} are not numbered by position from 0, as the labels were read. If they "
            f"use the files' numbers: {_found(total_scores([one.get(_OTHER_WAY, one) for one in scores]))} "
            "Say which with --numbering position or --numbering file."
        )
    return "\n".join(lines)


def _found(total: Mapping[str, Any]) -> str:
    return (
        f"Found {total['lesions_found']:,} of {counted(total['lesions'], 'lesion')}, and "
        f"{total[f'lesions_in_top_{TOP}_frames']:,} within their study's top {TOP} frames."
    )
