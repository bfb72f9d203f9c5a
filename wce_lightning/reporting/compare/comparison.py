"""Several runs side by side, with paired tests against the first."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.metrics import summary_scores
from wce_lightning.evaluation.frames.results import Results
from wce_lightning.evaluation.frames.scoring import headline
from wce_lightning.evaluation.intervals import Interval
from wce_lightning.names import natural_key
from wce_lightning.reporting.compare.differences import Pair, difference_table, paired_tests
from wce_lightning.reporting.compare.verdicts import verdict
from wce_lightning.reporting.pages import write_page
from wce_lightning.reporting.plots import figures
from wce_lightning.reporting.plots.tsne import model_map, pixel_map
from wce_lightning.reporting.run.score_tables import (
    LESION_HEADER,
    LESION_SCORES,
    by_recording_text,
    shot_table,
    source_table,
    threshold_text,
)
from wce_lightning.reporting.tables import Table, interval, number, spread
from wce_lightning.storage.files import read_json, write_csv, write_text
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.text import cell, markdown, one_line

FILES = (*(f"compare.{kind}" for kind in ("html", "md", "tex", "csv")), "tsne.pdf")
# Accuracy and kappa, each with its deviation, from Table 1 of Qiu et al. (arXiv 2401.05771).
_QUOTED = {
    "He et al.": (0.8620, 0.0036, 0.7874, 0.0053),
    "Recasens et al.": (0.8919, 0.0030, 0.8335, 0.0047),
    "Guo et al.": (0.8990, 0.0031, 0.8485, 0.0046),
    "Xing et al.": (0.9129, 0.0035, 0.8697, 0.0052),
    "Qiu et al.": (0.9201, 0.0045, 0.8773, 0.0070),
}
_QUOTED_NOTE = (
    "Quoted rows are from Qiu et al. (arXiv 2401.05771), on CAD-CAP + KID. They were not reproduced here, "
    "and compare only with runs on that data."
)


@dataclass(frozen=True)
class Comparison:
    """A sentence for each run against the first, what limits those, and the tables."""

    verdicts: Sequence[str]
    warnings: Sequence[str]
    tables: Sequence[Table]

    def text(self) -> str:
        """Return it for a terminal."""
        tables = [f"{table.caption}\n{table.text()}" for table in self.tables]
        return "\n\n".join([*map(one_line, [*self.verdicts, *self.warnings]), *tables])

    def markdown(self) -> str:
        """Return it as Markdown."""
        tables = [table.markdown() for table in self.tables]
        return "\n\n".join([*map(markdown, [*self.verdicts, *self.warnings]), *tables]) + "\n"

    def latex(self) -> str:
        """Return only tables, for a manuscript to include. The first one's caption carries the warnings."""
        first, *others = self.tables
        first = replace(first, caption=" ".join([first.caption, *self.warnings]))
        return "\n\n".join(table.latex() for table in (first, *others)) + "\n"


def comparison_in(folder: Path) -> OwnedFiles:
    """Return the files that make up the comparison in a folder."""
    return OwnedFiles(folder, "compare")


def write_comparison(results: Sequence[Results], out: Path, quoted: bool = False) -> Comparison:
    """Write every format, and return what they say."""
    several = [result.folder for result in results if result.scores.classes.several_labels]
    if several and (quoted or len(several) < len(results)):
        raise InputError(
            f"{first_few(several)} has several labels a frame, so its scores are of another kind than those of one "
            "class a frame. Compare runs of one kind, and leave --quoted out."
        )
    common = os.path.commonpath([result.folder.parent for result in results])
    runs = {result.folder.relative_to(common).as_posix(): result for result in results}
    pairs, warnings = paired_tests(runs)
    warnings += [
        f"{name} lacks {kind} {first_few(gone)}."
        for name, run in runs.items()
        for kind in ("fold", "seed")
        if (gone := run.metrics.get(f"missing_{kind}s"))
    ]
    if leaking := [name for name, run in runs.items() if run.metrics["leaks"]]:
        warnings.append(f"The split of {first_few(leaking, 20)} leaks, so those scores will not hold on new patients.")
    classes = sorted({name for run in results for name in run.metrics["classes"]}, key=natural_key)
    comparison = Comparison([verdict(pair) for pair in pairs], warnings, _tables(runs, pairs, classes, quoted))
    maps = {"Raw pixels": pixel_map(results[0])} | {name: model_map(run) for name, run in runs.items()}
    drawn = {title: points for title, points in maps.items() if points}
    with comparison_in(out).replacing() as stage:
        tsne = figures.plot(figures.maps_figure(drawn, classes), stage, "tsne.pdf") if drawn else None
        write_csv(stage / "compare.csv", _numbers(runs, pairs, quoted))
        write_text(stage / "compare.md", comparison.markdown())
        write_text(stage / "compare.tex", comparison.latex())
        write_page(stage / FILES[0], "compare.html", title="Comparison", tsne=tsne, **vars(comparison))
    return comparison


