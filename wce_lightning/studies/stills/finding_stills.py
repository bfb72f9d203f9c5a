"""The stills that show each finding, and their heatmaps."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from wce_lightning.data.studies.study import Study
from wce_lightning.inference.predictor import Predictor
from wce_lightning.storage.files import write_bytes
from wce_lightning.storage.scan_folder import StudyFolder, heatmap_name, still_name
from wce_lightning.studies.result import ScanResult
from wce_lightning.studies.spans import Finding
from wce_lightning.studies.stills.keeping import CONTEXT, OVERVIEW
from wce_lightning.studies.stills.overlays import write_overlays
from wce_lightning.studies.stills.pictures import as_jpeg

_SPREAD = 7  # stills from a finding's first frame to its last
_WHOLE = 300  # findings for which all those are fetched, and not only the best frames
_HEATMAPS = 300  # each costs a pass through the model


def with_stills(result: ScanResult, folder: StudyFolder, study: Study, predictor: Predictor) -> ScanResult:
    """Return the result with each finding's stills, and write those and the heatmaps that `folder` lacks.

    The study is read again only if the scan kept too little.
    """
    distinct = result.frames.loc[~result.frames["repeat"], "frame"].to_numpy()
    take_stills(folder, _missing(result.findings, distinct, set(folder.stills())), study, predictor)
    stills = np.intersect1d(np.array(folder.stills(), int), distinct)
    findings = [replace(finding, stills=_choose(finding, stills, distinct)) for finding in result.findings]
    by_need = [
        *(frame for finding in findings for frame in finding.best_frames),
        *(frame for finding in findings for frame in finding.stills if finding.covers(frame)),
        *(frame for finding in findings for frame in _inside(finding, stills).tolist()),
    ]
    markable = set(result.frames.loc[result.frames["flagged"], "frame"]) & set(stills.tolist())
    marked = [frame for frame in dict.fromkeys(by_need) if frame in markable][:_HEATMAPS]
    write_overlays(folder, [frame for frame in marked if not folder.has(heatmap_name(frame))], predictor)
    return replace(result, findings=findings)


def take_stills(folder: StudyFolder, frames: Collection[int], study: Study, predictor: Predictor) -> None:
    """Read these frames from the study, and write their stills."""
    for frame in study.frames_at(frames):
        write_bytes(folder / still_name(frame.number), as_jpeg(*predictor.preprocessing.view_and_box(frame.pixels)))


def _missing(findings: Sequence[Finding], distinct: np.ndarray, kept: set[int]) -> set[int]:
    """Return the frames to read again: none, unless a best frame or the overview of the study is lacking."""
    wanted = {frame for finding in findings for frame in finding.best_frames}
    overview = min(len(distinct), OVERVIEW // 2)
    if len(kept) < overview:
        wanted.update(distinct[np.linspace(0, len(distinct) - 1, overview).round().astype(int)].tolist())
    if wanted <= kept:
        return set()
    wanted.update(frame for finding in findings[:_WHOLE] for frame in _choose(finding, distinct, distinct))
    return wanted - kept


def _inside(finding: Finding, frames: np.ndarray) -> np.ndarray:
    first, last = np.searchsorted(frames, [finding.start, finding.end + 1])
    return frames[first:last]


def _choose(finding: Finding, stills: np.ndarray, distinct: np.ndarray) -> tuple[int, ...]:
    """Return a finding's best frames, others from its whole span, and its neighbours: more the shorter it is."""
    inside = _inside(finding, stills)
    spread = inside.tolist()
    if len(inside) > _SPREAD:  # evenly in time, which the stills that were kept need not be
        spread = [int(inside[abs(inside - aim).argmin()]) for aim in np.linspace(inside[0], inside[-1], _SPREAD)]
    side = min(CONTEXT, max(1, (_SPREAD + 1 - len(inside)) // 2))
    first, last = np.searchsorted(distinct, [finding.start, finding.end + 1])
    neighbours = np.append(distinct[max(0, first - side) : first], distinct[last : last + side])
    others = np.append(neighbours, finding.best_frames)
    is_kept = np.searchsorted(stills, others, "right") > np.searchsorted(stills, others)
    return tuple(sorted({*spread, *others[is_kept].tolist()}))
