import shlex
from collections.abc import Sequence
from typing import Any

from wce_lightning.arguments import PathLike
from wce_lightning.evaluation.frames.summary import METRICS, PREDICTIONS, UNMATCHED
from wce_lightning.reporting.tables import summary_text
from wce_lightning.runs.testing import test_run


def test(*args: PathLike) -> dict[str, Any] | None:
    """Test a run and return the content of `metrics.json`. `args` are the words after `wce test`.

    With several devices, only the first rank gets the scores.
    """
    out, metrics = test_run([str(word) for word in args])
    if metrics:
        saved = ", ".join(name for name in (PREDICTIONS, UNMATCHED) if (out / name).is_file())
        print(f"{summary_text(metrics)}\n\nSaved {saved} and {METRICS}. Next:")
        print(f"  {shlex.join(['wce', 'report', str(out)])}")
    return metrics


def main(args: Sequence[str]) -> None:
    test(*args)
