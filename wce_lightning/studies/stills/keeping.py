"""Keeping a bounded number of frames as pictures while a study streams past, whatever the threshold will be."""

import heapq
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.frames.images import Pixels
from wce_lightning.storage.scan_folder import StudyFolder, still_name
from wce_lightning.studies.stills.pictures import as_jpeg

CONTEXT = 3  # distinct frames on each side
OVERVIEW = 2000  # the most stills that are spread evenly
SUSPICIOUS = 4000  # the most that are kept for their score
_FLOOR = 0.05  # the priority under which a frame is not worth encoding, unless the threshold is lower


class _Frame(NamedTuple):
    number: int
    view: Pixels
    box: Box
    score: float
    lesions: np.ndarray


class StillKeeper:
    """Keeps evenly spread frames, for any moment of the study, and the most suspicious ones with their neighbours.

    A study's length is not known in advance, so a still is removed again once better ones have taken its place.
    """

    def __init__(self, folder: StudyFolder, threshold: float) -> None:
        self._folder = folder
        self._floor = min(_FLOOR, threshold)
        (folder / still_name(0)).parent.mkdir(parents=True, exist_ok=True)
        self._window: deque[_Frame | None] = deque([None] * (CONTEXT + 1), 2 * CONTEXT + 1)
        self._seen = 0
        self._stride = 1  # of the overview, in distinct frames
        self._overview: list[int] = []
        self._suspicious: list[tuple[float, int]] = []  # a heap of priority and frame number
        self._reasons: Counter[int] = Counter()  # how many of the two lists hold each frame

    def add(self, number: int, view: Pixels, box: Box, score: float, lesions: np.ndarray) -> None:
        """Take the next distinct frame, with its lesion score and the probabilities of the lesion classes."""
        self._slide(_Frame(number, view, box, float(score), np.array(lesions)))

    def finish(self) -> None:
        """Judge the last frames, which have no neighbours after them."""
        for _ in range(CONTEXT):
            self._slide(None)

    def _slide(self, newest: _Frame | None) -> None:
        self._window.append(newest)
        frame = self._window[-CONTEXT - 1]
        if frame:
            self._offer_to_overview(frame)
            self._offer_as_suspicious(frame)

    def _offer_to_overview(self, frame: _Frame) -> None:
        if len(self._overview) == OVERVIEW and self._seen % self._stride == 0:
            for number in self._overview[1::2]:
                self._release(number)
            self._overview = self._overview[::2]
            self._stride *= 2
        if self._seen % self._stride == 0:
            self._overview.append(frame.number)
            self._hold(frame)
        self._seen += 1

    def _offer_as_suspicious(self, frame: _Frame) -> None:
        priority = max(frame.score, 0.9 * max(near.score for near in self._window if near))
        if priority < self._floor:
            return
        # At any threshold, a finding's best frames are peaks, so peaks go first.
        if frame.score >= self._floor and self._is_peak(frame):
            priority = frame.score + 0.5
        if len(self._suspicious) == SUSPICIOUS:
            if priority <= self._suspicious[0][0]:
                return
            self._release(heapq.heappop(self._suspicious)[1])
        heapq.heappush(self._suspicious, (priority, frame.number))
        self._hold(frame)

    def _is_peak(self, frame: _Frame) -> bool:
        """Tell whether the lesion score or the frame's likeliest class peaks here. A plateau peaks at its start."""
        top = frame.lesions.argmax()
        before, own, after = (
            np.array([one.score, one.lesions[top]] if one else [-1, -1])
            for one in (self._window[-CONTEXT - 2], frame, self._window[-CONTEXT])
        )
        return bool(((before < own) & (own >= after)).any())

    def _hold(self, frame: _Frame) -> None:
        self._reasons[frame.number] += 1
        if self._reasons[frame.number] == 1:  # not synced one by one, which would slow the scan down
            (self._folder / still_name(frame.number)).write_bytes(as_jpeg(frame.view, frame.box))

    def _release(self, number: int) -> None:
        self._reasons[number] -= 1
        if not self._reasons[number]:
            del self._reasons[number]
            (self._folder / still_name(number)).unlink()