def _tables(runs: Mapping[str, Results], pairs: Sequence[Pair], classes: Sequence[str], quoted: bool) -> list[Table]:
    results, tables = runs.values(), [_scores(runs)]
    if any(pair.tests for pair in pairs):
        tables.append(difference_table(pairs, any(_has_seeds(run) for run in results)))
    if any(run.metrics["most_probable_class"] for run in results):
        tables.append(_lesions(runs))
    if any(run.metrics["by_recording"] for run in results):
        tables.append(_lesions_by_recording(runs))
    if by_source := _by_source(runs):
        tables.append(by_source)
    tables.append(_by_class(runs, classes))
    if quoted or _has_folds(runs):
        tables.append(_over_folds(runs, quoted))
    if shots := {name: read_json(file) for name, run in runs.items() if (file := run.folder / "fewshot.json").exists()}:
        tables.append(shot_table(shots))
    return tables


def _has_folds(runs: Mapping[str, Results]) -> bool:
    return any(len(run.predictions.folds) > 1 for run in runs.values())


def _has_seeds(run: Results) -> bool:
    return len(run.metrics.get("seeds", ())) > 1


def _pooled(run: Results, key: str) -> str:
    """Return a score as the paired tests take it: pooled over folds, and then averaged over seeds."""
    over_seeds = run.metrics.get("over_seeds", {}).get(key)
    return spread(over_seeds) if over_seeds else number(headline(run.metrics)[key])


def _interval(run: Results, ends: Interval) -> str:
    return interval(ends) + (f" (seed {run.metrics['seeds'][0]})" if ends and _has_seeds(run) else "")


def _first_seed_only(runs: Mapping[str, Results]) -> str:
    seeded = [name for name, run in runs.items() if _has_seeds(run)]
    return f" Only the first seed counts here for {first_few(seeded, 20)}." if seeded else ""


def _lesions(runs: Mapping[str, Results]) -> Table:
    rows = []
    for name, run in runs.items():
        intervals = run.metrics["intervals"]
        ends = (intervals["operating_point"] or {}) | {"lesion_auroc": intervals["lesion_auroc"]}
        rows.append([name, *_lesion_cells(run, ends)])
    caption = f"Lesion or normal{', pooled over folds' if _has_folds(runs) else ''}. {_thresholds(runs)}"
    return Table(caption, ["Run", *LESION_HEADER], rows)


def _thresholds(runs: Mapping[str, Results]) -> str:
    """Say which frames each run flags. Runs with the same rule share a sentence."""
    by_rule: dict[str, list[str]] = {}
    for name, run in runs.items():
        if rule := threshold_text(run.metrics["operating_point"]):
            by_rule.setdefault(rule, []).append(name)
    rules = [f"{first_few(names, 20)}: {rule}" if len(by_rule) > 1 else rule for rule, names in by_rule.items()]
    if any(_has_seeds(run) for run in runs.values()):
        rules.append("Those are the first seed's thresholds.")
    return " ".join(rules)


def _lesions_by_recording(runs: Mapping[str, Results]) -> Table:
    named = {name: run for name, run in runs.items() if run.metrics["by_recording"]}
    rows = [
        [name, *_lesion_cells(run, run.metrics["intervals"]["by_recording"], "_by_recording")]
        for name, run in named.items()
    ]
    unit = " or ".join(sorted({run.metrics["unit"] for run in named.values()}))
    return Table(f"The same by {unit}. {by_recording_text(unit)}", ["Run", *LESION_HEADER], rows)


def _lesion_cells(run: Results, intervals: Mapping[str, Interval], suffix: str = "") -> list[str]:
    """Return the three lesion scores whose headline keys end in `suffix`, each with its interval."""
    cells = []
    for name in LESION_SCORES:
        key = f"lesion_{name.removeprefix('lesion_')}{suffix}"
        cells += [_pooled(run, key), _interval(run, intervals.get(name))]
    return cells


def _by_source(runs: Mapping[str, Results]) -> Table | None:
    each = {name: source_table(run.scores) for name, run in runs.items() if run.scores.classes.tells_lesions}
    tables = {name: table for name, table in each.items() if table}
    if not tables:
        return None
    rows = [[f"{name}: {source}", *cells] for name, table in tables.items() for source, *cells in table.rows]
    return Table(f"The test frames of each source.{_first_seed_only(runs)}", next(iter(tables.values())).header, rows)


