"""The report of one tested run or cross-validation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.results import Results
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.inference.heatmaps.drawing import overlay
from wce_lightning.reporting.pages import embedded, embedded_frame, write_page
from wce_lightning.reporting.plots import figures, lesion_figures
from wce_lightning.reporting.plots.label_figures import label_figure
from wce_lightning.reporting.plots.tsne import model_map, pixel_map
from wce_lightning.reporting.run import breakdown, card, score_tables
from wce_lightning.reporting.run.cautions import cautions
from wce_lightning.reporting.run.samples import confident_mistakes, read_samples
from wce_lightning.reporting.run.settings import run_name, run_record, run_settings
from wce_lightning.reporting.tables import Table, number
from wce_lightning.storage.files import read_json
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.storage.run_folder import CURVES, PREDICTIONS, PRETRAINING_CURVES, UNMATCHED, VIEWS


def report_at(page: Path) -> OwnedFiles:
    """Return the files that make up the report of this name."""
    return OwnedFiles.of_file(page, "report")


def write_report(results: Results, out: Path, with_frames: bool = True) -> None:
    """Write the page, and its figures as PDF in a folder beside it."""
    scores, metrics = results.scores, results.metrics
    splits = breakdown.read_splits(results)
    groups = breakdown.group_scores(scores)
    settings, record = run_settings(results), run_record(results)
    views, shots = results.runs[0] / VIEWS, results.folder / "fewshot.json"
    _write_with_figures(
        out,
        _figures(results, groups),
        title=run_name(results),
        metrics=metrics,
        several_labels=scores.classes.several_labels,
        answers=card.first_answers(scores),
        rule=score_tables.threshold_text(metrics["operating_point"]),
        cautions=cautions(scores),
        lesions=score_tables.lesion_table(scores),
        sources=score_tables.source_table(scores),
        tables=[score_tables.score_table(scores), *score_tables.class_tables(scores), _other_measures(scores)],
        counts=breakdown.counts_table(scores, splits),
        folds=breakdown.fold_table(scores, splits),
        groups=breakdown.group_table(groups, scores),
        shots=score_tables.shot_table({"": read_json(shots)}) if shots.exists() else None,
        views=embedded(views.read_bytes()) if with_frames and views.exists() else None,
        mistakes=_mistakes(results) if with_frames else None,
        card=card.model_card(scores, settings.get("Training")),
        methods=card.methods_paragraph(scores, settings.get("Training"), record),
        settings={stage: yaml.safe_dump(one, sort_keys=False, allow_unicode=True) for stage, one in settings.items()},
        record=record,
    )


def _write_with_figures(out: Path, drawn: Mapping[str, Figure], **values: Any) -> None:
    """The PDFs go to `figures`, or to a folder named after the page if others' files there are in the way."""
    own, folder = report_at(out), "figures"
    try:
        own.check(*(f"{folder}/{name}.pdf" for name in drawn), overwrite=True)
    except InputError:
        folder = f"{out.stem}-figures"
    with own.replacing() as stage:
        plots = {name: figures.plot(figure, stage, f"{folder}/{name}.pdf") for name, figure in drawn.items()}
        write_page(stage / out.name, "report.html", plots=plots, **values)


def _figures(results: Results, groups: pd.DataFrame) -> dict[str, Figure]:
    """Draw each figure that these results can define."""
    metrics, predictions = results.metrics, results.predictions
    classes, point = predictions.classes, metrics["operating_point"]
    plots = {"groups": lesion_figures.groups_figure(groups, metrics["unit"])}
    if metrics["lesion_auroc"] is not None:
        plots["lesion-roc"] = lesion_figures.lesion_roc_figure(predictions.lesions, point)
        plots["lesion-precision"] = lesion_figures.lesion_precision_figure(predictions.lesions, point)
    if np.any(metrics["confusion"]):
        plots["confusion"] = figures.confusion_figure(np.array(metrics["confusion"]), classes[classes.independent :])
    if by_label := label_figure(predictions):
        plots["labels"] = by_label
    if metrics["frames"] and not classes.several_labels:
        plots |= _class_figures(results)
    return plots | _curves(results)


def _class_figures(results: Results) -> dict[str, Figure]:
    predictions = results.predictions
    classes, rows = predictions.classes.names, predictions.matched
    labels, probabilities = predictions.marks[rows].argmax(1), predictions.probabilities[rows]
    versions = {"As trained": probabilities, "With temperature": predictions.with_temperatures()[rows]}
    maps = {"Raw pixels": pixel_map(results), "Model": model_map(results)}
    plots = {
        "calibration": figures.calibration_figure(labels, versions),
        "tsne": figures.maps_figure({title: points for title, points in maps.items() if points}, classes),
    }
    if len(set(labels)) > 1:
        plots["roc"] = figures.roc_figure(labels, probabilities, classes)
        plots["precision"] = figures.precision_figure(labels, probabilities, classes)
    return plots


def _curves(results: Results) -> dict[str, Figure]:
    plots = {}
    for name, file in (("pretraining", PRETRAINING_CURVES), ("training", CURVES)):
        if curves := [pd.read_csv(run / file) for run in results.runs if (run / file).exists()]:
            plots[name] = figures.curves_figure(curves)
    return plots


def _other_measures(scores: Scores) -> Table:
    metrics = scores.metrics
    speed = [f"Milliseconds a frame ({metrics['device']}, network only)", number(metrics["ms_per_frame"], ".2f")]
    if scores.classes.several_labels:
        return Table("The time leaves out reading and cropping the frame.", ["Measure", "Value"], [speed])
    calibration, similarity = metrics["calibration"], metrics["similarity"]
    rows = [
        ["Calibration error", number(calibration["error"])],
        ["The same, with a temperature fitted on other frames", number(calibration["error_with_temperature"])],
        ["Similarity within classes", number(similarity["within"])],
        ["Similarity between classes", number(similarity["between"])],
        speed,
    ]
    return Table("Similarity is the mean cosine between the centred logits of two frames.", ["Measure", "Value"], rows)


def _mistakes(results: Results) -> list[dict[str, Any]]:
    predictions = results.predictions
    pixels, heat = (read_samples(results.runs, name) for name in ("wrong", "heat"))

    def in_words(labels: str) -> str:
        names = [score_tables.titled(predictions.classes, name) for name in predictions.labels_in(labels)]
        return ", ".join(names) or "no label"

    def place(position: int) -> str:
        matched = predictions.matched
        line = int((matched[: position + 1] == matched[position]).sum()) + 1  # as a spreadsheet counts
        return f"Row {line:,} of {PREDICTIONS if matched[position] else UNMATCHED}"

    return [
        {
            "label": in_words(row.label),
            "predicted": in_words(row.predicted),
            "confidence": row.confidence,
            "place": place(row.Index),
            "image": embedded_frame(pixels[row.path]) if row.path in pixels else None,
            "heat": embedded_frame(overlay(pixels[row.path], heat[row.path].astype(np.float32)))
            if row.path in heat
            else None,
        }
        for row in confident_mistakes(predictions).itertuples()
    ]
