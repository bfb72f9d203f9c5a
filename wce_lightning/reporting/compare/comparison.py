"""Several runs side by side, with paired tests against the first."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from wce_lightning.errors import InputError, first_few
from wce_lightning.evaluation.frames.metrics import summary_scores
from wce_lightning.evaluation.frames.results import Results
from wce_lightning.evaluation.frames.scoring import headline
from wce_lightning.evaluation.intervals import Interval
from wce_lightning.names import natural_key
from wce_lightning.reporting.compare.differences import difference_table, paired_tests
from wce_lightning.reporting.pages import write_page
from wce_lightning.reporting.plots import figures
from wce_lightning.reporting.plots.tsne import model_map, pixel_map
from wce_lightning.reporting.run.score_tables import (
    LESION_HEADER,
    LESION_SCORES,
    by_recording_text,
    shot_table,
    source_table,
)
from wce_lightning.reporting.tables import Table, interval, number, spread
from wce_lightning.storage.files import read_json, write_csv, write_text
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.text import cell, markdown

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


def comparison_in(folder: Path) -> OwnedFiles:
    """Return the files that make up the comparison in a folder."""
    return OwnedFiles(folder, "compare")


def write_comparison(results: Sequence[Results], out: Path, quoted: bool = False) -> tuple[list[Table], list[str]]:
    """Write every format, and return the tables and the warnings."""
    several = [result.folder for result in results if result.scores.classes.several_labels]
    if several and (quoted or len(several) < len(results)):
        raise InputError(
            f"{first_few(several)} has several labels a frame, so its scores are of another kind than those of one "
            "class a frame. Compare runs of one kind, and leave --quoted out."
        )
    common = os.path.commonpath([result.folder.parent for result in results])
    runs = {result.folder.relative_to(common).as_posix(): result for result in results}
    differences, warnings = paired_tests(runs)
    warnings += [
        f"{name} lacks {kind} {first_few(gone)}."
        for name, run in runs.items()
        for kind in ("fold", "seed")
        if (gone := run.metrics.get(f"missing_{kind}s"))
    ]
    if leaking := [name for name, run in runs.items() if run.metrics["leaks"]]:
        warnings.append(f"The split of {first_few(leaking, 20)} leaks, so those scores will not hold on new patients.")
    if quoted:
        warnings.append(_QUOTED_NOTE)
    classes = sorted({name for run in results for name in run.metrics["classes"]}, key=natural_key)
    tables = [_scores(runs, quoted), _by_class(runs, classes)]
    if any(run.metrics["by_recording"] for run in results):
        tables.insert(1, _lesions_by_recording(runs))
    if any(run.metrics["most_probable_class"] for run in results):
        tables.insert(1, _lesions(runs))
    if by_source := _by_source(runs):
        tables.append(by_source)
    if differences:
        tables.append(difference_table(runs, differences))
    if shots := {name: read_json(file) for name, run in runs.items() if (file := run.folder / "fewshot.json").exists()}:
        tables.append(shot_table(shots))
    maps = {"Raw pixels": pixel_map(results[0])} | {name: model_map(run) for name, run in runs.items()}
    drawn = {title: points for title, points in maps.items() if points}
    noted = [Table(" ".join([tables[0].caption, *warnings]), tables[0].header, tables[0].rows), *tables[1:]]
    paragraphs = [*(table.markdown() for table in tables), *map(markdown, warnings)]
    with comparison_in(out).replacing() as stage:
        tsne = figures.plot(figures.maps_figure(drawn, classes), stage, "tsne.pdf") if drawn else None
        write_csv(stage / "compare.csv", _numbers(runs, differences, quoted))
        write_text(stage / "compare.md", "\n\n".join(paragraphs) + "\n")
        write_text(stage / "compare.tex", "\n\n".join(table.latex() for table in noted) + "\n")
        write_page(stage / FILES[0], "compare.html", title="Comparison", tables=tables, warnings=warnings, tsne=tsne)
    return tables, warnings


def _lesions(runs: Mapping[str, Results]) -> Table:
    rows = []
    for name, run in runs.items():
        intervals = run.metrics["intervals"]
        ends = (intervals["operating_point"] or {}) | {"lesion_auroc": intervals["lesion_auroc"]}
        rows.append([name, *_lesion_cells(run, ends)])
    caption = "Lesion or normal, pooled over folds, with each run's threshold chosen on other frames than these."
    return Table(caption, ["Run", *LESION_HEADER], rows)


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
        seeds = run.metrics.get("over_seeds", {}).get(key)
        cells += [spread(seeds) if seeds else number(headline(run.metrics)[key]), interval(intervals.get(name))]
    return cells


def _by_source(runs: Mapping[str, Results]) -> Table | None:
    each = {name: source_table(run.scores) for name, run in runs.items() if run.scores.classes.tells_lesions}
    tables = {name: table for name, table in each.items() if table}
    if not tables:
        return None
    rows = [[f"{name}: {source}", *cells] for name, table in tables.items() for source, *cells in table.rows]
    return Table("The test frames of each source.", next(iter(tables.values())).header, rows)


def _scores(runs: Mapping[str, Results], quoted: bool) -> Table:
    scores = summary_scores(next(iter(runs.values())).scores.classes)
    first = next(iter(scores))
    rows = []
    for name, run in runs.items():
        metrics, repeats = run.metrics, run.scores.seeds or run.scores.folds
        spreads = repeats.spread if repeats else {}
        cells = [spread(spreads[key]) if key in spreads else number(metrics[key]) for key in scores]
        rows.append([name, *cells, interval(metrics["intervals"][first]), number(metrics["ms_per_frame"], ".2f")])
    for name, (accuracy, deviation, kappa, kappa_deviation) in _QUOTED.items() if quoted else ():
        given = {"accuracy": f"{accuracy:.3f} ± {deviation:.3f}", "kappa": f"{kappa:.3f} ± {kappa_deviation:.3f}"}
        rows.append([f"{name} (quoted)", *(given.get(key, "") for key in scores), "", ""])
    caption = (
        "Test scores; for several folds, mean ± deviation. "
        f"The interval is that of the pooled {scores[first].title.lower()}."
    )
    if seeded := [name for name, run in runs.items() if run.scores.seeds]:
        caption += f" For {first_few(seeded, 20)}, mean ± deviation is over seeds, and all else is the first seed's."
    return Table(caption, ["Run", *(score.title for score in scores.values()), "95% interval", "ms a frame"], rows)


def _by_class(runs: Mapping[str, Results], classes: Sequence[str]) -> Table:
    rows = [[name, *(number(run.metrics["recall"].get(one)) for one in classes)] for name, run in runs.items()]
    if any(run.scores.classes.several_labels for run in runs.values()):
        return Table("Recall by label.", ["Run", *classes], rows)
    for row, run in zip(rows, runs.values(), strict=True):
        row += map(number, run.metrics["similarity"].values())
    caption = "Recall by class, and the similarity of the outputs within and between classes."
    return Table(caption, ["Run", *classes, "Within", "Between"], rows)


def _numbers(runs: Mapping[str, Results], differences: Mapping[str, dict], quoted: bool) -> pd.DataFrame:
    rows = []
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
        for key, test in differences.get(name, {}).items():
            row |= {f"{key}_difference": test["difference"], f"{key}_p": test["p"]}
        rows.append(row | {"ms_per_frame": metrics["ms_per_frame"]})
    columns = ("accuracy_mean", "accuracy_deviation", "kappa_mean", "kappa_deviation")
    for name, values in _QUOTED.items() if quoted else ():
        rows.append(
            {"run": name, "source": "quoted", "split": "CAD-CAP + KID", **dict(zip(columns, values, strict=True))}
        )
    return pd.DataFrame(rows)
