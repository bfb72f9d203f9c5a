"""`wce validate`."""

from collections.abc import Sequence
from typing import Any

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.inference.predictor import Precision
from wce_lightning.reporting.run.score_tables import summary_text
from wce_lightning.runs.testing import validate_run


def validate(
    run: PathLike,
    *words: PathLike,
    data_root: str | list[str] | None = None,
    data_batch_size: int | None = None,
    device: str = "auto",
    precision: Precision = "auto",
) -> dict[str, Any]:
    """Score a run on its validation frames. It writes nothing.

    Args:
        run: A run folder or a checkpoint.
        words: From Python, the words of a command line that follow the run. The other arguments win over them.
        data_root: Where the run's data now is.
        data_batch_size: Frames in a batch. It is halved if memory runs out.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto is half where that is faster and `wce fit` found that the decisions hold. full is fp32.

    Returns:
        The scores, as `metrics.json` would hold them.
    """
    if words:
        return dict(call_with(validate, [str(word) for word in (run, *words)], locals()))
    scores = validate_run(run, root=data_root, device=device, precision=precision, batch_size=data_batch_size)
    print(f"Validation frames of {summary_text(scores)}")
    return scores.metrics


def main(args: Sequence[str]) -> None:
    """Run the command with the words that follow its name."""
    call_with(validate, args)
