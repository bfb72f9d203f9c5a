"""Finding the moments of scanned studies that are most like some examples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import maximum_filter1d

from wce_lightning.console import note
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.adaptation.background import Background, Detectors
from wce_lightning.inference.predictor import unit_rows
from wce_lightning.storage.scan_folder import DISTINCT, ScanFolder, StudyFolder
from wce_lightning.studies.finished_scans import scans_in
from wce_lightning.studies.result import ScanSummary, read_scores

COLUMNS = ["study", "frame", "time", "score", "similarity", "example"]
_BLOCK = 2048  # frames at a time, which stay in the processor's cache
_REACH = 5  # distinct frames on each side, so a moment survives a gap of twice as many
_SAMPLE = 5000  # frames of all the studies, from which their usual variation is taken
_USUAL = 0.9  # the share of those that counts, from the lowest lesion score up


def find_studies(paths: Sequence[Path]) -> tuple[list[StudyFolder], Path]:
    """Return the studies in the folders of `wce scan`, or those named themselves, and a model that scanned them."""
    scans = {study: ScanSummary.read(study) for path in paths for study in _studies_in(path)}
    by_model: dict[str, list[str]] = {}
    for study, scan in scans.items():
        by_model.setdefault(scan.trained_model, []).append(study.name)
        if not scan.reading.complete:
            note(f"Only part of {study.name} was scanned, and is searched: {first_few(scan.reading.problems, 3)}.")
    if len(by_model) > 1:
        listing = "; ".join(f"{first_few(names)} by model {model}" for model, names in by_model.items())
        raise InputError(f"Embeddings of different models do not compare ({listing}). Scan all with one model.")
    copies = [(ScanFolder(study.path.parent), scan.model) for study, scan in scans.items()]
    for home, fingerprint in copies:
        model = home.model(fingerprint)
        if model:
            return list(scans), model
    stem = ScanFolder.model_stem(*copies[0])
    raise InputError(f"The scan's model, {stem}.*, is missing. Run the same `wce scan` again to restore it.")


def _studies_in(path: Path) -> list[StudyFolder]:
    studies = scans_in(path, "searched")
    if not studies:
        raise InputError(f"{path} holds no scanned study. Name the --out folder of `wce scan`.")
    return studies


def search(
    studies: Sequence[StudyFolder], examples: np.ndarray, count: int, counter_examples: np.ndarray | None = None
) -> pd.DataFrame:
    """Return the `count` best moments for the embeddings `examples` `[K, D]`, with the `folder` of each."""
    examples = unit_rows(examples)
    detector = detector_for(studies, examples, counter_examples)
    rows = []
    for study in studies:
        stored, places = _stored(study, examples.shape[1])
        scores = scores_of(stored, detector)
        for row in moments(scores, count):
            frame, time = places[row]
            cosines = examples @ stored[row]
            similarity = min(1.0, float(cosines.max()))
            rows.append((study.name, int(frame), time, float(scores[row]), similarity, int(cosines.argmax()), study))
    table = pd.DataFrame(rows, columns=[*COLUMNS, "folder"])
    return table.nlargest(count, "score").reset_index(drop=True)


def detector_for(
    studies: Sequence[StudyFolder], examples: np.ndarray, counter_examples: np.ndarray | None = None
) -> Detectors:
    """Return the detector of what `examples` have in common, and the usual frames of these studies lack."""
    background = _usual_frames(studies, examples.shape[1])
    counter_examples = None if counter_examples is None else unit_rows(counter_examples)
    return background.detectors(unit_rows(examples).mean(0, keepdims=True) - background.mean, counter_examples)


def _usual_frames(studies: Sequence[StudyFolder], width: int) -> Background:
    """Sample the studies, without their most suspicious frames: a lesion among the usual frames would hide its like."""
    samples, scores = [], []
    for study in studies:
        stored = _stored(study, width)[0]
        step = -(-len(stored) * len(studies) // _SAMPLE)
        samples.append(stored[::step].astype(np.float32))
        scores.append(read_scores(study)[::step])
    background = Background(np.concatenate(samples), np.repeat(np.arange(len(samples)), list(map(len, samples))))
    suspicion = np.concatenate(scores)
    return background[suspicion <= np.quantile(suspicion, _USUAL)]


def scores_of(stored: np.ndarray, detector: Detectors) -> np.ndarray:
    """Score a study's stored embeddings. torch widens half precision far faster than NumPy does."""
    weights = torch.from_numpy(detector.weights[0])
    blocks = (torch.tensor(stored[start : start + _BLOCK]) for start in range(0, len(stored), _BLOCK))
    return np.asarray(torch.cat([block.float() @ weights for block in blocks]).numpy() + detector.offsets[0])


def _stored(study: StudyFolder, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a study's embeddings, and the number and time of each."""
    stored = study.embeddings()
    try:
        places = np.load(study / DISTINCT)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{study / DISTINCT} cannot be read. Scan the study again with --overwrite.") from error
    if stored.shape != (len(places), width):
        raise InputError(f"The embeddings of {study} are not those of its scan. Scan it again with --overwrite.")
    return stored, places


def moments(scores: np.ndarray, count: int) -> list[int]:
    """Return the best row of each moment, best first.

    A moment is the stretch around a peak that stays above halfway between it and the study's median.
    A lower peak whose stretch runs into an earlier moment is only its slope.
    """
    bridged = maximum_filter1d(scores, 2 * _REACH + 1)
    usual = np.median(scores)
    left = scores.copy()
    peaks: list[int] = []
    while len(peaks) < count and np.isfinite(left).any():
        peak = int(left.argmax())
        level = min(scores[peak], (scores[peak] + usual) / 2)
        breaks = np.concatenate([[-1], np.flatnonzero(bridged < level), [len(left)]])
        after = np.searchsorted(breaks, peak)
        stretch = slice(breaks[after - 1] + 1, breaks[after])
        if not any(stretch.start <= earlier < stretch.stop for earlier in peaks):
            peaks.append(peak)
        left[stretch] = -np.inf
    return peaks
