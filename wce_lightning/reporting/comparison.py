"""Several runs side by side, with paired tests against the first."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from wce_lightning.errors import some
from wce_lightning.evaluation.intervals import paired_difference
from wce_lightning.files import read_json, write_csv, write_text
from wce_lightning.reporting import figures
from wce_lightning.reporting.maps import model_map, pixel_map
from wce_lightning.reporting.pages import embedded, write_page
from wce_lightning.reporting.results import Results
from wce_lightning.reporting.tables import NAMES, Table, interval, number, shot_table, spread
from wce_lightning.text import cell, markdown, natural_key

FILES = tuple(f"compare.{kind}" for kind in ("html", "md", "tex", "csv"))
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


def write_comparison(results: Sequence[Results], out: Path, quoted: bool = False) -> tuple[list[Table], list[str]]:
    """Write every format, and return the tables and the warnings."""
    common = os.path.commonpath([result.folder.parent for result in results])
    runs = {result.folder.relative_to(common).as_posix(): result for result in results}
    differences, warnings = _differences(runs)
    warnings += [
        f"{name} lacks fold {some(gone)}." for name, run in runs.items() if (gone := run.metrics.get("missing_folds"))
    ]
    if leaking := [name for name, run in runs.items() if run.metrics["leaks"]]:
        warnings.append(f"The split of {some(leaking, 20)} leaks, so those scores will not hold on new patients.")
    warnings += [_QUOTED_NOTE] * quoted
    classes = sorted({name for run in results for name in run.metrics["classes"]}, key=natural_key)
    tables = [_scores(runs, quoted), _by_class(runs, classes)]
    if differences:
        tables.append(_difference_table(next(iter(runs)), differences))
    if shots := {name: read_json(file) for name, run in runs.items() if (file := run.folder / "fewshot.json").exists()}:
        tables.append(shot_table(shots))
    pixels = pixel_map(results[0])
    maps = ({"Raw pixels": pixels} if pixels else {}) | {name: model_map(run) for name, run in runs.items()}
    figure = figures.maps_figure(maps, classes)
    figures.save(figure, out / "tsne.pdf")
    write_csv(out / "compare.csv", _numbers(runs, differences, quoted))
    write_text(
        out / "compare.md", "\n\n".join([*(table.markdown() for table in tables), *map(markdown, warnings)]) + "\n"
    )
    noted = [Table(" ".join([tables[0].caption, *warnings]), tables[0].header, tables[0].rows), *tables[1:]]
    write_text(out / "compare.tex", "\n\n".join(table.latex() for table in noted) + "\n")
    tsne = embedded(figures.render(figure))
    write_page(out / "compare.html", "compare.html", title="Comparison", tables=tables, warnings=warnings, tsne=tsne)
    return tables, warnings


def _differences(runs: Mapping[str, Results]) -> tuple[dict[str, dict], list[str]]:
    (reference, first), *others = runs.items()
    found, warnings = {}, []
    for name, run in others:
        both = first.predictions.merge(run.predictions[["path", "label", "predicted", "fold"]], on=["path", "label"])
        if not len(both) == len(first.predictions) == len(run.predictions) or (both["fold_x"] != both["fold_y"]).any():
            tested = f"the test uses the {len(both):,} frames that both scored" if len(both) else "they share no frames"
            warnings.append(f"{name} and {reference} used different splits or data; {tested}.")
        if len(both):
            codes = pd.factorize(both[["label", "predicted_x", "predicted_y"]].to_numpy().ravel())[0].reshape(-1, 3)
            found[name] = paired_difference(codes[:, 0], codes[:, 1], codes[:, 2], both["group"].to_numpy())
    return found, warnings


def _scores(runs: Mapping[str, Results], quoted: bool) -> Table:
    rows = []
    for name, run in runs.items():
        metrics, folds = run.metrics, run.metrics.get("over_folds")
        cells = [spread(folds[key]) if folds else number(metrics[key]) for key in NAMES]
        rows.append([name, *cells, interval(metrics["intervals"]["accuracy"]), number(metrics["ms_per_frame"], ".2f")])
    for name, (accuracy, deviation, kappa, kappa_deviation) in _QUOTED.items() if quoted else ():
        cells = [f"{accuracy:.3f} ± {deviation:.3f}", "", "", f"{kappa:.3f} ± {kappa_deviation:.3f}"]
        rows.append([f"{name} (quoted)", *cells, "", "", ""])
    caption = "Test scores; for several folds, mean ± deviation. The interval is that of the pooled accuracy."
    return Table(caption, ["Run", "Accuracy", "Balanced", "Macro F1", "Kappa", "MCC", "95% interval", "ms"], rows)


def _by_class(runs: Mapping[str, Results], classes: Sequence[str]) -> Table:
    rows = [
        [
            name,
            *(number(run.metrics["recall"].get(one)) for one in classes),
            *map(number, run.metrics["similarity"].values()),
        ]
        for name, run in runs.items()
    ]
    caption = "Recall by class, and the similarity of the outputs within and between classes."
    return Table(caption, ["Run", *classes, "Within", "Between"], rows)


def _difference_table(reference: str, differences: Mapping[str, dict]) -> Table:
    def cells(test: Mapping[str, Any]) -> list[str]:
        return [number(test["difference"], "+.3f"), interval(test["interval"], "+.3f"), number(test["p"], ".2g")]

    rows = [
        [name, *cells(tests["accuracy"]), *cells(tests["balanced_accuracy"])] for name, tests in differences.items()
    ]
    caption = f"Difference from {reference} on the same frames, tested group by group. No correction for many tests."
    return Table(caption, ["Run", "Accuracy", "95% interval", "p", "Balanced", "95% interval", "p"], rows)


def _numbers(runs: Mapping[str, Results], differences: Mapping[str, dict], quoted: bool) -> pd.DataFrame:
    rows = []
    for name, run in runs.items():
        metrics = run.metrics
        row = {"run": cell(name), "source": "measured", "split": metrics["split"], "frames": metrics["frames"]}
        for key in NAMES:
            low, high = metrics["intervals"][key] or (None, None)
            row |= {key: metrics[key], f"{key}_low": low, f"{key}_high": high}
            row |= {
                f"{key}_{what}": metrics.get("over_folds", {}).get(key, {}).get(what) for what in ("mean", "deviation")
            }
        row |= {f"recall_{one}": value for one, value in metrics["recall"].items()}
        row |= {f"similarity_{one}": value for one, value in metrics["similarity"].items()}
        for key, test in differences.get(name, {}).items():
            row |= {f"{key}_difference": test["difference"], f"{key}_p": test["p"]}
        rows.append(row | {"ms_per_frame": metrics["ms_per_frame"]})
    columns = ("accuracy_mean", "accuracy_deviation", "kappa_mean", "kappa_deviation")
    for name, values in _QUOTED.items() if quoted else ():
        rows.append(
            {"run": name, "source": "quoted", "split": "CAD-CAP + KID", **dict(zip(columns, values, strict=True))}
        )
    return pd.DataFrame(rows)
