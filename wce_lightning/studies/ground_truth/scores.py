"""Scoring a finished scan against labelled frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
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
from wce_lightning.studies.findings.events_file import exported_events, exported_roles, left_out, official_name
from wce_lightning.studies.ground_truth.labels import Truth
from wce_lightning.studies.result import ScanResult
from wce_lightning.text import counted
from wce_lightning.vocabulary import match_name, role_by_name

Numbering = Literal["position", "file"]
_OTHER_WAY = "by_file_number"


def score_scan(scan: ScanResult, truth: Truth, images: Sequence[str], numbering: Numbering | None) -> dict[str, Any]:
    """Return the content of `scores.json`. Frames that are not listed are normal, and unread lesions are missed.

    `images` are the files of a folder. If the labels fit both their positions and their numbers, both are scored.
    """
    count = len(images) or (int(scan.frames["frame"].iloc[-1]) + 1 if scan.reading.complete else None)
    readings = _readings(scan.study, truth, images, count, numbering)
    scores = [_scores(scan, rows) | {"numbering": name} for name, rows in readings.items()]
    if len(scores) > 1:
        scores[0][_OTHER_WAY] = scores[1]
    return scores[0]


def _readings(
    study: str, truth: Truth, images: Sequence[str], count: int | None, numbering: Numbering | None
) -> dict[str, pd.DataFrame]:
    """Return the labels by position, under each way of reading their frame numbers that fits the study."""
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


def _scores(scan: ScanResult, rows: pd.DataFrame) -> dict[str, Any]:
    classes = scan.rule.classes
    names = _label_names(rows["label"].unique(), classes)
    rows = rows.assign(label=rows["label"].map(names)).explode("label").dropna(subset="label")
    where = {str(name): np.unique(frames) for name, frames in rows.groupby("label")["frame"]}
    roles = {name: role_by_name(name) for name in where} | classes.as_dict()
    lesions = {name: frames for name, frames in where.items() if roles[name] == "lesion"}
    return _lesion_scores(scan.frames, scan.rule.gap, lesions) | _event_scores(scan, where, roles)


def _label_names(cells: Iterable[str], classes: Classes) -> dict[str, list[str]]:
    """Return the labels in each cell, spelt as the model does, or else as the first cell that has them."""
    known = list(classes)
    names: dict[str, list[str]] = {}
    for text in cells:
        parts = [text] if classes.match(text) else text.split(";")  # a class may itself hold the separator
        names[text] = []
        for part in filter(None, map(str.strip, parts)):
            name = classes.match(part) or match_name(part, known) or part
            if name not in known:
                known.append(name)
            names[text].append(name)
    return names


def _lesion_scores(frames: pd.DataFrame, gap: int | None, lesions: Mapping[str, np.ndarray]) -> dict[str, Any]:
    unread = np.setdiff1d(np.concatenate([np.zeros(0, int), *lesions.values()]), frames["frame"])
    # One empty frame after each keeps apart the unread lesions that do not touch.
    added = np.union1d(unread, np.setdiff1d(unread + 1, frames["frame"]))
    both = pd.concat([frames, pd.DataFrame({"frame": added, "repeat": False, "flagged": False})]).sort_values("frame")
    firsts = np.flatnonzero(~both["repeat"].to_numpy(bool))
    labels = np.full((len(firsts), max(1, len(lesions))), "", object)
    for column, (name, numbers) in enumerate(lesions.items()):
        labels[np.logical_or.reduceat(np.isin(both["frame"], numbers), firsts), column] = name
    scores = both["lesion_score"].to_numpy()[firsts]
    is_read = ~np.isnan(scores)
    in_finding = both["flagged"].to_numpy(bool)[firsts]
    in_finding[is_read] = bridged(in_finding[is_read], gap or 0)
    return lesion_scores(scores, in_finding, labels, len(frames), np.diff(firsts, append=len(both)))


def _event_scores(scan: ScanResult, where: Mapping[str, np.ndarray], roles: Mapping[str, str]) -> dict[str, Any]:
    """Score over RARE-VISION's 17 labels if the model's events keep to them, or else over its own and the true ones."""
    spelling = {name: official_name(name) or name for name, role in roles.items() if role in exported_roles(scan.rule)}
    if left_out(scan.rule) or all(official_name(name) for name in scan.rule.classes if name in spelling):
        labels = list(LABELS)
    else:
        labels = sorted(set(spelling.values()))
    true_events = []
    for name, frames in where.items():
        label = official_name(name) or name
        if label in labels:
            true_events += _events(frames, label)
    truth = cut_where_labels_change(true_events)
    predicted = [event._replace(label=spelling.get(event.label, event.label)) for event in exported_events(scan)]
    scores: dict[str, Any] = {}
    for key, overlap in OVERLAPS.items():
        scores[key] = mean_average_precision(predicted, truth, labels, overlap)
        scores[f"empty_{key}"] = mean_average_precision([], truth, labels, overlap)
    return scores | {"map_labels": labels}


def _events(frames: np.ndarray, label: str) -> list[Event]:
    stretches = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    return [Event(int(stretch[0]), int(stretch[-1]), label) for stretch in stretches]


def in_words(studies: Mapping[str, Mapping[str, Any]]) -> str:
    """Return the scores of all studies together, as lines for the terminal."""
    scores = list(studies.values())
    total = total_scores(scores)
    means = {key: np.mean([one[key] for one in scores]) for name in OVERLAPS for key in (name, f"empty_{name}")}
    precision = "" if total["frame_precision"] is None else f", of which {total['frame_precision']:.1%} show a lesion"
    lines = [
        f"{_found(total)} False findings per 1,000 frames: {total['false_findings_per_1000_frames']:.1f}.",
        f"Flagged {total['flagged_share']:.1%} of the frames{precision}. Reviewing {TOP} frames a study, each "
        f"finding's best first, shows {total[f'lesions_in_first_{TOP}_to_review']:,} of the lesions.",
        f"Event mAP {means['map_50']:.3f} at overlap 0.5 and {means['map_95']:.3f} at 0.95, "
        f"where an empty file scores {means['empty_map_50']:.3f}.",
    ]
    by_file = [name for name, one in studies.items() if one["numbering"] == "file"]
    if by_file:
        lines.append(f"The labels of {first_few(by_file)} were read as file numbers, not as positions from 0.")
    doubtful = [name for name, one in studies.items() if _OTHER_WAY in one]
    if doubtful:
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
