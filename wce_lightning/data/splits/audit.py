"""What is wrong with a data set and its split, before anything is trained on it."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.data.frames.cache import map_files
from wce_lightning.data.frames.images import Pixels, read_image
from wce_lightning.data.frames.lookalikes import COPY, MAX_FRAMES, THUMBNAIL, Search
from wce_lightning.data.splits.division import divide
from wce_lightning.data.splits.groups import beyond_search, file_numbers, find_groups, recorded_groups
from wce_lightning.data.splits.leakage import find_leakage
from wce_lightning.data.splits.plan import SplitPlan, fold_numbers
from wce_lightning.data.splits.source_names import source_names
from wce_lightning.data.table import FrameTable
from wce_lightning.errors import InputError
from wce_lightning.names import natural_key


@dataclass(frozen=True)
class Audit:
    """The result of an audit, with what its page needs to show the look-alikes."""

    findings: dict[str, Any]  # the content of audit.json
    files: dict[str, str]  # where the frames of its pairs are on this machine


@dataclass(frozen=True)
class _Inspection:
    """What opening the frames showed. It has no thumbnails if they were not opened."""

    present: np.ndarray  # [N], true where the file exists
    unreadable: np.ndarray  # [N], true where it exists but cannot be decoded
    sizes: list[str]  # such as "336 x 336", or "" where unknown
    thumbs: Pixels | None
    notes: list[str]


def audit_frames(table: FrameTable, plan: SplitPlan) -> Audit:
    """Split the frames as `plan` says, and look for leaks, conflicting labels, shortcuts and broken files."""
    beyond_search(table.frames, needs_groups=plan.keeps_groups)
    inspection = _inspect_all(table.frames)
    thumbs = inspection.thumbs
    search = None if thumbs is None else Search(thumbs)

    frames = table.frames.assign(size=inspection.sizes, source_name=source_names(table)[0])
    groups = find_groups(frames, None if thumbs is None else thumbs.__getitem__, search)
    division = divide(frames, groups, plan, search.pairs if search else lambda parts: None)
    parts = division.folds
    frames["part"] = parts
    # Without pixels, a frame that names no recording has no known group.
    frames["group"] = recorded_groups(frames) if thumbs is None else groups.names
    used = parts != ""
    notes = [*table.notes, *inspection.notes]
    notes += [note.replace("--data.split", "--split") for note in division.notes]

    leakage = find_leakage(frames, parts, search.pairs(parts) if search else None, groups)
    copies = []
    if search:
        leakage = replace(leakage, unseen=int((~inspection.present | inspection.unreadable).sum()))
        copies = _describe(frames, search.pairs(frames["label"].to_numpy(), COPY))
    across = _describe(frames, leakage.pairs)

    findings = {
        "verdict": leakage.verdict,
        "leaks": leakage.leaks,
        "frames_without_id": leakage.without_id,
        "layout": table.layout,
        "split": division.kind,
        "frames": len(frames),
        "classes": frames["label"].value_counts()[table.classes].to_dict(),
        "roles": Classes.of(table.classes, table.roles).as_dict(),
        "titles": table.titles,
        "groups": int(frames.loc[frames["group"] != "", "group"].nunique()),
        "grouped_by": groups.basis,
        "shared_groups": len(leakage.shared),
        "shared_group_names": leakage.shared,
        "shared_group_kind": leakage.unit,
        "copied_across_split": leakage.copied,
        "lookalike_pairs_across_split": leakage.pair_count,
        "lookalike_pairs_by_chance": leakage.by_chance,
        "neighbours_across_split": leakage.neighbours,
        "pairs_by_fold": _count_pairs(across, "part", frames["part"][used]) if search else None,
        "pairs_by_class": _count_pairs(across, "label", frames["label"]) if search else None,
        "copies_with_different_labels": None if thumbs is None else len(copies),
        "class_groups": _groups_by_class(frames),
        "untestable": _untestable(frames[used], table.classes),
        "tied_classes": [tie for column in ("source", "size") for tie in _ties(frames, column)],
        "guesser": guess_from_numbers(frames[used]),
        "missing": frames["path"][~inspection.present].tolist() if inspection.present.any() else [],
        "unreadable": frames["path"][inspection.unreadable].tolist(),
        "unlisted": list(table.unlisted),
        "notes": notes,
        "lookalikes": across,
        "conflicts": copies,
    }
    paired = {side["path"] for pair in across + copies for side in pair["frames"]}
    files = frames[frames["path"].isin(paired)].set_index("path")["file"].to_dict()
    return Audit(findings, files)


def guess_from_numbers(frames: pd.DataFrame) -> dict[str, float]:
    """Return the accuracy of two guessers that see no pixels, over all test folds.

    `accuracy` is that of copying the label of the training frame with the nearest file number. `commonest_class` is
    that of always naming the commonest training class.
    """
    rows = file_numbers(frames).assign(label=frames["label"], part=frames["part"])
    # A series such as `ulcer001` names its class, which is no sign of leakage.
    mixed = rows.groupby("series")["label"].transform("nunique") > 1
    rows["usable"] = rows["number"].notna() & (mixed | (frames["frame"] >= 0))
    rows = rows.sort_values("number", kind="stable")
    hits = commonest_hits = tested = 0
    for fold in fold_numbers(frames["part"].to_numpy()):
        in_fold = rows["part"] == str(fold)
        test, train = rows[in_fold], rows[~in_fold]
        commonest = train["label"].value_counts().idxmax() if len(train) else ""
        nearest = pd.merge_asof(
            test[test["usable"]],
            train[train["usable"]],
            on="number",
            by="series",
            direction="nearest",
            suffixes=("", "_guessed"),
        )
        hits += (nearest["label_guessed"].fillna(commonest) == nearest["label"]).sum()
        hits += (test["label"][~test["usable"]] == commonest).sum()
        commonest_hits += (test["label"] == commonest).sum()
        tested += len(test)
    return {"accuracy": float(hits / tested), "commonest_class": float(commonest_hits / tested)}


def _inspect_all(frames: pd.DataFrame) -> _Inspection:
    """Open every frame, unless none is on the disk or they are too many to compare."""
    present = np.array([os.path.isfile(file) for file in frames["file"]])

    def unopened(reason: str) -> _Inspection:
        return _Inspection(present, np.zeros(len(frames), bool), [""] * len(frames), None, [reason])

    if not present.any():
        return unopened("None of the frames is on disk, so only the labels were audited.")
    if len(frames) > MAX_FRAMES:
        return unopened(f"Frames were not opened: the search for look-alikes takes at most {MAX_FRAMES:,}.")
    results = map_files(_inspect, frames["file"].tolist(), "Reading frames")
    sizes, thumbs, faults = zip(*results, strict=True)
    unreadable = present & (np.array(sizes) == "")
    notes = []
    if unreadable.any():
        first = unreadable.argmax()
        notes.append(faults[first].replace(frames["file"].iloc[first], frames["path"].iloc[first]))
    return _Inspection(present, unreadable, list(sizes), np.array(thumbs), notes)


def _inspect(file: str) -> tuple[str, Pixels, str]:
    """Return a frame's size, its thumbnail, and why it cannot be read. The size or the reason is empty."""
    try:
        frame = read_image(file)
    except InputError as error:
        return "", np.zeros((THUMBNAIL.size, THUMBNAIL.size, 3), np.uint8), str(error)  # blank, so it matches nothing
    return f"{frame.shape[1]} x {frame.shape[0]}", THUMBNAIL(frame), ""


