"""Bringing one study's folder up to date, with as little work as its earlier scan allows."""

import copy
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from wce_lightning.data.studies.study import Study, open_study
from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import write_csv, write_json
from wce_lightning.studies import scan_folder
from wce_lightning.studies.findings.findings import decide
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.identity import is_better_copy, is_same_study
from wce_lightning.studies.scan_folder import DISTINCT, EMBEDDINGS, FINDINGS, FORMAT, FRAMES, PARTS, REVIEW, SCORES
from wce_lightning.studies.scoring.frame_scores import Scored, score_study
from wce_lightning.studies.stills.finding_stills import complete_stills
from wce_lightning.studies.stills.keeping import STILLS

Work = Literal["nothing", "decide", "score"]
_DECIDING = ("normal", "threshold", "label_thresholds", "roles", "gap", "capture_rate", "sensitivity")
_OF_READING = ("complete", "problems", "damaged_from", "set_aside", "source")


class Scan(NamedTuple):
    record: dict[str, Any]  # the content of `findings.json`
    work: Work


@dataclass(frozen=True)
class Scanner:
    predictor: Predictor
    rule: Rule
    write_page: Callable[[Path, Mapping[str, Any], Path], None]  # into the first folder, which moves to the second
    overwrite: bool = False

    def scan(self, path: Path, folder: Path) -> Scan:
        """The earlier results stay as they are until the new ones are complete."""
        study = open_study(path)
        source, results = study.source(), scan_folder.results(folder)
        earlier = scan_folder.read_findings(folder) if (folder / FINDINGS).exists() else {}
        is_same = bool(earlier) and is_same_study(folder, earlier, study, source, self.predictor)
        work = self._work(folder, earlier, study, is_same)
        pictures = scan_folder.pictures(folder)
        if work == "nothing":
            if "warnings" not in earlier:
                self._renew_page(folder, earlier, study, pictures)
            return Scan(earlier, work)
        results.check(*PARTS, *pictures, overwrite=True)
        kept = pictures if work == "decide" else self._sound_stills(pictures, earlier, source, is_same)
        with results.replacing(keep=(EMBEDDINGS, DISTINCT) if work == "decide" else ()) as stage:
            if work == "decide":
                scored = Scored.read(folder, earlier["classes"])
                reading = {name: earlier.get(name) for name in _OF_READING}
            else:
                scored = score_study(self.predictor, self.rule, study, stage)
                values = (not study.problems, study.problems, study.damaged_from, study.set_aside(), source)
                reading = dict(zip(_OF_READING, values, strict=True))
            if earlier and not (self.overwrite or is_same) and len(scored.frames) < earlier["frames_read"]:
                raise InputError(f"{folder} holds more of this study than {path} does. Add --overwrite to lose it.")
            _copy(kept, folder, stage)
            return Scan(self._write_decision(stage, folder, study, scored, reading), work)

    def _write_decision(
        self, stage: Path, folder: Path, study: Study, scored: Scored, reading: Mapping[str, Any]
    ) -> dict[str, Any]:
        decided, table = decide(scored, self.rule)
        record = {
            "format": FORMAT,
            "study": folder.name,
            "frames_read": len(scored.frames),
            "frames_scored": len(scored.probabilities),
            **reading,
            "classes": list(self.predictor.classes),
            "titles": dict(self.predictor.classes.titles),
            "model": self.predictor.fingerprint,
            **self.rule.settings(),
            **decided,
        }
        write_csv(stage / FRAMES, table)
        complete_stills(stage, record["findings"], study, self.predictor)
        self.write_page(stage, record, folder)
        write_json(stage / FINDINGS, record)
        return record

    def _renew_page(self, folder: Path, earlier: dict[str, Any], study: Study, pictures: Sequence[str]) -> None:
        """The page of version 0.1.0 showed little of a long finding, and let a slip of the hand decide one."""
        shown = copy.deepcopy(earlier)
        with scan_folder.results(folder).replacing(keep=(*PARTS, SCORES)) as stage:
            _copy([FRAMES, *pictures], folder, stage)
            complete_stills(stage, shown["findings"], study, self.predictor)
            self.write_page(stage, shown, folder)

    def _sound_stills(
        self, pictures: Sequence[str], earlier: Mapping[str, Any], source: Mapping[str, Any], is_same: bool
    ) -> list[str]:
        """The earlier stills that show this study. A reader's downloaded labels point to them."""
        if not earlier:
            return []
        stills = [name for name in pictures if name.startswith(STILLS)]
        # Only its own model can check a scan of version 0.1.0.
        unchecked = "digest" not in earlier["source"] and earlier["model"] != self.predictor.fingerprint
        if is_same or (unchecked and earlier["source"]["bytes"] == source["bytes"]):
            return stills
        end = 0 if self.overwrite else earlier.get("damaged_from") or earlier["frames_read"]  # of a damaged copy
        return [name for name in stills if int(Path(name).stem) < end]

    def _work(self, folder: Path, earlier: Mapping[str, Any], study: Study, is_same: bool) -> Work:
        if not earlier:
            return "score"
        same_model = earlier["model"] == self.predictor.fingerprint
        if not (same_model and is_same):
            if self.overwrite or is_better_copy(folder, earlier, study, self.predictor):
                return "score"
            other = "source of the same name" if same_model else "model"
            raise InputError(f"{folder} holds a scan with another {other}. Choose another --out, or add --overwrite.")
        settings = self.rule.settings()
        stored = settings | dict.fromkeys(("gap", "capture_rate", "sensitivity")) | dict(earlier)
        if not all((folder / name).exists() for name in PARTS if name != REVIEW):
            return "score"
        if any(stored[name] != settings[name] for name in _DECIDING) or not (folder / REVIEW).exists():
            return "decide"
        return "score" if self.overwrite else "nothing"


def _copy(names: Iterable[str], folder: Path, stage: Path) -> None:
    for name in names:
        (stage / name).parent.mkdir(exist_ok=True)
        if not (stage / name).exists():
            shutil.copyfile(folder / name, stage / name)
