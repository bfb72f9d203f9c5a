"""`wce cv`."""

import argparse
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from wce_lightning.arguments import PARSER_OPTIONS, PathLike
from wce_lightning.console import note
from wce_lightning.errors import InputError, WCEError, first_few
from wce_lightning.evaluation.frames.results import Results, pool, pool_seeds
from wce_lightning.reporting.run.score_tables import summary_text
from wce_lightning.runs import crossval
from wce_lightning.runs.cv_plan import Plan, make_plan
from wce_lightning.runs.failures import stopped_with
from wce_lightning.runs.python_values import Config, PythonValues, Section
from wce_lightning.runs.report import write_report
from wce_lightning.storage.files import read_json
from wce_lightning.storage.run_folder import CHECKPOINT, METRICS, CvFolder


def cv(
    *words: PathLike,
    config: Config | Sequence[Config] | None = None,
    model: Section | None = None,
    data: Section | PathLike | None = None,
    trainer: Mapping[str, Any] | None = None,
    wandb: Mapping[str, Any] | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    folds: Iterable[int] | None = None,
    seeds: Iterable[int] | None = None,
    probe: Config | Sequence[Config] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train and test every fold, and return the pooled scores. A second call finishes what is missing.

    The arguments are those of `wce.fit`, and these. Each fold runs in a process of its own, unless the settings name
    a class of a notebook, a script or a function.

    Args:
        out: The folder for all folds.
        folds: The folds to run, such as `[1, 2]`. By default, all. How many there are is `data={"folds": 3}`.
        seeds: Repeat the cross-validation with each of these seeds.
        probe: Settings for DSCL's probe alone, in the forms of `config`.
    """
    own, others = _parse([str(word) for word in words])
    sections = {"model": model, "data": data, "trainer": trainer, "wandb": wandb, "seed_everything": seed}
    given = {name: value for name, value in sections.items() if value is not None} | settings
    chosen_folds = _numbers(folds, 'folds=[3] runs fold 3 alone, and data={"folds": 3} makes three') or own.folds
    chosen_seeds = _numbers(seeds, "seeds=[0, 1, 2] repeats it with three seeds") or own.seeds
    if wrong := [number for number in chosen_seeds if not 0 <= number < 2**32]:
        raise InputError(f"--seeds has {first_few(wrong)}. Use whole numbers from 0 to {2**32 - 1}.")
    if not (out or own.out):
        raise InputError("Name the folder for the folds with --out.")
    folder = CvFolder.at(out or own.out)
    if given or config or out or probe:
        how_to_go_on = "To continue, call it again."
    else:
        how_to_go_on = f"Continue with:\n  {shlex.join(['wce', 'cv', *map(str, words)])}"

    with PythonValues() as values:
        probe_layers = [*values.configs(own.probe), *values.configs(probe)]
        plan = make_plan(folder, values.layers(others, config, given), probe_layers, chosen_folds, chosen_seeds)
        with stopped_with(lambda: f"{_what_is_saved(folder)} {how_to_go_on}"):
            if chosen_seeds:
                results, failed = _run_seeds(plan, folder, chosen_folds, chosen_seeds)
            else:
                results, failed = _run_folds(plan, folder, chosen_folds)
    return _announce(results, failed)


def main(args: Sequence[str]) -> None:
    """Run the command with the words that follow its name. In a fold's own process, run that fold."""
    if fold := os.environ.get(crossval.FOLD_VARIABLE):
        own, _ = _parse(args)
        crossval.run_fold(CvFolder.at(own.out), int(fold))
    else:
        cv(*args)


def _run_seeds(
    plan: Plan, out: CvFolder, folds: Sequence[int], seeds: Sequence[int]
) -> tuple[Results | None, list[str]]:
    """Run a cross-validation for each seed, on the same split. Return the results, and the folds that failed now."""
    plan.with_seed(None).store(out, seeds)
    results = None
    failed: list[str] = []
    for seed in dict.fromkeys(seeds):
        note(f"Seed {seed}:")
        own, lost = _run_folds(plan.with_seed(seed, out.path.name), out.seed(seed), folds)
        results = results or own
        failed += [f"{fold} of seed {seed}" for fold in lost]
    with out.writing():
        wanted = out.plan()["seeds"]
        whole = [seed for seed in wanted if _is_whole(out.seed(seed))]
        if whole:
            results = pool_seeds(out.path, whole, [seed for seed in wanted if seed not in whole])
            write_report(results, out.path / "report.html")
    return results, failed


def _is_whole(out: CvFolder) -> bool:
    scores = out.path / METRICS
    return scores.exists() and not read_json(scores)["missing_folds"]


def _run_folds(plan: Plan, out: CvFolder, folds: Sequence[int]) -> tuple[Results | None, list[str]]:
    """Return the pooled results of all folds that are finished, and the folds that failed now."""
    plan.store(out)
    failed = []
    for fold in dict.fromkeys(folds or plan.folds):
        if out.fold(fold).is_tested:
            note(f"Fold {fold} is already finished.")
        elif not crossval.attempt_fold(out, fold, in_this_process=bool(plan.local_classes)):
            failed.append(str(fold))
    with out.writing():
        finished = [fold for fold in plan.folds if out.fold(fold).is_tested]
        if not finished:
            return None, failed
        missing = [fold for fold in plan.folds if fold not in finished]
        results = pool(out.path, finished, missing)
        write_report(results, out.path / "report.html")
        if not missing:
            plan.tracking.log_scores(results.scores, out.path, "summary")
    return results, failed


def _announce(results: Results | None, failed: Sequence[str]) -> dict[str, Any]:
    """Print the scores and what they lack, and return them unless a fold failed."""
    if not results:
        raise WCEError(f"Fold {first_few(failed, 20)} failed, and none is finished. The causes are above.")
    print(f"{summary_text(results.scores)}\n\nOpen {results.folder / 'report.html'}")
    if failed:
        raise WCEError(
            f"Fold {first_few(failed, 20)} failed. These scores cover only the others. The cause is above. "
            "The same command tries again and skips the finished folds."
        )
    for kind in ("fold", "seed"):
        if missing := results.metrics.get(f"missing_{kind}s"):
            print(f"These scores are incomplete. Unfinished {kind}s: {first_few(missing, 20)}.")
    return results.metrics


def _what_is_saved(out: CvFolder) -> str:
    if any(out.path.rglob(CHECKPOINT)):
        return "Every finished epoch of every fold is saved."
    return f"No epoch had finished, so {out} holds no model yet."


def _numbers(given: Iterable[int] | None, example: str) -> list[int]:
    """A single number is refused, since it could mean a count."""
    if given is None:
        return []
    numbers = list(given) if isinstance(given, Iterable) else None
    if numbers is None or not all(isinstance(number, Integral) for number in numbers):
        raise InputError(f"Give a list of whole numbers in place of {given!r}: {example}.")
    return [int(number) for number in numbers]


def _parse(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the values of this command's own flags, and the words that are settings of `wce fit`."""
    parser = argparse.ArgumentParser(
        "wce cv",
        usage="wce cv --config EXPERIMENT [--config OVERLAY ...] [--SETTING VALUE ...] --out OUT [options]",
        description="Train and test every fold; for DSCL, pretrain first. `wce fit --help` lists the settings.",
        **PARSER_OPTIONS,
    )
    parser.add_argument("--out", help="The folder for all folds. Run again to finish what is missing.")
    parser.add_argument("--folds", type=int, nargs="+", default=[], metavar="K", help="Run only these folds.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[], metavar="S", help="Repeat all with each seed.")
    parser.add_argument("--probe", action="append", default=[], metavar="FILE", help="Settings for DSCL's probe alone.")
    try:
        return parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise InputError(f"{error}. See `wce cv --help`.") from error
