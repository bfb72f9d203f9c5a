"""The page on which a reader confirms, rejects or relabels a study's findings."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wce_lightning.classes import Classes
from wce_lightning.inference.adaptation.unfamiliar import is_unfamiliar
from wce_lightning.reporting.pages import write_page
from wce_lightning.studies.scan_folder import FRAMES, REVIEW
from wce_lightning.studies.stills.keeping import STILLS, numbered
from wce_lightning.studies.stills.overlays import HEATMAPS

_BARS = 1000  # each shows the highest score among its frames, so that a one-frame lesion stays visible
# What the record of a scan by version 0.1.0 lacks.
_OLDER: dict[str, Any] = {"warnings": [], "not_assessed": [], "sections": [], "events": [], "multilabel": False}
_OLDER |= dict.fromkeys(("capture_rate", "flagged_share", "unfamiliar_share", "unreadable_share"))
_FOR_SCRIPT = ("study", "threshold", "findings", "not_assessed", "sections", "events", "multilabel")


def write_review(folder: Path, record: Mapping[str, Any], home: Path | None = None) -> None:
    """`home` is where `folder` will be moved to, if it is a staging folder."""
    record = _OLDER | dict(record)
    by_normal = {name: "normal" if name in record["normal"] else "lesion" for name in record["classes"]}
    classes = Classes.of(record["classes"], record.get("roles", by_normal))
    frames = _read_frames(folder, classes)
    length = int(frames.index[-1]) + 1
    bars = np.zeros(min(_BARS, length))
    np.maximum.at(bars, frames.index * len(bars) // length, frames["score"].to_numpy())
    stills = frames[frames.index.isin(numbered(folder / STILLS, ".jpg")) & ~frames["repeat"]]
    scan = {name: record[name] for name in _FOR_SCRIPT} | {
        "roles": list(classes.as_dict().items()),
        "titles": list(record.get("titles", {}).items()),
        "normal": [*record["normal"], "normal"][0],
        "keys": _storage_keys(record),
        "folder": (home or folder).absolute().as_posix(),
        "length": length,
        "bars": bars.round(3).tolist(),
        "stills": stills[["until", "score", "leading", "doubt", "file"]].round(3).reset_index().to_dict("list"),
        "heatmaps": numbered(folder / HEATMAPS, ".png").tolist(),
        "clock": _clock(frames, stills, record),
    }
    write_page(folder / REVIEW, "review.html", title=record["study"], record=record, scan=scan)


def _read_frames(folder: Path, classes: Classes) -> pd.DataFrame:
    """By frame number, with each frame's last repeat, its likeliest lesion class, and any reason to doubt its score."""
    lesions = [f"p_{name}" for name in classes.named("lesion")]
    columns = ["frame", "time", "repeat", "path", "score", "strangeness", "unreadable", *lesions]
    table = pd.read_csv(folder / FRAMES, usecols=columns.__contains__, dtype={"path": str, "unreadable": str})
    table = table.reindex(columns=columns)
    return table.assign(
        file=table["path"].astype(object).where(table["path"].notna(), ""),
        until=table.groupby((~table["repeat"]).cumsum())["frame"].transform("last"),
        leading=table[lesions].fillna(0).to_numpy().argmax(1),
        doubt=np.where(
            table["unreadable"].notna(),
            table["unreadable"],
            np.where(is_unfamiliar(table["strangeness"]), "unfamiliar", ""),
        ),
    ).set_index("frame")


def _storage_keys(record: Mapping[str, Any]) -> list[str]:
    """Where a browser keeps the decisions, and then where the page of version 0.1.0 did.

    Decisions are about frames, so they outlive a scan of the same study with another model or threshold.
    """
    source = record["source"]
    identities = [json.dumps([record["study"], source[name]]) for name in ("digest", "bytes") if name in source]
    return [f"wce-review-{hashlib.sha256(identity.encode()).hexdigest()[:16]}" for identity in identities]


def _clock(frames: pd.DataFrame, stills: pd.DataFrame, record: Mapping[str, Any]) -> dict[str, Any] | None:
    """Frames and their seconds: all whose time the page gives, and enough others to interpolate between."""
    if rate := record["capture_rate"]:
        last = int(frames.index[-1]) + 1
        return {"of": "examination", "frame": [0, last], "seconds": [0, last / (rate * record.get("copies", 1))]}
    spans = [*record["findings"], *record["sections"], *record["not_assessed"]]
    named = [*stills.index, *(span[edge] for span in spans for edge in ("start", "end")), frames.index[-1]]
    known = frames.index.isin(named) | (np.arange(len(frames)) % (len(frames) // _BARS + 1) == 0)
    times = frames.loc[known, "time"].dropna()
    return {"of": "player", "frame": times.index.tolist(), "seconds": times.tolist()} if len(times) else None
