"""The scores that a tested run, a cross-validation or an ensemble keeps in its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames import pooling
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.storage.files import digest
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.storage.run_folder import CHECKPOINT, METRICS, PREDICTIONS, UNMATCHED


@dataclass(frozen=True)
class Results:
    """Scores, and the folder that holds them."""

    folder: Path
    scores: Scores

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self.scores.metrics

    @property
    def predictions(self) -> Predictions:
        """The predictions for every scored frame."""
        return self.scores.predictions

    @property
    def runs(self) -> list[Path]:
        """The folder of each fold's run. With several seeds, those of the first."""
        folds, seeds = self.scores.folds, self.scores.seeds
        folder = self.folder / f"seed-{seeds.finished[0]}" if seeds else self.folder
        return [folder / f"fold-{fold}" for fold in folds.finished] if folds else [folder]

    def seeds(self) -> list["Results"]:
        """Return the results of each seed, or only these if there is one."""
        seeds = self.scores.seeds
        return [read_results(self.folder / f"seed-{seed}") for seed in seeds.finished] if seeds else [self]


def read_results(folder: str | Path) -> Results:
    """Read the results in a folder, and refuse them if they no longer belong to its model."""
    folder = Path(folder).expanduser().resolve()
    writers = [OwnedFiles(folder, owner) for owner in ("test", "pooled", "ensemble")]
    for writer in writers:  # finishes the renames of a command that was killed among them
        writer.check(overwrite=True)
    has_model = (folder / CHECKPOINT).exists()
    if not (folder / METRICS).is_file() or not (folder / PREDICTIONS).is_file():
        remedy = "Run `wce test` on it first" if has_model else "Name a tested run or a `wce cv` folder"
        raise InputError(f"{folder} holds no {METRICS} and {PREDICTIONS}. {remedy}.")
    _require_unedited(folder, [writer for writer in writers if writer.is_listed()])
    scores = Scores.read(folder)
    if has_model and digest(folder / CHECKPOINT) != scores.provenance.checkpoint:
        raise InputError(f"{folder} was trained further after its test. Run `wce test --overwrite` on it.")
    return Results(folder, scores)


def pool(out: Path, folds: Sequence[int], missing: Sequence[int]) -> Results:
    """Score the predictions of the finished `folds` in `out` together, and write them there."""
    each = {fold: read_results(out / f"fold-{fold}").scores for fold in folds}
    return _stored(out, pooling.pool_folds(each, missing))


def pool_seeds(out: Path, seeds: Sequence[int], missing: Sequence[int]) -> Results:
    """Write the first seed's results to `out`, with the spread of the pooled scores over all `seeds`."""
    each = {seed: read_results(out / f"seed-{seed}").scores for seed in seeds}
    return _stored(out, pooling.pool_seeds(each, missing))


def _require_unedited(folder: Path, writers: Sequence[OwnedFiles]) -> None:
    """Without a writer's list, `Scores.read` can only count the rows."""
    for name in (PREDICTIONS, UNMATCHED):
        if writers and (folder / name).exists() and not any(writer.is_unedited(name) for writer in writers):
            raise InputError(f"{folder / name} was edited since it was scored. Move it away and score it again.")


def _stored(out: Path, scores: Scores) -> Results:
    with OwnedFiles(out, "pooled").replacing() as stage:
        scores.write(stage)
    return Results(out, scores)
