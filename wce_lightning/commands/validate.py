from collections.abc import Sequence
from typing import Any

from wce_lightning.arguments import PathLike
from wce_lightning.reporting.tables import summary_text
from wce_lightning.runs.testing import validate_run


def validate(*args: PathLike) -> dict[str, Any] | None:
    """Score a run on its validation frames. `args` are the words after `wce validate`.

    With several devices, only the first rank gets the scores.
    """
    metrics = validate_run([str(word) for word in args])
    if metrics:
        print(f"Validation frames of {summary_text(metrics)}")
    return metrics


def main(args: Sequence[str]) -> None:
    validate(*args)
