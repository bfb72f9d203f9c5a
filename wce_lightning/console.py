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
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def progress(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Show the time left: as a bar in a terminal, and as an occasional line in a log. `total` may be a guess, or 0."""
    if sys.stderr.isatty():
        yield from track(items, description, total or None, console=Console(stderr=True), transient=True)
        return
    started = logged = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - logged > _LOG_EVERY_SECONDS:
            left = duration((now - started) * (total - done) / done)
            note(f"{description}: {done / total:.0%}, {left} left" if done <= total else f"{description}: {done:,}")
            logged = now
