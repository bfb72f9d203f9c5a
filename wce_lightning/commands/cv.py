import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PARSER_OPTIONS, PathLike
from wce_lightning.arguments.words import option_values
from wce_lightning.console import note
from wce_lightning.errors import InputError, Stopped, WCEError, first_few
from wce_lightning.evaluation.frames.results import Results, pool, pool_seeds
from wce_lightning.reporting.run.report import write_report
from wce_lightning.reporting.run.score_tables import summary_text
from wce_lightning.runs import crossval
from wce_lightning.runs.cv_plan import Plan, exclusively, make_plan, stored_seeds
from wce_lightning.runs.failures import stopped_with
from wce_lightning.runs.tracking import Tracking
from wce_lightning.storage.files import read_json
from wce_lightning.storage.run_folder import CONFIG, METRICS


def cv(*args: PathLike) -> dict[str, Any]:
    """Train and test every fold, and return the pooled scores. `args` are the words after `wce cv`."""
    words = [str(word) for word in args]
    own, settings = _parse(words)
    out = Path(own.out).expanduser().absolute()
    plan = make_plan(out, settings, own.probe, own.folds)
    again = shlex.join(["wce", "cv", *words])
    with stopped_with(f"Each fold is saved up to its last validation. Continue with:\n  {again}"):
        results, failed = _run_seeds(plan, out, own.folds, own.seeds) if own.seeds else _run_folds(plan, out, own.folds)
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


def main(args: Sequence[str]) -> None:
    if fold := os.environ.get(crossval.FOLD_VARIABLE):
        crossval.run_fold(Path(_parse(args)[0].out), int(fold))
    else:
        cv(*args)


def _run_seeds(plan: Plan, out: Path, folds: Sequence[int], seeds: Sequence[int]) -> tuple[Results | None, list[str]]:
    """Each seed is a cross-validation of its own, on the same split."""
    plan.with_seed(None).store(out, seeds)
    results = None
    failed: list[str] = []
    for seed in dict.fromkeys(seeds):
        note(f"Seed {seed}:")
        own, lost = _run_folds(plan.with_seed(seed, out.name), out / f"seed-{seed}", folds)
        results, failed = results or own, [*failed, *(f"{fold} of seed {seed}" for fold in lost)]
    with exclusively(out):
        wanted = stored_seeds(out)
        if whole := [seed for seed in wanted if _is_whole(out / f"seed-{seed}")]:
            results = pool_seeds(out, whole, [seed for seed in wanted if seed not in whole])
            write_report(results, out / "report.html")
    return results, failed


def _is_whole(out: Path) -> bool:
    return (out / METRICS).exists() and not read_json(out / METRICS)["missing_folds"]


def _run_folds(plan: Plan, out: Path, folds: Sequence[int]) -> tuple[Results | None, list[str]]:
    """The pooled results of all folds that are finished, and the folds that failed now."""
    plan.store(out)
    failed = []
    for fold in dict.fromkeys(folds or plan.folds):
        if crossval.is_finished(out, fold):
            note(f"Fold {fold} is already finished.")
        elif (code := crossval.spawn_fold(out, fold)) in (130, 143):
            raise Stopped("", code - 128)
        elif code:
            failed.append(str(fold))
            if code < 0:
                note(crossval.why_killed(fold, -code))
    with exclusively(out):
        if not (finished := [fold for fold in plan.folds if crossval.is_finished(out, fold)]):
            return None, failed
        missing = [fold for fold in plan.folds if fold not in finished]
        results = pool(out, finished, missing)
        write_report(results, out / "report.html")
        if not missing:
            Tracking(**plan.configs[CONFIG]["wandb"]).log_scores(results.scores, out, "summary")
    return results, failed


def _parse(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        "wce cv",
        description="Train and test every fold; for DSCL, pretrain first. It takes every setting of `wce fit`.",
        **PARSER_OPTIONS,
    )
    parser.add_argument("--out", help="The folder for all folds. Run again to finish what is missing.")
    parser.add_argument("--folds", type=int, nargs="+", default=[], metavar="K", help="Run only these folds.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[], metavar="S", help="Repeat all with each seed.")
    parser.add_argument("--probe", action="append", default=[], metavar="FILE", help="Settings for DSCL's probe alone.")
    try:
        own, others = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise InputError(f"{error}. See `wce cv --help`.") from error
    if not own.out:
        raise InputError("Name the folder for the folds with --out.")
    if own.seeds and option_values(others, "--seed_everything"):
        raise InputError("--seeds takes the place of --seed_everything. Remove one of them.")
    if wrong := [seed for seed in own.seeds if not 0 <= seed < 2**32]:
        raise InputError(f"--seeds has {first_few(wrong)}. Use whole numbers from 0 to {2**32 - 1}.")
    return own, others
