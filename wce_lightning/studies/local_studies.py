"""A hospital's own studies as a model sees them: from videos, folders of frames or finished scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from wce_lightning.console import note, progress
from wce_lightning.data.studies.camera import camera_name
from wce_lightning.data.studies.opening import open_cameras
from wce_lightning.data.studies.study import Study, study_name
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.adaptation.local_frames import LocalFrames
from wce_lightning.inference.predictor import Outputs, Predictor
from wce_lightning.names import readable
from wce_lightning.storage.scan_folder import StudyFolder
from wce_lightning.studies.finished_scans import scanned_study, scans_in
from wce_lightning.studies.result import ScanResult, ScanSummary

_PER_STUDY = 500  # frames, evenly spread
_IN_ALL = 10_000


class LocalStudy(Protocol):
    """One camera of a study."""

    @property
    def name(self) -> str:
        """The name of the camera's scan."""

    @property
    def recording(self) -> str:
        """The name of the study, which its cameras share."""

    @property
    def images(self) -> list[str]:
        """The files of a folder, by frame number."""

    @property
    def numbers(self) -> np.ndarray:
        """The numbers of the frames from which to take a sample."""

    def frames_at(self, numbers: np.ndarray) -> LocalFrames:
        """Return what the trained model makes of those of these frames that can be read."""


def open_local_studies(paths: Sequence[Path], predictor: Predictor) -> list[LocalStudy]:
    """Open each study once, however often it is named. `predictor` is a model as it was trained."""
    by_content: dict[tuple[object, ...], LocalStudy] = {}
    for path in paths:
        for content, study in _studies_at(path, predictor):
            first = by_content.setdefault(content, study)
            if first is not study:
                note(f"{study.name} has the same frames as {first.name}, and counts once.")
    names = [study.name for study in by_content.values()]
    twice = sorted({name for name in names if names.count(name) > 1})
    if twice:
        raise InputError(f"Several different studies are called {first_few(twice)}. Give each a name of its own.")
    return list(by_content.values())


def sample_frames(studies: Sequence[LocalStudy]) -> LocalFrames:
    """Return evenly spread frames of each study."""
    each = min(_PER_STUDY, max(1, _IN_ALL // len(studies)))
    parts = []
    for study in studies:
        numbers = study.numbers
        count = min(each, len(numbers))
        parts.append(study.frames_at(numbers[np.arange(count) * len(numbers) // count]))
    return LocalFrames.joined(parts)


def _studies_at(path: Path, predictor: Predictor) -> list[tuple[tuple[object, ...], LocalStudy]]:
    """Return each camera, after what tells it from all others."""
    folders = scans_in(path, "used") if path.is_dir() else []
    if folders:
        return [_from_scan(folder, predictor) for folder in folders]
    cameras, name = open_cameras(path), study_name(path)
    digest = cameras[0].source().digest
    for line in cameras[0].set_aside():
        note(f"In {name}: {line}")
    return [
        ((digest, study.camera), _Unscanned(camera_name(name, number), name, study, predictor))
        for number, study in enumerate(cameras, 1)
    ]


def _from_scan(folder: StudyFolder, predictor: Predictor) -> tuple[tuple[object, ...], LocalStudy]:
    scan = ScanSummary.read(folder)
    content = scan.reading.source.digest or scan.reading.source, scan.reading.camera
    if scan.trained_model == predictor.fingerprint:
        return content, _Scanned(folder, ScanResult.read(folder))
    study = scanned_study(scan)
    if study is None:
        raise InputError(
            f"{folder} was scanned by another model or by an export, and its study is not where it was. "
            "Name the study itself."
        )
    return content, _Unscanned(folder.name, scan.reading.recording, study, predictor)


@dataclass(frozen=True)
class _Unscanned:
    name: str
    recording: str
    study: Study
    predictor: Predictor

    @property
    def images(self) -> list[str]:
        return self.study.images

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.study.expected or sum(1 for _ in self.study.pending()))

    def frames_at(self, numbers: np.ndarray) -> LocalFrames:
        frames = progress(self.study.frames_at(numbers.tolist()), f"Reading {readable(self.name)}", len(numbers))
        prepared = {frame.number: self.predictor.preprocessing(frame.pixels) for frame in frames}
        if not prepared:
            raise InputError(f"No frame of {self.study.path} could be read. Copy or export it again.")
        pixels, batch = np.stack(list(prepared.values())), self.predictor.batch
        starts = progress(range(0, len(pixels), batch), f"Scoring {readable(self.name)}", -(-len(pixels) // batch))
        outputs = Outputs.joined([self.predictor.run(pixels[start : start + batch]) for start in starts])
        return replace(LocalFrames.of(outputs, self.recording), numbers=np.array(list(prepared)))


@dataclass(frozen=True)
class _Scanned:
    folder: StudyFolder
    scan: ScanResult

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def recording(self) -> str:
        return self.scan.reading.recording

    @property
    def images(self) -> list[str]:
        frames = self.scan.frames
        if "path" not in frames:
            return []
        return list(frames.set_index("frame")["path"].reindex(range(frames["frame"].max() + 1), fill_value=""))

    @property
    def numbers(self) -> np.ndarray:
        return self.scan.frame_scores().distinct

    def frames_at(self, numbers: np.ndarray) -> LocalFrames:
        scores = self.scan.trained_scores(self.folder)
        numbers = numbers[np.isin(numbers, scores.numbers)]
        rows = np.searchsorted(scores.distinct, numbers, side="right") - 1  # a repeat has its first frame's outputs
        return LocalFrames(
            embeddings=self.folder.embeddings()[rows].astype(np.float32),
            probabilities=scores.probabilities[rows],
            strangeness=scores.strangeness[rows],
            studies=np.full(len(rows), self.recording, object),
            numbers=numbers,
        )
