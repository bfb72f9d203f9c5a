"""Scanning several studies at once, each in a process with a model of its own."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from wce_lightning.errors import InputError, WCEError
from wce_lightning.processor import cores
from wce_lightning.storage.scan_folder import ScanFolder
from wce_lightning.studies.scanning import Scan, Scanner

# For each study in turn, the scan of each of its cameras or the refusal that stopped it.
Outcomes = Generator[list[Scan | InputError], None, None]
_scanner: Callable[[], Scanner]  # of a worker


def scan_in_turn(scanner: Scanner, studies: Sequence[Path], scans: ScanFolder) -> Outcomes:
    """Scan the studies one after the other, in this process."""
    return (scanner.scan(path, scans) for path in studies)


def scan_at_once(
    create: Callable[[str], Scanner], devices: Sequence[str], studies: Sequence[Path], scans: ScanFolder
) -> Outcomes:
    """Scan the studies with one process for each of `devices`. Those end with this one, even if it is killed."""
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    lifeline, held = context.Pipe(duplex=False)
    free = context.SimpleQueue()
    for device in devices:
        free.put(device)
    threads = max(1, cores() // len(devices))
    with ProcessPoolExecutor(len(devices), context, _start, (create, free, threads, lifeline)) as pool, held:
        try:
            for future in [pool.submit(_work, path, scans) for path in studies]:
                yield future.result()
        except BrokenProcessPool as error:
            raise WCEError(
                "A scanning process died, perhaps for lack of memory. Finished studies are kept. Lower --jobs. "
                'In a Python script, call `scan` under `if __name__ == "__main__":`.'
            ) from error
        pool.shutdown()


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


def _work(path: Path, scans: ScanFolder) -> list[Scan | InputError]:
    return _scanner().scan(path, scans)
