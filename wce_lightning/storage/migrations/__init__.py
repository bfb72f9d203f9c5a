"""How what an earlier release stored is read today.

Each kind of file has a module here, with one pure function from each old format to the next. The functions run once,
when a file is read, and the file itself stays as it is. No other code knows that older formats exist. A migration
never uses today's defaults or rules, so that those can change without changing what an old file means.

Release 0.1.0 wrote format 1, and release 0.2.0 wrote format 2.
"""

from collections.abc import Callable, Mapping
from typing import Any

from wce_lightning.errors import InputError

FORMAT = 3  # of everything that this release writes

Record = dict[str, Any]


def migrated(record: Record, stored: int, steps: Mapping[int, Callable[[Record], Record]], name: object) -> Record:
    """Bring a record from the format `stored` up to `FORMAT`. `steps[n]` turns format n into format n + 1."""
    if stored > FORMAT:
        raise InputError(f"{name} has format {stored}, and this version reads {FORMAT}. Upgrade wce-lightning.")
    for number in range(stored, FORMAT):
        record = steps[number](record)
    return record
