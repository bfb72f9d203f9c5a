"""Scanning several studies at once, each in a process with a model of its own."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from wce_lightning.errors import InputError, WCEError
from wce_lightning.storage.scan_folder import StudyFolder
from wce_lightning.studies.scanning import Scan, Scanner
from wce_lightning.studies.scoring.reading import cores

Studies = Mapping[Path, StudyFolder]  # from a study to its folder
Scans = Generator[Scan | InputError, None, None]  # in the studies' order, with the refusal for one that is none
_scanner: Callable[[], Scanner]  # of a worker


def scan_in_turn(scanner: Scanner, studies: Studies) -> Scans:
    """Scan the studies one after the other, in this process."""
    return (_attempt(scanner, *one) for one in studies.items())


def scan_at_once(create: Callable[[str], Scanner], devices: Sequence[str], studies: Studies) -> Scans:
    """Scan the studies with one process for each of `devices`. Those end with this one, even if it is killed."""
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    lifeline, held = context.Pipe(duplex=False)
    free = context.SimpleQueue()
    for device in devices:
        free.put(device)
    threads = max(1, cores() // len(devices))
    with ProcessPoolExecutor(len(devices), context, _start, (create, free, threads, lifeline)) as pool, held:
        try:
            for future in [pool.submit(_work, *one) for one in studies.items()]:
                yield future.result()
        except BrokenProcessPool as error:
            raise WCEError(
                "A scanning process died, perhaps for lack of memory. Finished studies are kept. Lower --jobs. "
                'In a Python script, call `scan` under `if __name__ == "__main__":`.'
            ) from error
        pool.shutdown()


def _attempt(scanner: Scanner, path: Path, folder: StudyFolder) -> Scan | InputError:
    try:
        return scanner.scan(path, folder)
    except InputError as error:
        return error


def _start(create: Callable[[str], Scanner], devices: Any, threads: int, lifeline: Any) -> None:
    global _scanner
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and lets go of the lifeline
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()
    os.environ["OMP_NUM_THREADS"] = str(threads)
    sys.stderr.isatty = lambda: False  # type: ignore[method-assign]  # several bars would draw over each other
    _scanner = cache(partial(create, devices.get()))


def _end_with(lifeline: Any) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(1)


def _work(path: Path, folder: StudyFolder) -> Scan | InputError:
    return _attempt(_scanner(), path, folder)
