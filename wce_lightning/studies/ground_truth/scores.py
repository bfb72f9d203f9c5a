"""Scoring a finished scan against labelled frames."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.studies.lesions import bridged, lesion_scores, total_review_curve, total_scores
from wce_lightning.evaluation.studies.rare_vision import (
    LABELS,
    OVERLAPS,
    Event,
    cut_where_labels_change,
    mean_average_precision,
)
from wce_lightning.storage.scan_folder import EVENTS
from wce_lightning.studies.findings.events_file import (
    UNLISTED,
    exported_events,
    exported_roles,
    left_out,
    official_name,
    renumbered,
)
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.ground_truth.numbering import PlacedLabels
from wce_lightning.studies.result import ScanResult
from wce_lightning.studies.spans import Finding
from wce_lightning.text import counted
from wce_lightning.vocabulary import could_be_either, is_untagged, match_name, means_no_lesion, role_by_name

_OTHER_WAY = "by_file_number"


def score_scan(cameras: Sequence[ScanResult], placed: Sequence[PlacedLabels]) -> dict[str, Any]:
    """Return the content of `scores.json`. Frames that are not listed are normal, and unread lesions are missed.

    A frame is flagged if any of the study's `cameras` flags it, and their findings are read in turns. If the labels
    can be read in two ways, both are scored.
    """
    scores = _scores(cameras, placed[0])
    if len(placed) > 1:
        scores[_OTHER_WAY] = _scores(cameras, placed[1])
    return scores


def _scores(cameras: Sequence[ScanResult], labels: PlacedLabels) -> dict[str, Any]:
    rule = cameras[0].rule
    names = _label_names(labels.rows["label"].unique(), rule.classes)
    rows = labels.rows.assign(label=labels.rows["label"].map(names)).explode("label").dropna(subset="label")
    where = {str(name): np.unique(frames) for name, frames in rows.groupby("label")["frame"]}
    roles = _roles(where, rule.classes)
    lesions = {name: frames for name, frames in where.items() if roles[name] == "lesion"}
    by_frame = pd.concat(camera.frames for camera in cameras).groupby("frame", as_index=False)
    frames = by_frame.agg({"repeat": "all", "flagged": "any", "lesion_score": "max"})
    events = [event for camera in cameras for event in exported_events(camera)]
    in_turns = chain.from_iterable(zip_longest(*(camera.findings for camera in cameras)))
    return {
        **_lesion_scores(frames, list(filter(None, in_turns)), rule.gap, lesions),
        **_event_scores(list(dict.fromkeys(events)), rule, where, roles, labels.event_numbers),
        "numbering": labels.numbering,
        "events_counted_by": labels.counted_by,
        "cameras": [camera.study for camera in cameras],
    }


def _roles(labels: Collection[str], classes: Classes) -> dict[str, str]:
    """Return the role of each label and class. A label has that of its class, or else that of its name."""
    roles = {name: role_by_name(name) for name in labels} | classes.as_dict()
    unclear = [name for name in labels if name not in classes and could_be_either(name)]
    if unclear and not any(means_no_lesion(name, roles[name]) for name in labels):
        raise InputError(
            f"The label {first_few(unclear)} could mean normal frames or a lesion, and no other is plainly the normal "
            "one. Write `normal` for frames without a lesion, and `lesion` or its class for the others."
        )
    return roles


def _label_names(cells: Iterable[str], classes: Classes) -> dict[str, list[str]]:
    """Return the labels in each cell, spelt as the model does, or else as the first cell that has them."""
    known = list(classes)
    names: dict[str, list[str]] = {}
    for text in cells:
        parts = [text] if classes.match(text) else text.split(";")  # a class may itself hold the separator
        names[text] = []
        for part in filter(None, map(str.strip, parts)):
            if is_untagged(part) and not classes.match(part):
                continue
            name = classes.match(part) or match_name(part, known) or part
            if name not in known:
                known.append(name)
            names[text].append(name)
    return names


def _lesion_scores(
    frames: pd.DataFrame, findings: Sequence[Finding], gap: int | None, lesions: Mapping[str, np.ndarray]
) -> dict[str, Any]:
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
    hits = both["flagged"].to_numpy(bool)[firsts]
    hits[is_read] = bridged(hits[is_read], gap or 0)
    numbers = both["frame"].to_numpy()[firsts]
    shown = [np.searchsorted(numbers, finding.best_frames).tolist() for finding in findings]
    return lesion_scores(scores, hits, shown, labels, len(frames), np.diff(firsts, append=len(both)))


def _event_scores(
    events: Sequence[Event],
    rule: Rule,
    where: Mapping[str, np.ndarray],
    roles: Mapping[str, str],
    numbers: np.ndarray | None,
) -> dict[str, Any]:
    """Score events with the frame numbers that `events.json` and the labels have.

    The mean is over RARE-VISION's 17 labels if the model's events keep to them, or else over its own and the true ones.
    """
    spelling = {name: official_name(name) or name for name, role in roles.items() if role in exported_roles(rule)}
    if left_out(rule) or all(official_name(name) for name in rule.classes if name in spelling):
        labels = list(LABELS)
    else:
        labels = sorted(set(spelling.values()))
    true_frames = {official_name(name) or name: frames for name, frames in where.items()}
    truth = _true_events({label: true_frames[label] for label in labels if label in true_frames}, numbers)
    predicted = [event._replace(label=spelling.get(event.label, event.label)) for event in renumbered(events, numbers)]
    scores: dict[str, Any] = {}
    for key, overlap in OVERLAPS.items():
        scores[key] = mean_average_precision(predicted, truth, labels, overlap)
        scores[f"empty_{key}"] = mean_average_precision([], truth, labels, overlap)
    return scores | {"map_labels": labels}


def _true_events(where: Mapping[str, np.ndarray], numbers: np.ndarray | None) -> list[Event]:
    """Return the stretches of each label's positions. A frame that the labels do not number breaks none."""
    if numbers is not None:
        listed = np.flatnonzero(numbers != UNLISTED)
        where = {label: np.searchsorted(listed, frames) for label, frames in where.items()}
        numbers = numbers[listed]
    events = []
    for label, frames in where.items():
        stretches = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        events += [Event(int(stretch[0]), int(stretch[-1]), label) for stretch in stretches]
    return renumbered(cut_where_labels_change(events), numbers)


