"""The report of one tested run or cross-validation."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from wce_lightning.evaluation.calibration import with_temperature
from wce_lightning.evaluation.summary import as_arrays
from wce_lightning.files import read_json
from wce_lightning.reporting import figures
from wce_lightning.reporting.maps import model_map, pixel_map
from wce_lightning.reporting.pages import embedded, embedded_frame, write_page
from wce_lightning.reporting.results import Results
from wce_lightning.reporting.samples import confident_mistakes, read_samples
from wce_lightning.reporting.tables import Table, class_table, number, score_table, shot_table

_PATHS = ("root", "encoder", "weights")
_TRAINER = ("max_epochs", "precision", "devices", "num_nodes", "accumulate_grad_batches", "gradient_clip_val")


def write_report(results: Results, out: Path, with_frames: bool = True) -> None:
    """Write the page, and its figures as PDF in the folder `figures` beside it."""
    metrics, first = results.metrics, results.runs[0]
    plots = _figures(results)
    for name, figure in plots.items():
        figures.save(figure, out.parent / "figures" / f"{name}.pdf")
    views, shots = first / "views.png", results.folder / "fewshot.json"
    write_page(
        out,
        "report.html",
        title=results.folder.name,
        metrics=metrics,
        tables=[score_table(metrics), class_table(metrics), _other_measures(metrics)],
        shots=shot_table({"": read_json(shots)}) if shots.exists() else None,
        plots={name: embedded(figures.render(figure)) for name, figure in plots.items()},
        views=embedded(views.read_bytes()) if with_frames and views.exists() else None,
        mistakes=_mistakes(results) if with_frames else None,
        settings=_settings(results),
        record=read_json(first / "run.json") if (first / "run.json").exists() else None,
    )


def _figures(results: Results) -> dict[str, Figure]:
    metrics, predictions = results.metrics, results.predictions
    classes = metrics["classes"]
    labels, _, probabilities = as_arrays(predictions, classes)
    temperatures = predictions["fold"].map(metrics["calibration"]["temperatures"]).to_numpy(float)
    versions = {"As trained": probabilities, "With temperature": with_temperature(probabilities, temperatures)}
    maps = {"Raw pixels": pixel_map(results), "Model": model_map(results)}
    plots = {
        "confusion": figures.confusion_figure(np.array(metrics["confusion"]), classes),
        "roc": figures.roc_figure(labels, probabilities, classes),
        "calibration": figures.calibration_figure(labels, versions),
        "tsne": figures.maps_figure({title: points for title, points in maps.items() if points}, classes),
    }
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
    pixels = read_samples(results.runs, "wrong")
    rows = confident_mistakes(results.predictions).to_dict("records")
    return [row | {"image": embedded_frame(pixels[row["path"]]) if row["path"] in pixels else None} for row in rows]


def _settings(results: Results) -> dict[str, str]:
    """Each stage's settings as YAML, without this machine's paths."""
    first = results.runs[0]
    stages = {"Pretraining": first / "pretraining.yaml", "Training": first / "config.yaml"}
    shown = {}
    for title, file in stages.items():
        if file.exists():
            config = yaml.safe_load(file.read_text(encoding="utf-8"))
            parts = {
                "seed": config["seed_everything"],
                "model": {"class": config["model"]["class_path"].rpartition(".")[2], **config["model"]["init_args"]},
                "data": config["data"],
                "trainer": {name: config["trainer"][name] for name in _TRAINER},
            }
            parts["data"]["fold"] = results.metrics.get("folds", config["data"]["fold"])
            for section in ("model", "data"):
                parts[section] |= {
                    name: _last_part(parts[section][name]) for name in _PATHS if parts[section].get(name)
                }
            shown[title] = yaml.safe_dump(parts, sort_keys=False, allow_unicode=True)
    return shown


def _last_part(paths: str | list[str]) -> str:
    return " + ".join(Path(path).name for path in ([paths] if isinstance(paths, str) else paths))
