"""The report of one tested run or cross-validation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from wce_lightning.classes import Classes
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.detection import lesion_table
from wce_lightning.evaluation.frames.reliability import with_temperature
from wce_lightning.evaluation.frames.summary import as_arrays
from wce_lightning.inference.heatmaps.drawing import overlay
from wce_lightning.reporting import tables
from wce_lightning.reporting.pages import embedded, embedded_frame, without_folders, write_page
from wce_lightning.reporting.plots import figures, lesion_figures
from wce_lightning.reporting.plots.tsne import model_map, pixel_map
from wce_lightning.reporting.run import breakdown, card
from wce_lightning.reporting.run.cautions import cautions
from wce_lightning.reporting.run.multilabel import label_figures
from wce_lightning.reporting.run.multilabel_tables import headline_table, label_cautions, label_table
from wce_lightning.reporting.run.ownership import FOOTER, written_with
from wce_lightning.reporting.run.results import Results
from wce_lightning.reporting.run.samples import confident_mistakes, read_samples
from wce_lightning.reporting.run.settings import run_record, run_settings
from wce_lightning.reporting.tables import Table, number
from wce_lightning.storage.files import read_json
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.text import slug

_EARLIER_FIGURES = [
    f"figures/{name}.pdf" for name in ("confusion", "roc", "calibration", "tsne", "pretraining", "training")
]


def report_at(page: Path) -> OwnedFiles:
    def unlisted(_: Path) -> list[str]:
        return written_with(page, [FOOTER, b"Most confident mistakes"], _EARLIER_FIGURES)

    return OwnedFiles(page.parent, f"report-{slug(page.name)}", unlisted)


def write_report(results: Results, out: Path, with_frames: bool = True) -> None:
    """Write the page, and its figures as PDF in a folder beside it."""
    if results.several_labels:
        _write_label_report(results, out, with_frames)
        return
    metrics, splits = results.metrics, breakdown.read_splits(results)
    groups = breakdown.group_scores(metrics, named=with_frames)
    settings, record = run_settings(results), run_record(results)
    views, shots = results.runs[0] / "views.png", results.folder / "fewshot.json"
    write_with_figures(
        out,
        "report.html",
        _figures(results, groups),
        title=results.folder.name,
        metrics=metrics,
        answers=card.first_answers(metrics),
        rule=tables.threshold_text(metrics["operating_point"]) if metrics["most_probable_class"] else "",
        cautions=cautions(metrics),
        lesions=tables.lesion_table(metrics),
        tables=[tables.score_table(metrics), tables.class_table(metrics), _other_measures(metrics)],
        counts=breakdown.counts_table(metrics, splits),
        folds=breakdown.fold_table(metrics, splits),
        groups=breakdown.group_table(groups, metrics["unit"]),
        shots=tables.shot_table({"": read_json(shots)}) if shots.exists() else None,
        views=embedded(views.read_bytes()) if with_frames and views.exists() else None,
        mistakes=_mistakes(results) if with_frames else None,
        card=card.model_card(metrics, settings.get("Training")),
        methods=card.methods_paragraph(metrics, settings.get("Training"), record),
        settings=_as_yaml(settings),
        record=record,
    )


def _write_label_report(results: Results, out: Path, with_frames: bool) -> None:
    metrics = results.metrics
    write_with_figures(
        out,
        "multilabel.html",
        label_figures(results) | _curves(results),
        title=results.folder.name,
        metrics=metrics,
        cautions=label_cautions(metrics),
        tables=[headline_table(metrics), label_table(metrics)],
        mistakes=_mistakes(results) if with_frames else None,
        settings=_as_yaml(run_settings(results)),
        record=run_record(results),
    )


def _as_yaml(settings: Mapping[str, Any]) -> dict[str, str]:
    return {stage: yaml.safe_dump(parts, sort_keys=False, allow_unicode=True) for stage, parts in settings.items()}


def write_with_figures(out: Path, template: str, drawn: Mapping[str, Figure], **values: Any) -> None:
    """The PDFs go to `figures`, or to a folder named after the page if others' files there are in the way."""
    own, folder = report_at(out), "figures"
    try:
        own.check(*(f"{folder}/{name}.pdf" for name in drawn), overwrite=True)
    except InputError:
        folder = f"{out.stem}-figures"
    with own.replacing() as stage:
        plots = {name: figures.plot(figure, stage, f"{folder}/{name}.pdf") for name, figure in drawn.items()}
        write_page(stage / out.name, template, plots=plots, **values)


def _figures(results: Results, groups: pd.DataFrame) -> dict[str, Figure]:
    metrics, predictions = results.metrics, results.predictions
    classes, point = metrics["classes"], metrics["operating_point"]
    plots = {"groups": lesion_figures.groups_figure(groups, metrics["unit"])}
    if metrics["lesion_auroc"] is not None:
        frames = lesion_table(results.frames, Classes.of(classes, metrics["roles"]), metrics["roles"])
        plots["lesion-roc"] = lesion_figures.lesion_roc_figure(frames, point)
        plots["lesion-precision"] = lesion_figures.lesion_precision_figure(frames, point)
    if len(predictions):
        labels, _, probabilities = as_arrays(predictions, classes)
        temperatures = predictions["fold"].map(metrics["calibration"]["temperatures"]).to_numpy(float)
        versions = {"As trained": probabilities, "With temperature": with_temperature(probabilities, temperatures)}
        maps = {"Raw pixels": pixel_map(results), "Model": model_map(results)}
        plots |= {
            "confusion": figures.confusion_figure(np.array(metrics["confusion"]), classes),
            "calibration": figures.calibration_figure(labels, versions),
            "tsne": figures.maps_figure({title: points for title, points in maps.items() if points}, classes),
        }
        if len(set(labels)) > 1:
            plots["roc"] = figures.roc_figure(labels, probabilities, classes)
            plots["precision"] = figures.precision_figure(labels, probabilities, classes)
    return plots | _curves(results)


def _curves(results: Results) -> dict[str, Figure]:
    plots = {}
    for name, file in (("pretraining", "pretraining.csv"), ("training", "metrics.csv")):
        if curves := [pd.read_csv(run / file) for run in results.runs if (run / file).exists()]:
            plots[name] = figures.curves_figure(curves)
    return plots


def _other_measures(metrics: dict[str, Any]) -> Table:
    calibration, similarity = metrics["calibration"], metrics["similarity"]
    rows = [
        ["Calibration error", number(calibration["error"])],
        ["The same, with a temperature fitted on validation frames", number(calibration["error_with_temperature"])],
        ["Similarity within classes", number(similarity["within"])],
        ["Similarity between classes", number(similarity["between"])],
        [f"Milliseconds a frame ({metrics['device']}, network only)", number(metrics["ms_per_frame"], ".2f")],
    ]
    return Table("Similarity is the mean cosine between the centred logits of two frames.", ["Measure", "Value"], rows)


def _mistakes(results: Results) -> list[dict[str, Any]]:
    pixels, heat = (read_samples(results.runs, name) for name in ("wrong", "heat"))
    rows = confident_mistakes(results.frames, results.metrics["roles"])
    return [
        row
        | {name: tables.titled(results.metrics, row[name]) for name in ("label", "predicted")}
        | {
            "path": without_folders(path),
            "image": embedded_frame(pixels[path]) if path in pixels else None,
            "heat": embedded_frame(overlay(pixels[path], heat[path].astype(np.float32))) if path in heat else None,
        }
        for row, path in zip(rows.to_dict("records"), rows["path"], strict=True)
    ]
