"""Bringing one study's folder up to date, with as little work as its earlier scan allows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from wce_lightning.data.studies.study import Source, Study, open_study
from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.scan_folder import (
    DISTINCT,
    EMBEDDINGS,
    FINDINGS,
    FRAMES,
    PARTS,
    REVIEW,
    SCORES,
    StudyFolder,
    still_name,
)
from wce_lightning.studies.findings.deciding import decide_study
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.identity import is_better_copy, is_same_study
from wce_lightning.studies.result import PAGE, Reading, ScanResult, ScanSummary
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.scoring.scoring import score_study
from wce_lightning.studies.stills.finding_stills import with_stills

Work = Literal["nothing", "decide", "score"]


class Scan(NamedTuple):
    """A study's scan as it now lies on disk, and what had to be done for it."""

    folder: StudyFolder
    summary: ScanSummary
    work: Work


@dataclass(frozen=True)
class Scanner:
    """Scans studies with one model and one rule. Earlier results stay as they are until the new ones are complete."""

    predictor: Predictor
    rule: Rule
    threshold_in_words: str  # what is known of the rule's threshold
    write_page: Callable[[StudyFolder, ScanResult, Path], None]  # into the folder, which then moves to the path
    overwrite: bool = False

    def scan(self, path: Path, folder: StudyFolder) -> Scan:
        """Score the study at `path`, decide it again from its stored scores, or leave its scan as it is."""
        study = open_study(path)
        source = study.source()
        if not folder.has(FINDINGS):
            return self._score(study, source, folder)
        earlier = ScanSummary.read(folder)
        is_same = is_same_study(folder, earlier, study, source, self.predictor)
        if not is_same or earlier.model != self.predictor.fingerprint:
            return self._replace(study, source, folder, earlier, is_same)
        if not folder.has(FRAMES, EMBEDDINGS, DISTINCT):
            return self._score(study, source, folder, folder.stills())
        if not self.rule.keeps(earlier.rule) or not folder.has(REVIEW):
            return self._decide_again(study, folder)
        if self.overwrite:
            return self._score(study, source, folder, folder.stills())
        if earlier.page < PAGE:
            self._renew_page(study, folder)
        return Scan(folder, earlier, "nothing")

    def _replace(self, study: Study, source: Source, folder: StudyFolder, earlier: ScanSummary, is_same: bool) -> Scan:
        """Score a study whose folder holds the scan of another model or of another source."""
        if self.overwrite:
            return self._score(study, source, folder, folder.stills() if is_same else [])
        if not is_better_copy(folder, earlier, study, self.predictor):
            other = "source of the same name" if earlier.model == self.predictor.fingerprint else "model"
            raise InputError(f"{folder} holds a scan with another {other}. Choose another --out, or add --overwrite.")
        sound_until = earlier.reading.damaged_from or earlier.reading.frames_read
        sound = [frame for frame in folder.stills() if frame < sound_until]
        return self._score(study, source, folder, sound, earlier.reading.frames_read)

    def _score(
        self, study: Study, source: Source, folder: StudyFolder, stills: list[int] | None = None, fewest_frames: int = 0
    ) -> Scan:
        """Run the model. `stills` are the earlier ones that stay, since a reader's downloaded labels point to them."""
        folder.require_replaceable()
        with folder.replacing() as stage:
            scores = score_study(self.predictor, self.rule, study, stage)
            if len(scores.frames) < fewest_frames:
                raise InputError(
                    f"{folder} holds more of this study than {study.path} does. Add --overwrite to lose it."
                )
            reading = Reading(
                source=source,
                frames_read=len(scores.frames),
                frames_scored=len(scores.distinct),
                complete=not study.problems,
                problems=study.problems,
                damaged_from=study.damaged_from,
                set_aside=study.set_aside(),
            )
            stage.copy_from(folder, map(still_name, stills or ()))
            return Scan(folder, self._write(study, reading, scores, stage, folder), "score")

    def _decide_again(self, study: Study, folder: StudyFolder) -> Scan:
        folder.require_replaceable()
        earlier = ScanResult.read(folder)
        with folder.replacing(keep=(EMBEDDINGS, DISTINCT)) as stage:
            stage.copy_from(folder, folder.pictures())
            return Scan(folder, self._write(study, earlier.reading, earlier.frame_scores(), stage, folder), "decide")

    def _renew_page(self, study: Study, folder: StudyFolder) -> None:
        """Write today's page and its stills for findings that stay as they are."""
        earlier = ScanResult.read(folder)
        with folder.replacing(keep=(*PARTS, SCORES)) as stage:
            stage.copy_from(folder, folder.pictures())
            self.write_page(stage, with_stills(earlier, stage, study, self.predictor), folder.path)

    def _write(
        self, study: Study, reading: Reading, scores: FrameScores, stage: StudyFolder, folder: StudyFolder
    ) -> ScanSummary:
        result = decide_study(folder.name, self.predictor.fingerprint, reading, scores, self.rule)
        result = with_stills(result, stage, study, self.predictor)
        self.write_page(stage, result, folder.path)
        result.write(stage)
        return result.summary()
