"""A study's distinct frames, made ready for a model by other threads while it works."""

from array import array
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np

from wce_lightning.data.frames.canvas import Box
from wce_lightning.data.frames.images import Pixels
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.data.studies.repeats import Repeats, cells_of
from wce_lightning.data.studies.study import Pending, Study, StudyFrame
from wce_lightning.processor import cores

T = TypeVar("T")
R = TypeVar("R")
_CHUNK = 8  # frames a task, so that handing it over costs little
_MOST_THREADS = 6  # more only wait for Python's lock


class Prepared(NamedTuple):
    """A distinct frame that is ready for the model."""

    number: int
    view: Pixels  # the field of view at full size
    box: Box  # of that, in the camera's picture
    pixels: Pixels  # the network's input


def distinct_batches(
    study: Study, pending: Iterable[Pending], preprocessing: Preprocessing, size: int, log: array
) -> Generator[list[Prepared], None, None]:
    """Yield the distinct frames in order, with a bounded number of them in memory.

    `log` gets each frame's number, its time, and whether it is a repeat.
    One thread decodes and compares, which must go in order. Others convert, crop and resize, where cores are free.
    """
    threads = min(_MOST_THREADS, (cores() - 1) // 2)
    with ThreadPoolExecutor(max(1, threads)) as pool, ThreadPoolExecutor(1) as reader:
        loaded = _mapped(partial(_load, study), pending, pool, threads)
        batches = _chunks(_mapped(partial(_prepare, preprocessing), _distinct(loaded, log), pool, threads), size)
        coming: deque[Future[list[Prepared]]] = deque(reader.submit(next, batches, []) for _ in range(2))
        while batch := coming.popleft().result():
            coming.append(reader.submit(next, batches, []))
            yield batch


def _load(study: Study, pending: Pending) -> tuple[StudyFrame, np.ndarray] | None:
    frame = study.load(pending)
    return None if frame is None else (frame, cells_of(frame.pixels))


def _distinct(loaded: Iterable[tuple[StudyFrame, np.ndarray] | None], log: array) -> Iterator[StudyFrame]:
    repeats = Repeats()
    for frame, cells in filter(None, loaded):
        is_repeat = repeats.has_same(cells)
        log.extend((frame.number, frame.time, is_repeat))
        if not is_repeat:
            yield frame


def _prepare(preprocessing: Preprocessing, frame: StudyFrame) -> Prepared:
    view, box = preprocessing.view_and_box(frame.pixels)
    return Prepared(frame.number, view, box, preprocessing.resized(view))


def _mapped(work: Callable[[T], R], items: Iterable[T], pool: ThreadPoolExecutor, threads: int) -> Iterator[R]:
    if not threads:
        yield from map(work, items)
        return
    waiting: deque[Future[list[R]]] = deque()
    for chunk in _chunks(items, _CHUNK):
        waiting.append(pool.submit(lambda part: [work(item) for item in part], chunk))
        if len(waiting) > threads:
            yield from waiting.popleft().result()
    yield from chain.from_iterable(future.result() for future in waiting)


def _chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    source = iter(items)
    return iter(lambda: list(islice(source, size)), [])
