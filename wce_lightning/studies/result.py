"""What a scan found in one study, and the two files that hold it: `findings.json` and `frames.csv`."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from wce_lightning.calibration import Decision
from wce_lightning.classes import Classes
from wce_lightning.data.studies.camera import Camera
from wce_lightning.data.studies.study import Source
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.prediction_table import predicted_names, probability_column
from wce_lightning.storage.files import digest, write_csv, write_json
from wce_lightning.storage.migrations import FORMAT
from wce_lightning.storage.migrations.scans import migrated_scan
from wce_lightning.storage.scan_folder import FINDINGS, FRAMES, StudyFolder
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.scoring.exposure import DARK, WASHED_OUT
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.scoring.neighbours import with_neighbours
from wce_lightning.studies.spans import Finding, LabelEvent, NotAssessed, Section
from wce_lightning.text import cell, uncell

PAGE = 3  # the design of the review page. A finished scan with an earlier one gets its page written again.

_NAME_COLUMNS = ("path", "predicted", "section")  # which hold users' file and class names
_COLUMN_TYPES = {
    **dict.fromkeys((*_NAME_COLUMNS, "unreadable"), str),
    **dict.fromkeys(("time", "score", "lesion_score"), float),
    **dict.fromkeys(("repeat", "flagged"), bool),
    "frame": int,
}


@dataclass(frozen=True)
class Reading:
    """Which study was read, and how much of it."""

    recording: str  # the name of the study, which its cameras share
    source: Source
    frames_read: int
    frames_scored: int  # the distinct ones
    complete: bool = True
    problems: Sequence[str] = ()
    damaged_from: int | None = None  # the frame from which numbers or pictures may be wrong
    set_aside: Sequence[str] = ()  # sentences on what the study offers and was not read
    camera: Camera = field(default_factory=Camera)
    location: str | None = None  # a pseudonym of the study's path, which only the machine that scanned it can read


@dataclass(frozen=True)
class Trust:
    """How far a scan can be trusted. A share is of all frames, and None if it was not measured."""

    flagged_share: float | None = None
    unfamiliar_share: float | None = None
    unreadable_share: float | None = None
    warnings: Sequence[str] = ()
    not_assessed: Sequence[NotAssessed] = ()


@dataclass(frozen=True, kw_only=True)
class ScanSummary:
    """All of a study's scan but its table of frames. It is the content of `findings.json`, and is quick to read."""

    study: str
    model: str  # the predictor's fingerprint
    reading: Reading
    rule: Rule
    trust: Trust
    findings: Sequence[Finding]  # in the order in which to read them
    stretches: Sequence[LabelEvent] | None = ()  # of flagged frames, best first; None where each finding is a whole one
    events: Sequence[LabelEvent] = ()  # best first
    sections: Sequence[Section] = ()
    copies: float | None = 1  # how often the export shows each image, or None if that cannot be told
    page: int = PAGE
    frames_digest: str | None = None  # of `frames.csv`, once that is written
    adapted_from: str | None = None  # the model's fingerprint before it was adapted or enrolled, if that differs

    @property
    def trained_model(self) -> str:
        """The fingerprint of the model that gave the embeddings."""
        return self.adapted_from or self.model

    @classmethod
    def read(cls, folder: StudyFolder) -> Self:
        """Read a scan of any format."""
        with _reading_findings(folder / FINDINGS) as stored:
            record, _ = migrated_scan(stored, folder / FINDINGS)
            return cls(**_fields_of(record))

    def record(self) -> dict[str, Any]:
        """Return the content of `findings.json`, as `json.load` gives it."""
        record = {
            "format": FORMAT,
            "study": self.study,
            **asdict(self.reading),
            "model": self.model,
            "adapted_from": self.adapted_from,
            **self.rule.record(),
            **asdict(self.trust),
            "copies": self.copies,
            "page": self.page,
            "frames_digest": self.frames_digest,
            "sections": self.sections,
            "events": self.events,
            "stretches": self.stretches,
            "findings": self.findings,
        }
        return dict(json.loads(json.dumps(record, default=asdict)))


