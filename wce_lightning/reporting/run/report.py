"""The report of one tested run or cross-validation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.results import Results
from wce_lightning.evaluation.frames.scores import Scores
from wce_lightning.reporting.pages import embedded, write_page
from wce_lightning.reporting.plots import figures, lesion_figures
from wce_lightning.reporting.plots.label_figures import label_figure
from wce_lightning.reporting.plots.tsne import model_map, pixel_map
from wce_lightning.reporting.run import breakdown, card, score_tables
from wce_lightning.reporting.run.cautions import cautions
from wce_lightning.reporting.run.checklist import checklist
from wce_lightning.reporting.run.methods.data import data_text
from wce_lightning.reporting.run.methods.evaluation import evaluation_text, results_text
from wce_lightning.reporting.run.methods.training import Describer, training_texts
from wce_lightning.reporting.run.mistakes import galleries
from wce_lightning.reporting.run.recipes import Recipe, read_recipes, read_splits
from wce_lightning.reporting.run.settings import run_name, run_settings
from wce_lightning.reporting.tables import Table, number
from wce_lightning.storage.files import read_json
from wce_lightning.storage.owned_files import OwnedFiles
from wce_lightning.storage.run_folder import VIEWS


def report_at(page: Path) -> OwnedFiles:
    """Return the files that make up the report of this name."""
    return OwnedFiles.of_file(page, "report")


def write_report_page(results: Results, out: Path, describe: Describer, with_frames: bool = True) -> None:
    """Write the page, and its figures as PDF in a folder beside it. `describe` asks a task for its own words."""
    scores, metrics = results.scores, results.metrics
    recipes, splits = read_recipes(results), read_splits(results.runs)
    groups = breakdown.group_scores(scores)
    settings = run_settings(results, recipes)
    views, shots = results.runs[0] / VIEWS, results.folder / "fewshot.json"
    _write_with_figures(
        out,
        _figures(results, groups) | _curves(recipes),
        title=run_name(results),
        method=card.method_name(scores, recipes),
        metrics=metrics,
        several_labels=scores.classes.several_labels,
        several_thresholds=lesion_figures.has_several_thresholds(metrics["operating_point"]),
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
        mistakes=galleries(results) if with_frames else None,
        card=card.model_card(scores, recipes),
        data=data_text(scores, recipes),
        training=training_texts(results, recipes, describe),
        evaluation=evaluation_text(scores, recipes),
        reached=results_text(scores),
        settings={stage: yaml.safe_dump(one, sort_keys=False, allow_unicode=True) for stage, one in settings.items()},
        record=recipes[0].record if recipes else None,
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
        page = values | {"plots": plots}
        write_page(stage / out.name, "report.html", checklist=checklist(page), **page)


def _figures(results: Results, groups: pd.DataFrame) -> dict[str, Figure]:
    """Draw each figure that these results can define."""
    metrics, predictions = results.metrics, results.predictions
    classes = predictions.classes
    plots = {"groups": lesion_figures.groups_figure(groups, metrics["unit"], breakdown.group_titles(results.scores))}
    if metrics["lesion_auroc"] is not None:
        plots["lesion-roc"] = lesion_figures.lesion_roc_figure(predictions.lesions, metrics)
        plots["lesion-precision"] = lesion_figures.lesion_precision_figure(predictions.lesions, metrics)
    if np.any(metrics["confusion"]):
        plots["confusion"] = figures.confusion_figure(np.array(metrics["confusion"]), classes[classes.independent :])
    if by_label := label_figure(predictions):
        plots["labels"] = by_label
    if metrics["frames"] and not classes.several_labels:
        plots |= _class_figures(results)
    return plots


def _class_figures(results: Results) -> dict[str, Figure]:
    predictions = results.predictions
    classes, rows = predictions.classes.names, predictions.matched
    labels, probabilities = predictions.marks[rows].argmax(1), predictions.probabilities[rows]
    versions = {"As trained": probabilities}
    if _has_temperature(results.scores):
        versions["With temperature"] = predictions.with_temperatures()[rows]
    maps = {"Raw pixels": pixel_map(results), "Model": model_map(results)}
    plots = {
        "calibration": figures.calibration_figure(labels, versions),
        "tsne": figures.maps_figure({title: points for title, points in maps.items() if points}, classes),
    }
    if len(set(labels)) > 1:
        plots["roc"] = figures.roc_figure(labels, probabilities, results.metrics["auroc"])
        plots["precision"] = figures.precision_figure(labels, probabilities, results.metrics["average_precision"])
    return plots


def _curves(recipes: Sequence[Recipe]) -> dict[str, Figure]:
    stages = recipes[0].stages if len(recipes) == 1 else []
    return {stage.title.lower(): figures.curves_figure(stage.curves) for stage in stages if stage.curves}


def _has_temperature(scores: Scores) -> bool:
    """Without validation frames, none was fitted."""
    return any(one.temperature != 1 for one in scores.predictions.deciders.values())


def _other_measures(scores: Scores) -> Table:
    metrics = scores.metrics
    speed = [f"Milliseconds a frame ({metrics['device']}, network only)", number(metrics["ms_per_frame"], ".2f")]
    if scores.classes.several_labels:
        return Table("The time leaves out reading and cropping the frame.", ["Measure", "Value"], [speed])
    calibration, similarity = metrics["calibration"], metrics["similarity"]
    rows = [["Calibration error", number(calibration["error"])]]
    if _has_temperature(scores):
        softened = number(calibration["error_with_temperature"])
        rows.append(["The same, with a temperature fitted on other frames", softened])
    rows += [
        ["Similarity within classes", number(similarity["within"])],
        ["Similarity between classes", number(similarity["between"])],
        speed,
    ]
    return Table("Similarity is the mean cosine between the centred logits of two frames.", ["Measure", "Value"], rows)