def _count_pairs(pairs: list[dict[str, Any]], key: str, values: pd.Series) -> dict[str, dict[str, int]]:
    """Count for each fold or class its frames, the pairs that have a frame in it, and its frames in a pair."""
    touching = Counter(value for pair in pairs for value in {side[key] for side in pair["frames"]})
    value_by_path = {side["path"]: side[key] for pair in pairs for side in pair["frames"]}
    paired = Counter(value_by_path.values())
    sizes = values.value_counts()
    return {
        name: {"frames": int(sizes[name]), "pairs": touching[name], "frames_in_pairs": paired[name]}
        for name in sorted(sizes.index, key=natural_key)
    }


def _describe(frames: pd.DataFrame, pairs: pd.DataFrame | None) -> list[dict[str, Any]]:
    """Return the pairs as audit.json lists them."""
    if pairs is None:
        return []
    sides = (frames.iloc[pairs[side]][["path", "label", "part"]].to_dict("records") for side in ("first", "second"))
    return [
        {"frames": [first, second], "similarity": round(float(similarity), 3), "copy": bool(similarity >= COPY)}
        for first, second, similarity in zip(*sides, pairs["similarity"], strict=True)
    ]


def _groups_by_class(frames: pd.DataFrame) -> dict[str, int | None]:
    """Return the number of groups in each class, or None where some of its frames have no known group."""
    names = frames.groupby("label")["group"].unique()
    return {label: None if "" in groups else len(groups) for label, groups in names.items()}


def _untestable(frames: pd.DataFrame, classes: list[str]) -> dict[str, list[int]]:
    """Return for each class the folds that lack its test frames or its training frames, if there are any."""
    counts = pd.crosstab(frames["label"], frames["part"]).reindex(classes, fill_value=0)
    folds = fold_numbers(frames["part"].to_numpy())
    untestable = {}
    for name, by_part in counts.iterrows():
        lacking = [fold for fold in folds if not 0 < by_part[str(fold)] < by_part.sum()]
        if lacking:
            untestable[name] = lacking
    return untestable


def _ties(frames: pd.DataFrame, column: str) -> list[dict[str, Any]]:
    """Return the classes that a model could tell by their source or frame size instead of by the lesion."""
    known = frames[frames[column] != ""]
    counts = pd.crosstab(known["label"], known[column])
    ties = []
    for label, row in counts.iterrows():
        value = row.idxmax()
        others = counts.drop(index=label)
        share = row[value] / row.sum()
        elsewhere = others[value].sum() / max(1, others.to_numpy().sum())
        if len(others) and share >= 0.95 and elsewhere <= 0.5:
            ties.append({"class": label, "by": column, "value": value, "share": share, "share_of_others": elsewhere})
    return ties
