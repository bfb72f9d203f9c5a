"""Bringing a study's folders up to date, with as little work as its earlier scan allows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from wce_lightning.console import note
from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.studies.camera import camera_name
from wce_lightning.data.studies.opening import open_cameras
from wce_lightning.data.studies.study import Source, Study, study_name
from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import Predictor
from wce_lightning.names import folded
from wce_lightning.storage.private import remembered
from wce_lightning.storage.scan_folder import (
    DISTINCT,
    EMBEDDINGS,
    EVENT_NUMBERS,
    FINDINGS,
    FRAMES,
    PARTS,
    REVIEW,
    SCORES,
    UNADAPTED,
    ScanFolder,
    StudyFolder,
    still_name,
)
from wce_lightning.studies.findings.deciding import decide_study
from wce_lightning.studies.findings.rule import Rule
from wce_lightning.studies.identity import is_better_copy, is_same_study
from wce_lightning.studies.result import PAGE, Reading, ScanResult, ScanSummary
from wce_lightning.studies.scoring.frame_scores import FrameScores
from wce_lightning.studies.scoring.scoring import score_study
from wce_lightning.studies.stills.boxes import with_boxes
from wce_lightning.studies.stills.finding_stills import take_stills, with_stills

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
    boxes: Sequence[Box] = ()  # of the pictures in a frame; they are found in each study if none is given
    names: Collection[str] = ()  # of all the studies that are scanned together

    def scan(self, path: Path, scans: ScanFolder) -> list[Scan | InputError]:
        """Return the scan of each camera of the study at `path`, or the refusal that stopped it."""
        outcomes: list[Scan | InputError] = []
        try:
            cameras = open_cameras(path, self.boxes)
            names = [camera_name(study_name(path), number + 1) for number in range(len(cameras))]
            if set(map(folded, names[1:])) & set(map(folded, self.names)):
                raise InputError(
                    f"A camera of {path} would get the name of another study, such as {names[1]}. Rename that."
                )
            source = cameras[0].source()
            for study, name in zip(cameras, names, strict=True):
                outcomes.append(self._scan_camera(study, source, scans.study(name)))
        except InputError as error:
            outcomes.append(error)
        return outcomes

    def _scan_camera(self, study: Study, source: Source, folder: StudyFolder) -> Scan:
        """Score a study, decide it again from its stored scores, or leave its scan as it is."""
        if not folder.has(FINDINGS):
            return self._score(study, source, folder)
        earlier = ScanSummary.read(folder)
        as_scanned = study.through(earlier.reading.camera)
        is_same = is_same_study(folder, earlier, as_scanned, source, self.predictor)
        is_same_model = self._has_features_of(earlier)
        is_same_picture = as_scanned.camera == study.camera
        if not (is_same and is_same_model) and not self.overwrite:
            if not is_better_copy(folder, earlier, as_scanned, self.predictor):
                other = "source of the same name" if is_same_model else "model"
                raise InputError(
                    f"{folder} holds a scan with another {other}. Choose another --out, or add --overwrite."
                )
            sound_until = earlier.reading.damaged_from or earlier.reading.frames_read
            sound = [frame for frame in folder.stills() if frame < sound_until]
            return self._score(study, source, folder, sound, is_same_picture, earlier.reading.frames_read)

        has_scores = is_same and is_same_model and is_same_picture and folder.has(FRAMES, EMBEDDINGS, DISTINCT)
        is_same_decision = earlier.model == self.predictor.fingerprint and self.rule.keeps(earlier.rule)
        if has_scores and not (is_same_decision and folder.has(REVIEW)):
            return self._decide_again(study, folder)
        if self.overwrite or not has_scores:
            return self._score(study, source, folder, folder.stills() if is_same else (), is_same_picture)
        if earlier.page < PAGE:
            self._renew_page(study, folder)
        return Scan(folder, earlier, "nothing")

    def _has_features_of(self, earlier: ScanSummary) -> bool:
        """Tell whether a scan was made by this model, or by one that differs only in how it was adapted."""
        predictor = self.predictor
        return earlier.model == predictor.fingerprint or earlier.trained_model == predictor.trained_fingerprint

    def _score(
        self,
        study: Study,
        source: Source,
        folder: StudyFolder,
        stills: Sequence[int] = (),
        is_same_picture: bool = True,
        fewest_frames: int = 0,
    ) -> Scan:
        """Run the model. The frames in `stills` keep theirs, since a reader's downloaded labels point to those."""
        folder.require_replaceable()
        note(f"Scanning {folder.name} on {self.predictor.hardware}.")
        with folder.replacing(keep=[EVENT_NUMBERS] if stills else ()) as stage:
            scores = score_study(self.predictor, self.rule, study, stage)
            if len(scores.frames) < fewest_frames:
                raise InputError(
                    f"{folder} holds more of this study than {study.path} does. Add --overwrite to lose it."
                )
            reading = Reading(
                recording=study_name(study.path),
                source=source,
                frames_read=len(scores.frames),
                frames_scored=len(scores.distinct),
                complete=not study.problems,
                problems=study.problems,
                damaged_from=study.damaged_from,
                set_aside=study.set_aside(),
                camera=study.camera,
                location=remembered(study.path),
            )
            if is_same_picture:
                stage.copy_from(folder, map(still_name, stills))
            else:
                take_stills(stage, set(stills) - set(stage.stills()), study, self.predictor)
            return Scan(folder, self._write(study, reading, scores, stage, folder), "score")

    def _decide_again(self, study: Study, folder: StudyFolder) -> Scan:
        folder.require_replaceable()
        earlier = ScanResult.read(folder)
        scores = replace(earlier.frame_scores(), embeddings=folder.embeddings())
        is_same_model = earlier.model == self.predictor.fingerprint
        kept = [EMBEDDINGS, DISTINCT, EVENT_NUMBERS, *([UNADAPTED] if is_same_model else [])]
        # An enrolled class has heatmaps of its own.
        has_same_heatmaps = earlier.rule.classes.names == self.rule.classes.names
        with folder.replacing(keep=kept) as stage:
            stage.copy_from(folder, folder.pictures() if has_same_heatmaps else map(still_name, folder.stills()))
            if not is_same_model:
                scores = self._adapted(earlier.trained_scores(folder), stage)
            return Scan(folder, self._write(study, earlier.reading, scores, stage, folder), "decide")

    def _adapted(self, trained: FrameScores, stage: StudyFolder) -> FrameScores:
        """Return what this model would give, from the stored outputs of the model that it was adapted from."""
        assert trained.embeddings is not None
        if self._adapted_from:
            stage.save_unadapted(trained.probabilities, trained.strangeness)
        return replace(
            trained,
            probabilities=self.predictor.adapted(trained.embeddings, trained.probabilities),
            strangeness=trained.strangeness / self.predictor.familiar_up_to,
        )

    @property
    def _adapted_from(self) -> str | None:
        trained = self.predictor.trained_fingerprint
        return None if trained == self.predictor.fingerprint else trained

    def _renew_page(self, study: Study, folder: StudyFolder) -> None:
        """Write today's page and its stills for findings that stay as they are."""
        earlier = ScanResult.read(folder)
        with folder.replacing(keep=(*PARTS, UNADAPTED, SCORES, EVENT_NUMBERS)) as stage:
            stage.copy_from(folder, folder.pictures())
            self.write_page(stage, with_stills(earlier, stage, study, self.predictor), folder.path)

    def _write(
        self, study: Study, reading: Reading, scores: FrameScores, stage: StudyFolder, folder: StudyFolder
    ) -> ScanSummary:
        result = decide_study(folder.name, self.predictor.fingerprint, reading, scores, self.rule)
        result = with_stills(replace(result, adapted_from=self._adapted_from), stage, study, self.predictor)
        result = with_boxes(result, stage, study, self.predictor)
        self.write_page(stage, result, folder.path)
        return result.write(stage)
