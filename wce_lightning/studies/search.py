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
from wce_lightning.studies.scan_folder import (
    DISTINCT,
    EMBEDDINGS,
    finish_moves,
    is_scan,
    model_stem,
    read_findings,
    scanned_studies,
)

COLUMNS = ["study", "frame", "time", "similarity", "example"]
_BLOCK = 2048  # frames at a time, which stay in the processor's cache
_REACH = 5  # distinct frames on each side, so a moment survives a gap of twice as many


def find_studies(folders: Sequence[Path]) -> tuple[list[Path], Path]:
    """The studies in the folders of `wce scan`, or those named themselves, and the model that scanned them."""
    studies = []
    for folder in folders:
        finish_moves(folder)
        if not (found := [folder] if is_scan(folder) else scanned_studies(folder)):
            raise InputError(f"{folder} holds no scanned study. Name the --out folder of `wce scan`.")
        if found != [folder] and (others := _other_folders(folder, found)):
            note(
                f"Not searched, for lack of a finished scan in {folder}: {first_few(others, 20)}. `wce scan` makes one."
            )
        studies += found
    studies = list(dict.fromkeys(studies))
    by_model: dict[str, list[str]] = {}
    for study in studies:
        record = read_findings(study)
        by_model.setdefault(record["model"], []).append(study.name)
        if not record["complete"]:
            note(f"Only part of {study.name} was scanned, and is searched: {first_few(record['problems'], 3)}.")
    if len(by_model) > 1:
        listing = "; ".join(f"{first_few(names)} by model {model}" for model, names in by_model.items())
        raise InputError(f"Embeddings of different models do not compare ({listing}). Scan all with one model.")
    stems = [model_stem(study.parent, *by_model) for study in studies]
    files = (stem.with_suffix(kind) for stem in stems for kind in (".ckpt", ".onnx"))
    if not (model := next(filter(Path.exists, files), None)):
        raise InputError(f"The scan's model, {stems[0]}.*, is missing. Run the same `wce scan` again to restore it.")
    return studies, model


def _other_folders(out: Path, studies: Sequence[Path]) -> list[str]:
    return [path.name for path in entries(out).values() if path.is_dir() and path not in studies]


def search(studies: Sequence[Path], examples: np.ndarray, count: int) -> pd.DataFrame:
    """The `count` best moments, by the cosine to the nearest of `examples` `[K, D]`."""
    unit = torch.nn.functional.normalize(torch.from_numpy(examples).float())
    rows = []
    for study in studies:
        try:
            stored, places = np.load(study / EMBEDDINGS, mmap_mode="c"), np.load(study / DISTINCT)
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
    """The best row of each moment, best first.

    A moment is the stretch around a peak that stays above halfway between it and the study's median.
    A lower peak whose stretch runs into an earlier moment is only its slope.
    """
    bridged, usual = maximum_filter1d(similarity, 2 * _REACH + 1), np.median(similarity)
    left, peaks = similarity.copy(), list[int]()
    while len(peaks) < count and np.isfinite(left[peak := int(left.argmax())]):
        level = min(similarity[peak], (similarity[peak] + usual) / 2)
        breaks = np.concatenate([[-1], np.flatnonzero(bridged < level), [len(left)]])
        after = np.searchsorted(breaks, peak)
        stretch = slice(breaks[after - 1] + 1, breaks[after])
        if not any(stretch.start <= earlier < stretch.stop for earlier in peaks):
            peaks.append(peak)
        left[stretch] = -np.inf
    return peaks
