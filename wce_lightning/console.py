"""Messages and progress bars. Results go to standard output; notes and progress to standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")
_LOG_EVERY_SECONDS = 30


def note(message: str) -> None:
    """Print a message to standard error at once."""
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    """Return a length of time in the largest unit that it fills twice, such as "90 s" or "3 min"."""
    for unit, length in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def progress(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items, and show the time left: as a bar in a terminal, and as an occasional line in a log.

    `total` is the number of items. It may be a guess, or 0 if it is unknown.
    """
    if sys.stderr.isatty():
        yield from track(items, description, total or None, console=Console(stderr=True), transient=True)
        return
    started = logged = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - logged <= _LOG_EVERY_SECONDS:
            continue
        logged = now
        if done <= total:
            left = duration((now - started) * (total - done) / done)
            note(f"{description}: {done / total:.0%}, {left} left")
        else:
            note(f"{description}: {done:,}")
