"""`wce fewshot`: score an encoder on few-shot episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.console import note
from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.few_shot import Protocol, Rule, few_shot_scores
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model, model_folder
from wce_lightning.inference.episode_frames import EpisodeFrames
from wce_lightning.reporting.plots.figures import save, shots_figure
from wce_lightning.reporting.run.score_tables import shot_table
from wce_lightning.storage.files import write_json
from wce_lightning.storage.owned_files import OwnedFiles

_FILES = ("fewshot.json", "fewshot.pdf", "fewshot.png")


def fewshot(
    run: PathLike,
    *,
    shots: Sequence[int] = (1, 3, 5, 7, 9),
    episodes: int = 1000,
    protocol: Protocol = "test-groups",
    rule: Rule = "nearest",
    classes: Sequence[str] | None = None,
    data_root: Sequence[str] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score an encoder on few-shot episodes whose queries are its test frames.

    Args:
        run: A run folder or checkpoint. For plain ImageNet weights, a probe on a timm name.
        shots: Support frames for each class.
        episodes: For each number of shots.
        protocol: Where supports come from. test-groups: other test groups than the queries'. other-groups: any other
            group, training groups included. random: any test frame, as in the Lesion2Vec paper, which leaks.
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
    pool = EpisodeFrames.of(model, protocol, data_root, classes)
    pool.draw(max(shots), episodes=10, seed=seed)  # refuse before the slow part
    tested, names = pool.tested, pool.classes
    for line in tested.notes:
        note(line)
    if pool.split_leaks:
        note(tested.verdict)
    embeddings = TorchPredictor(model).run_files(pool.frames["file"].tolist()).embeddings
    unseen = [name for name in names if name not in model.trained_classes]
    scores = {
        str(count): few_shot_scores(
            embeddings, pool.labels, pool.groups, names, count, episodes, rule, unseen, seed, pool.is_test
        )
        for count in sorted(set(shots))
    }
    result = {"shots": scores, "classes": names, "unseen": unseen, "episodes": episodes, "rule": rule, "seed": seed}
    result |= {"frames": int(pool.is_test.sum()), "split": tested.description}
    result |= {"protocol": protocol, "leaks": pool.leaks}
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
