"""The stills that show each finding, and their heatmaps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wce_lightning.data.studies.study import Study
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import write_bytes
from wce_lightning.studies.scan_folder import read_frame_scores
from wce_lightning.studies.stills.keeping import CONTEXT, OVERVIEW, STILLS, as_jpeg, numbered, still_name
from wce_lightning.studies.stills.overlays import write_overlays

_SPREAD = 7  # stills from a finding's first frame to its last
_HEATMAPS = 300  # each costs a pass through the model


def complete_stills(folder: Path, findings: Sequence[dict[str, Any]], study: Study, predictor: Predictor) -> None:
    """Fill in each finding's `stills`. The study is read again only if the scan kept too little."""
    frames = read_frame_scores(folder)
    distinct = frames.loc[~frames["repeat"], "frame"].to_numpy()
    kept = set(numbered(folder / STILLS, ".jpg").tolist())
    wanted = {number for finding in findings for number in _best_frames(finding)}
    if len(kept) < min(len(distinct), OVERVIEW // 2):  # version 0.1.0 kept no overview
        wanted |= set(_spread(distinct, OVERVIEW // 2))
    if wanted - kept:
        wanted |= {number for finding in findings for number in _choose(finding, distinct, distinct)}
        for number, _, pixels in study.frames_at(wanted - kept):
            write_bytes(folder / still_name(number), as_jpeg(predictor.preprocessing.view(pixels)))
    stills = np.intersect1d(numbered(folder / STILLS, ".jpg"), distinct)
    for finding in findings:
        finding["stills"] = _choose(finding, stills, distinct)
    by_need = [
        *(number for finding in findings for number in _best_frames(finding)),
        *(number for one in findings for number in one["stills"] if one["start"] <= number <= one["end"]),
        *(number for finding in findings for number in _inside(finding, stills).tolist()),
    ]
    write_overlays(folder, list(dict.fromkeys(by_need))[:_HEATMAPS], predictor)


def _best_frames(finding: Mapping[str, Any]) -> list[int]:
    return [finding["best_frame"], *(one["best_frame"] for one in finding.get("classes", ()))]


def _inside(finding: Mapping[str, Any], numbers: np.ndarray) -> np.ndarray:
    return numbers[slice(*np.searchsorted(numbers, [finding["start"], finding["end"] + 1]))]


def _spread(numbers: np.ndarray, count: int) -> list[int]:
    return list(numbers[np.linspace(0, len(numbers) - 1, min(count, len(numbers))).round().astype(int)].tolist())


def _choose(finding: Mapping[str, Any], stills: np.ndarray, distinct: np.ndarray) -> list[int]:
    """Its best frames, others from its whole span, and its neighbours: more of them the shorter it is."""
    inside = _inside(finding, stills)
    spread = inside.tolist()
    if len(inside) > _SPREAD:  # evenly in time, which the stills that were kept need not be
        spread = [int(inside[abs(inside - aim).argmin()]) for aim in np.linspace(inside[0], inside[-1], _SPREAD)]
    side = min(CONTEXT, max(1, (_SPREAD + 1 - len(inside)) // 2))
    first, last = np.searchsorted(distinct, [finding["start"], finding["end"] + 1])
    near = np.append(distinct[max(0, first - side) : first], distinct[last : last + side])
    others = np.append(near, _best_frames(finding))
    is_kept = np.searchsorted(stills, others, "right") > np.searchsorted(stills, others)
    return sorted({*spread, *others[is_kept].tolist()})
