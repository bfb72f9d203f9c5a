"""`wce test`."""

import shlex
from collections.abc import Sequence
from typing import Any, Literal

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.inference.predictor import Precision
from wce_lightning.reporting.run.score_tables import summary_text
from wce_lightning.runs.testing import test_run
from wce_lightning.runs.tracking import Tracking
from wce_lightning.storage.run_folder import METRICS, PREDICTIONS, UNMATCHED


def test(
    run: PathLike,
    *words: PathLike,
    data_root: str | list[str] | None = None,
    data_label_map: dict[str, str | None] | None = None,
    data_roles: dict[str, str] | None = None,
    data_columns: dict[str, str | None] | None = None,
    data_new_patients: bool = False,
    data_batch_size: int | None = None,
    sensitivity: float | None = None,
    threshold: float | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    wandb_mode: Literal["disabled", "offline", "online"] = "disabled",
    wandb_project: str = Tracking.project,
    wandb_entity: str | None = None,
    wandb_group: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a run on its test frames, or on other data.

    Args:
        run: A run folder, a checkpoint, or the folder of `wce cv` as an ensemble.
        words: From Python, the words of a command line that follow the run. The other arguments win over them.
        data_root: Where the run's data now is, or other data to test on.
        data_label_map: Renames the classes of other data, or drops those mapped to null.
        data_roles: What classes mean, such as {"pylorus": "landmark"}. One that nobody knows counts as a lesion.
        data_columns: The headers of other data's table, such as {"patient": "Subject No"}.
        data_new_patients: The data's patients are other people than the model's, even where their ids are the same.
        data_batch_size: Frames in a batch. It is halved if memory runs out.
        sensitivity: Flag frames at the threshold for this share of lesions. By default, 0.95.
        threshold: Flag frames from this lesion score instead.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto is half where that is faster and `wce fit` found that the decisions hold. full is fp32.
        wandb_mode: Also log the scores to the run in Weights & Biases. offline sends nothing.
        wandb_project: The W&B project. By default, that of the fit.
        wandb_entity: The W&B user or team.
        wandb_group: The W&B group, if the fit was not tracked.
        out: The folder for the results. By default, in the run folder.
        overwrite: Replace earlier results.

    Returns:
        The content of `metrics.json`.
    """
    if words:
        return dict(call_with(test, [str(word) for word in (run, *words)], locals()))
    folder, scores = test_run(
        run,
        root=data_root,
        label_map=data_label_map,
        columns=data_columns,
        roles=data_roles,
        new_patients=data_new_patients,
        sensitivity=sensitivity,
        threshold=threshold,
        device=device,
        precision=precision,
        batch_size=data_batch_size,
        out=out,
        overwrite=overwrite,
    )
    Tracking(wandb_mode, wandb_project, wandb_entity, wandb_group).log_scores(scores, folder, "test")
    saved = ", ".join(name for name in (PREDICTIONS, UNMATCHED) if (folder / name).is_file())
    print(f"{summary_text(scores)}\n\nSaved {saved} and {METRICS}. Next:")
    print(f"  {shlex.join(['wce', 'report', str(folder)])}")
    return scores.metrics


def main(args: Sequence[str]) -> None:
    """Run the command with the words that follow its name."""
    call_with(test, args)
