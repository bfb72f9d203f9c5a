"""The page on which a reader confirms, rejects or relabels a study's findings."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.inference.adaptation.unfamiliar import is_unfamiliar
from wce_lightning.reporting.pages import write_page
from wce_lightning.storage.scan_folder import REVIEW, StudyFolder
from wce_lightning.studies.result import ScanResult

_BARS = 1000  # each shows the highest score among its frames, so that a one-frame lesion stays visible
_FOR_SCRIPT = ("study", "recording", "threshold", "findings", "not_assessed", "sections", "events", "multilabel")


def write_review(folder: StudyFolder, result: ScanResult, home: Path | None = None) -> None:
    """Write `review.html` beside the stills in `folder`. `home` is where a staging folder will be moved to."""
    classes, record = result.rule.classes, result.record()
    length = int(result.frames["frame"].iloc[-1]) + 1
    bars = np.zeros(min(_BARS, length))
    np.maximum.at(
        bars, result.frames["frame"].to_numpy() * len(bars) // length, result.frames["lesion_score"].to_numpy()
    )
    stills = _stills(result, folder.stills())
    scan = {name: record[name] for name in _FOR_SCRIPT} | {
        "roles": list(classes.as_dict().items()),
        "titles": list(classes.titles.items()),
        "normal": [*classes.named("normal"), "normal"][0],
        "frames_scored": result.reading.frames_scored,
        "whole_stretches": result.stretches is None,
        "list": _digest([finding.best_frame for finding in result.findings]),
        "keys": _storage_keys(result),
        "folder": (home or folder.path).absolute().as_posix(),
        "length": length,
        "bars": [float(f"{bar:.3g}") for bar in bars],
        "stills": stills.to_dict("list"),
        "heatmaps": sorted(set(folder.heatmaps()) & set(result.frames.loc[result.frames["flagged"], "frame"])),
        "clock": _clock(result, stills["frame"].tolist(), length),
    }
    write_page(folder / REVIEW, "review.html", title=result.study, record=record, scan=scan)


def _stills(result: ScanResult, kept: list[int]) -> pd.DataFrame:
    """Return a row for each still: its last repeat, its score and any reason for doubt."""
    scores = result.frame_scores()
    distinct = result.frames[~result.frames["repeat"]]
    doubt = np.where(is_unfamiliar(scores.strangeness), "unfamiliar", "")
    if "unreadable" in distinct:
        doubt = np.where(distinct["unreadable"] != "", distinct["unreadable"], doubt)
    table = pd.DataFrame(
        {
            "frame": scores.distinct,
            "until": scores.numbers[scores.firsts[1:] - 1],
            "score": distinct["lesion_score"].round(3),
            "doubt": doubt,
            "file": distinct.get("path", ""),
        }
    )
    return table[table["frame"].isin(kept)]


def _storage_keys(result: ScanResult) -> list[str]:
    """Return the keys under which a browser may hold the decisions. The page saves them under the first.

    Decisions are about frames, so they outlive a scan of the same study with another model or threshold. A study is
    known by its digest, or by its size where a scan has none. These keys must never change.
    """
    source = result.reading.source
    return [f"wce-review-{_digest([result.study, one])}" for one in (source.digest, source.bytes) if one is not None]


def _digest(values: list[Any]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def _clock(result: ScanResult, stills: list[int], length: int) -> dict[str, Any] | None:
    """Return frames and their seconds: all whose time the page gives, and enough others to interpolate between."""
    if result.rule.capture_rate and result.copies:
        seconds = length / (result.rule.capture_rate * result.copies)
        return {"of": "examination", "frame": [0, length], "seconds": [0, seconds]}
    spans = [*result.findings, *result.sections, *result.trust.not_assessed]
    named = [*stills, *(span.start for span in spans), *(span.end for span in spans), length - 1]
    frames = result.frames
    is_spread = np.arange(len(frames)) % (len(frames) // _BARS + 1) == 0
    timed = frames[frames["frame"].isin(named) | is_spread].dropna(subset="time")
    if timed.empty:
        return None
    return {"of": "player", "frame": timed["frame"].tolist(), "seconds": timed["time"].tolist()}