def in_words(studies: Mapping[str, Mapping[str, Any]]) -> str:
    """Return the scores of all studies together, as lines for the terminal."""
    scores = list(studies.values())
    total = total_scores(scores)
    means = {key: np.mean([one[key] for one in scores]) for name in OVERLAPS for key in (name, f"empty_{name}")}
    precision = "" if total["frame_precision"] is None else f", of which {total['frame_precision']:.1%} show a lesion"
    lines = [
        f"{_found(total)} False findings per 1,000 frames: {total['false_findings_per_1000_frames']:.1f}.",
        *_review_table(total_review_curve(scores)),
        f"Flagged {total['flagged_share']:.1%} of the frames{precision}.",
        f"Event mAP {means['map_50']:.3f} at overlap 0.5 and {means['map_95']:.3f} at 0.95, "
        f"where an empty file scores {means['empty_map_50']:.3f}.",
    ]
    by_file = [name for name, one in studies.items() if one["numbering"] == "file"]
    if by_file:
        lines.append(f"The labels of {first_few(by_file)} were read as file numbers, not as positions from 0.")
    for count, words in (("index", "their label file's `index`"), ("file", "their files' numbers")):
        names = [name for name, one in studies.items() if one["events_counted_by"] == count]
        if names:
            lines.append(f"{EVENTS} counts the frames of {first_few(names)} by {words}, as the labels do.")
    doubtful = [name for name, one in studies.items() if _OTHER_WAY in one]
    if doubtful:
        lines.append(
            f"The files of {first_few(doubtful)} are not numbered by position from 0, as the labels were read. If they "
            f"use the files' numbers: {_found(total_scores([one.get(_OTHER_WAY, one) for one in scores]))} "
            "Say which with --numbering position or --numbering file."
        )
    return "\n".join(lines)


def _found(total: Mapping[str, Any]) -> str:
    lesions, findings = counted(total["lesions"], "lesion"), counted(total["findings"], "finding")
    return f"Found {total['lesions_found']:,} of {lesions} in the best frames of {findings}."


def _review_table(curve: Mapping[int, int]) -> list[str]:
    rows = {"Findings read in each study": list(curve), "Lesions found": list(curve.values())}
    return [f"  {title:<28}" + "".join(f"{count:>6,}" for count in counts) for title, counts in rows.items()]