@dataclass(frozen=True, kw_only=True)
class ScanResult(ScanSummary):
    """A study's scan, with a row for each of its frames. `frame_table` lists the columns."""

    frames: pd.DataFrame = field(compare=False, repr=False)

    @classmethod
    def read(cls, folder: StudyFolder) -> Self:
        """Read a scan of any format, unless its table was edited."""
        with _reading_findings(folder / FINDINGS) as stored:
            folder.require_unedited(FRAMES)
            with _reading_frames(folder):
                record, table = migrated_scan(stored, folder / FINDINGS, _read_table(folder / FRAMES))
                frames = _checked(_with_names(table, uncell), record["classes"])
            return cls(**_fields_of(record), frames=frames)

    def write(self, folder: StudyFolder) -> ScanSummary:
        """Write `frames.csv` and `findings.json`, and return what the second holds."""
        write_csv(folder / FRAMES, _with_names(self.frames, cell))
        summary = ScanSummary(**{one.name: getattr(self, one.name) for one in fields(ScanSummary)})
        summary = replace(summary, frames_digest=digest(folder / FRAMES))
        write_json(folder / FINDINGS, summary.record())
        return summary

    def trained_scores(self, folder: StudyFolder) -> FrameScores:
        """Return the outputs of `trained_model`, with their embeddings."""
        scores = replace(self.frame_scores(), embeddings=folder.embeddings())
        if self.adapted_from is None:
            return scores
        stored = folder.unadapted()
        return replace(scores, probabilities=stored["probabilities"], strangeness=stored["strangeness"])

    def frame_scores(self) -> FrameScores:
        """Return the model's outputs, from which the study can be decided again."""
        distinct = self.frames[~self.frames["repeat"]]
        exposure = None
        if "unreadable" in distinct:  # a poor view is left out, since it follows from the rule
            exposure = (
                distinct["unreadable"].where(distinct["unreadable"].isin((DARK, WASHED_OUT)), "").to_numpy(object)
            )
        return FrameScores(
            frames=self.frames.filter(["frame", "time", "repeat", "path"]),
            probabilities=distinct[[probability_column(name) for name in self.rule.classes]].to_numpy(np.float32),
            strangeness=distinct["strangeness"].to_numpy(np.float32),
            exposure=exposure,
        )


def read_scores(folder: StudyFolder) -> np.ndarray:
    """Return the `score` of each distinct frame of a scan of any format. This is quicker than reading all its table."""
    folder.require_unedited(FRAMES)
    with _reading_frames(folder):
        table = pd.read_csv(folder / FRAMES, usecols=["repeat", "score"], dtype=_COLUMN_TYPES)
        return np.asarray(table["score"][~table["repeat"]])


def frame_table(
    scores: FrameScores, classes: Classes, decision: Decision, unreadable: np.ndarray, sections: np.ndarray | None
) -> pd.DataFrame:
    """Return the table of `frames.csv`. The arrays have a row for each distinct frame, which its repeats share."""
    columns = {
        "predicted": predicted_names(classes, decision.labels),
        "score": with_neighbours(decision.lesion_score),
        "lesion_score": decision.lesion_score,
        "flagged": decision.flagged,
        **dict(zip(map(probability_column, classes), scores.probabilities.T, strict=True)),
        "strangeness": scores.strangeness,
    }
    if scores.exposure is not None:
        columns["unreadable"] = unreadable
    if sections is not None:
        columns["section"] = sections
    return scores.frames.join(pd.DataFrame({name: scores.spread(rows) for name, rows in columns.items()}))


@contextmanager
def _reading_findings(file: Path) -> Iterator[dict[str, Any]]:
    """Yield the content of a `findings.json`, and turn any fault in it into one message."""
    try:
        yield json.loads(file.read_bytes())
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{file} is damaged, or was not written by `wce scan`. Move it away and scan again."
        ) from error


@contextmanager
def _reading_frames(folder: StudyFolder) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{folder / FRAMES} is damaged. Delete it, and scan the study again.") from error


def _fields_of(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a `ScanSummary` from what its `record` wrote."""
    reading = {one.name: record[one.name] for one in fields(Reading)}
    reading["source"] = Source(**record["source"])
    reading["camera"] = Camera.from_record(record["camera"])
    trust = {one.name: record[one.name] for one in fields(Trust)}
    trust["not_assessed"] = [NotAssessed(**one) for one in record["not_assessed"]]
    return {
        **{name: record[name] for name in ("study", "model", "adapted_from", "copies", "page", "frames_digest")},
        "reading": Reading(**reading),
        "rule": Rule.from_record(record),
        "trust": Trust(**trust),
        "findings": [Finding.from_record(one) for one in record["findings"]],
        "stretches": record.get("stretches") and [LabelEvent(**one) for one in record["stretches"]],
        "events": [LabelEvent(**one) for one in record["events"]],
        "sections": [Section(**one) for one in record["sections"]],
    }


def _read_table(file: Path) -> pd.DataFrame:
    """Read `frames.csv` so that each probability is the one that was written, and a class called `NA` stays text."""
    types = defaultdict(lambda: np.float32, _COLUMN_TYPES)  # the model's outputs are in single precision
    missing = {"time": [""], "strangeness": [""]}
    return pd.read_csv(file, dtype=types, keep_default_na=False, na_values=missing)


def _checked(table: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    needed = {"frame", "time", "repeat", "lesion_score", "flagged", "strangeness", *map(probability_column, classes)}
    if table.empty or not needed <= set(table):
        raise ValueError("Rows or columns are missing.")
    return table


def _with_names(table: pd.DataFrame, spelling: Callable[[str], str]) -> pd.DataFrame:
    return table.assign(**{name: table[name].map(spelling) for name in _NAME_COLUMNS if name in table})