def _scores(runs: Mapping[str, Results]) -> Table:
    scores = summary_scores(next(iter(runs.values())).scores.classes)
    first = next(iter(scores))
    rows = []
    for name, run in runs.items():
        value, *others = (_pooled(run, key) for key in scores)
        ends = _interval(run, run.metrics["intervals"][first])
        rows.append([name, value, ends, *others, number(run.metrics["ms_per_frame"], ".2f")])
    caption = f"The scores of each run's test frames{', with all its folds pooled' if _has_folds(runs) else ''}."
    if any(_has_seeds(run) for run in runs.values()):
        caption += " Mean ± deviation is over seeds."
    title, *titles = (score.title for score in scores.values())
    return Table(caption, ["Run", title, "95% interval", *titles, "ms a frame"], rows)


def _over_folds(runs: Mapping[str, Results], quoted: bool) -> Table:
    scores = summary_scores(next(iter(runs.values())).scores.classes)
    rows = []
    for name, run in runs.items():
        cells = {key: number(run.metrics[key]) for key in scores}
        if run.scores.folds:  # earlier releases stored the spread of fewer scores
            cells = {key: spread(one) for key, one in run.scores.folds.spread.items()}
        rows.append([name, *(cells.get(key, "") for key in scores)])
    caption = (
        "Mean ± deviation over folds, as many papers give it. Each fold is scored alone and weighs the same, so these "
        f"are not the pooled scores that were tested.{_first_seed_only(runs)}"
    )
    if quoted:
        caption += f" {_QUOTED_NOTE}"
        for name, (accuracy, deviation, kappa, kappa_deviation) in _QUOTED.items():
            given = {"accuracy": f"{accuracy:.3f} ± {deviation:.3f}", "kappa": f"{kappa:.3f} ± {kappa_deviation:.3f}"}
            rows.append([f"{name} (quoted)", *(given.get(key, "") for key in scores)])
    return Table(caption, ["Run", *(score.title for score in scores.values())], rows)


def _by_class(runs: Mapping[str, Results], classes: Sequence[str]) -> Table:
    rows = [[name, *(number(run.metrics["recall"].get(one)) for one in classes)] for name, run in runs.items()]
    if any(run.scores.classes.several_labels for run in runs.values()):
        return Table(f"Recall by label.{_first_seed_only(runs)}", ["Run", *classes], rows)
    for row, run in zip(rows, runs.values(), strict=True):
        row += map(number, run.metrics["similarity"].values())
    caption = "Recall by class, and the similarity of the outputs within and between classes."
    return Table(caption + _first_seed_only(runs), ["Run", *classes, "Within", "Between"], rows)


def _numbers(runs: Mapping[str, Results], pairs: Sequence[Pair], quoted: bool) -> pd.DataFrame:
    rows, tests = [], {pair.name: pair.tests for pair in pairs}
    for name, run in runs.items():
        metrics = run.metrics
        row = {"run": cell(name), "source": "measured", "split": metrics["split"], "frames": metrics["frames"]}
        summary = summary_scores(run.scores.classes)
        for key in summary:
            low, high = metrics["intervals"].get(key) or (None, None)
            row |= {key: metrics[key], f"{key}_low": low, f"{key}_high": high}
            row |= {
                f"{key}_{what}": metrics.get("over_folds", {}).get(key, {}).get(what) for what in ("mean", "deviation")
            }
        row |= {f"recall_{one}": value for one, value in metrics["recall"].items()}
        row |= {f"similarity_{one}": value for one, value in metrics["similarity"].items()}
        row |= {key: value for key, value in headline(metrics).items() if key not in summary}
        for key, over_seeds in metrics.get("over_seeds", {}).items():
            row |= {f"{key}_seeds_{what}": over_seeds[what] for what in ("mean", "deviation")}
        for key, test in tests.get(name, {}).items():
            low, high = test["interval"] or (None, None)
            row |= {f"{key}_difference": test["difference"], f"{key}_p": test["p"]}
            row |= {f"{key}_difference_low": low, f"{key}_difference_high": high}
        rows.append(row | {"ms_per_frame": metrics["ms_per_frame"]})
    columns = ("accuracy_mean", "accuracy_deviation", "kappa_mean", "kappa_deviation")
    for name, values in _QUOTED.items() if quoted else ():
        rows.append(
            {"run": name, "source": "quoted", "split": "CAD-CAP + KID", **dict(zip(columns, values, strict=True))}
        )
    return pd.DataFrame(rows)
