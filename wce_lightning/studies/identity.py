"""Whether a scan on disk is of this study. Names, sizes and dates do not tell."""

import numpy as np

from wce_lightning.data.studies.study import Source, Study
from wce_lightning.errors import InputError
from wce_lightning.inference.predictor import Predictor, unit_rows
from wce_lightning.storage.scan_folder import EMBEDDINGS, StudyFolder
from wce_lightning.studies.result import ScanResult, ScanSummary

_SAMPLE = 32  # frames spread over a study, and at most as many best frames of its findings
_ROUNDING = 0.03  # in a probability or a unit embedding, between two devices
_MOST = 0.8  # of the sample from a damaged copy, in which a broken frame need not be marked


def is_same_study(folder: StudyFolder, scan: ScanSummary, study: Study, source: Source, predictor: Predictor) -> bool:
    """Tell whether `scan` is of `study`. If it has no digest, a sample of frames must give the stored outputs."""
    stored = scan.reading.source
    if stored.digest is not None:
        return stored.digest == source.digest
    if (stored.files, stored.bytes) != (source.files, source.bytes):
        return False
    if scan.model != predictor.fingerprint:  # only its own model can check it, so the size has to do
        return True
    return _agreement(folder, study, predictor) >= (1 if scan.reading.complete else _MOST)


def is_better_copy(folder: StudyFolder, scan: ScanSummary, study: Study, predictor: Predictor) -> bool:
    """Tell whether `scan` is of a damaged copy of `study`: the frames before the damage are the same."""
    if scan.reading.complete or scan.model != predictor.fingerprint:
        return False
    return _agreement(folder, study, predictor) >= _MOST


def _agreement(folder: StudyFolder, study: Study, predictor: Predictor) -> float:
    """Return the share of a sample of frames for which the model gives what the scan stored."""
    try:
        scan = ScanResult.read(folder)
        embeddings = np.load(folder / EMBEDDINGS, mmap_mode="r")
    except (OSError, ValueError, EOFError, InputError):
        return 0
    scores = scan.frame_scores()
    sound = scores.distinct
    if scan.reading.damaged_from is not None:
        sound = sound[: max(1, int(np.searchsorted(sound, scan.reading.damaged_from)))]
    spread = sound[np.linspace(0, len(sound) - 1, _SAMPLE).astype(int)]
    best = np.intersect1d([finding.best_frame for finding in scan.findings[:_SAMPLE]], sound)
    sample = np.union1d(spread, best).astype(int).tolist()
    agreeing = 0
    for frame in study.frames_at(sample):
        outputs = predictor.run(predictor.preprocessing(frame.pixels)[None])
        row = np.searchsorted(scores.distinct, frame.number)
        embedding_error = np.linalg.norm(unit_rows(outputs.embeddings) - embeddings[row])
        probability_error = np.abs(outputs.probabilities - scores.probabilities[row]).max()
        if max(embedding_error, probability_error) < _ROUNDING:
            agreeing += 1
    return agreeing / len(sample)
