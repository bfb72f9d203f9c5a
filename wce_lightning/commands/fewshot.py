"""`wce fewshot`: score an encoder on few-shot episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.console import note
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.few_shot import Rule, draw_episodes, few_shot_scores
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model, model_folder
from wce_lightning.inference.held_out import held_out
from wce_lightning.names import natural_key
from wce_lightning.reporting.plots.figures import save, shots_figure
from wce_lightning.reporting.run.score_tables import shot_table
from wce_lightning.storage.files import write_json
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.vocabulary import match_name

_FILES = ("fewshot.json", "fewshot.pdf", "fewshot.png")


def fewshot(
    run: PathLike,
    *,
    shots: Sequence[int] = (1, 3, 5, 7, 9),
    episodes: int = 1000,
    rule: Rule = "nearest",
    classes: Sequence[str] | None = None,
    data_root: Sequence[str] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score an encoder on few-shot episodes among its test frames.

    Args:
        run: A run folder or checkpoint. For plain ImageNet weights, a probe on a timm name.
        shots: Support frames for each class.
        episodes: For each number of shots.
        rule: A query takes the class of the nearest support frame, or of the nearest class mean.
        classes: Use only these. By default, every class with test frames, unseen ones included.
        data_root: Where the run's data now is, or other data.
        seed: Decides the episodes.
        out: The folder for fewshot.json and its plot. By default, the run folder.
        overwrite: Replace earlier results.
    """
    if min(shots) < 1 or episodes < 2 or seed < 0:
        raise InputError("--shots must be 1 or more, --episodes 2 or more, and --seed 0 or more.")
    folder = Path(out).expanduser() if out else model_folder(run)
    results = OwnedFiles(folder, "fewshot")
    results.check(*_FILES, overwrite=overwrite)
    model = load_model(run)
    if model.classes.several_labels:
        raise InputError(f"Episodes need one label a frame, and {run} learnt several. Name another run.")
    tested = held_out(model, "test", data_root)
    present = sorted(tested.frames["label"].unique(), key=natural_key)
    wanted = {match_name(name, present) for name in classes or present}
    names = [name for name in present if name in wanted]
    if None in wanted or len(names) < 2:
        raise InputError(
            f"Episodes need two or more of the test frames' classes: {first_few(present, 20)}. Check --classes."
        )
    frames = tested.frames[tested.frames["label"].isin(names)]
    labels, groups = pd.Index(names).get_indexer(frames["label"]), frames["group"].to_numpy()
    draw_episodes(labels, groups, names, max(shots), episodes=10, seed=seed)  # refuse before the slow part
    for line in tested.notes:
        note(line)
    embeddings = TorchPredictor(model).run_files(frames["file"].tolist()).embeddings
    unseen = [name for name in names if name not in model.trained_classes]
    scores = {
        str(count): few_shot_scores(embeddings, labels, groups, names, count, episodes, rule, unseen, seed)
        for count in sorted(set(shots))
    }
    result = {"shots": scores, "classes": names, "unseen": unseen, "episodes": episodes, "rule": rule, "seed": seed}
    result |= {"frames": len(frames), "split": tested.description}
    with results.replacing() as stage:
        for kind in ("pdf", "png"):
            save(shots_figure(scores), stage / f"fewshot.{kind}")
        write_json(stage / "fewshot.json", result)
    table = shot_table({"": result})
    print(f"{tested.description}: {len(names)} classes, unseen: {first_few(unseen, 20) or 'none'}.\n\n{table.text()}\n")
    print(f"{table.caption}\nSaved fewshot.json, .pdf and .png in {folder}.")
    return result


def main(args: Sequence[str]) -> None:
    """Run the command."""
    call_with(fewshot, args)
