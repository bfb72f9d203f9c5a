"""Finding the moments of scanned studies that are most like some examples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import maximum_filter1d

from wce_lightning.console import note
from wce_lightning.data.frames.images import entries
from wce_lightning.errors import InputError, first_few
from wce_lightning.storage.scan_folder import DISTINCT, EMBEDDINGS, ScanFolder, StudyFolder
from wce_lightning.studies.result import ScanSummary

COLUMNS = ["study", "frame", "time", "similarity", "example"]
_BLOCK = 2048  # frames at a time, which stay in the processor's cache
_REACH = 5  # distinct frames on each side, so a moment survives a gap of twice as many


def find_studies(paths: Sequence[Path]) -> tuple[list[StudyFolder], Path]:
    """Return the studies in the folders of `wce scan`, or those named themselves, and the model that scanned them."""
    studies = list(dict.fromkeys(study for path in paths for study in _studies_in(path)))
    by_model: dict[str, list[str]] = {}
    for study in studies:
        scan = ScanSummary.read(study)
        by_model.setdefault(scan.model, []).append(study.name)
        if not scan.reading.complete:
            note(f"Only part of {study.name} was scanned, and is searched: {first_few(scan.reading.problems, 3)}.")
    if len(by_model) > 1:
        listing = "; ".join(f"{first_few(names)} by model {model}" for model, names in by_model.items())
        raise InputError(f"Embeddings of different models do not compare ({listing}). Scan all with one model.")
    (fingerprint,) = by_model
    homes = [ScanFolder(study.path.parent) for study in studies]
    for home in homes:
        model = home.model(fingerprint)
        if model:
            return studies, model
    stem = homes[0].model_stem(fingerprint)
    raise InputError(f"The scan's model, {stem}.*, is missing. Run the same `wce scan` again to restore it.")


def _studies_in(path: Path) -> list[StudyFolder]:
    scans = ScanFolder(path)
    scans.finish_moves()
    if StudyFolder(path).is_scan():
        return [StudyFolder(path)]
    studies = scans.studies()
    if not studies:
        raise InputError(f"{path} holds no scanned study. Name the --out folder of `wce scan`.")
    others = [one.name for one in entries(path).values() if one.is_dir() and StudyFolder(one) not in studies]
    if others:
        note(f"Not searched, for lack of a finished scan in {path}: {first_few(others, 20)}. `wce scan` makes one.")
    return studies


def search(studies: Sequence[StudyFolder], examples: np.ndarray, count: int) -> pd.DataFrame:
    """Return the `count` best moments, by the cosine to the nearest of `examples` `[K, D]`."""
    unit = torch.nn.functional.normalize(torch.from_numpy(examples).float())
    rows = []
    for study in studies:
        try:
            stored = np.load(study / EMBEDDINGS, mmap_mode="c")
            places = np.load(study / DISTINCT)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"The embeddings of {study} cannot be read. Scan it again with --overwrite.") from error
        if stored.shape != (len(places), unit.shape[1]):
            raise InputError(f"The embeddings of {study} are not those of its scan. Scan it again with --overwrite.")
        blocks = torch.from_numpy(stored).split(_BLOCK)
        similarity, nearest = torch.cat([block.float() @ unit.T for block in blocks]).max(1)
        for row in moments(similarity.numpy(), count):
            frame, time = places[row]
            rows.append((study.name, int(frame), time, min(1.0, float(similarity[row])), int(nearest[row])))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.nlargest(count, "similarity").reset_index(drop=True)


def moments(similarity: np.ndarray, count: int) -> list[int]:
    """Return the best row of each moment, best first.

    A moment is the stretch around a peak that stays above halfway between it and the study's median.
    A lower peak whose stretch runs into an earlier moment is only its slope.
    """
    bridged = maximum_filter1d(similarity, 2 * _REACH + 1)
    usual = np.median(similarity)
    left = similarity.copy()
    peaks: list[int] = []
    while len(peaks) < count and np.isfinite(left).any():
        peak = int(left.argmax())
        level = min(similarity[peak], (similarity[peak] + usual) / 2)
        breaks = np.concatenate([[-1], np.flatnonzero(bridged < level), [len(left)]])
        after = np.searchsorted(breaks, peak)
        stretch = slice(breaks[after - 1] + 1, breaks[after])
        if not any(stretch.start <= earlier < stretch.stop for earlier in peaks):
            peaks.append(peak)
        left[stretch] = -np.inf
    return peaks
