"""The report's pictures of the worst mistakes."""

from typing import Any

import numpy as np

from wce_lightning.evaluation.frames.prediction_table import predicted_names
from wce_lightning.evaluation.frames.predictions import Predictions
from wce_lightning.evaluation.frames.results import Results
from wce_lightning.inference.heatmaps.drawing import overlay
from wce_lightning.reporting.pages import embedded_frame
from wce_lightning.reporting.run.samples import MISTAKES, mistakes, read_samples
from wce_lightning.reporting.run.score_tables import titled
from wce_lightning.storage.run_folder import PREDICTIONS, UNMATCHED


def galleries(results: Results) -> dict[str, dict[str, Any]]:
    """Return for each kind of mistake its `count`, and the worst `frames` with the pictures that were kept."""
    predictions = results.predictions
    pixels, heat = (read_samples(results.runs, name) for name in ("wrong", "heat"))

    def shown(row: Any) -> dict[str, Any]:
        frame, heatmap = pixels.get(row.path), heat.get(row.path)
        heated = None if frame is None or heatmap is None else overlay(frame, heatmap.astype(np.float32))
        predicted = predicted_names(predictions.classes, predictions.decision.labels[[row.Index]])[0]
        return {
            "label": _in_words(predictions, row.label),
            "predicted": _in_words(predictions, predicted),
            "confidence": row.confidence,
            "score": row.score,
            "place": _place(predictions, row.Index),
            "image": None if frame is None else embedded_frame(frame),
            "heat": None if heated is None else embedded_frame(heated),
        }

    return {
        kind: {"count": len(rows), "frames": [shown(row) for row in rows.head(MISTAKES).itertuples()]}
        for kind, rows in mistakes(predictions).items()
        if kind == "confused" or predictions.classes.tells_lesions
    }


def _in_words(predictions: Predictions, labels: str) -> str:
    return ", ".join(titled(predictions.classes, name) for name in predictions.labels_in(labels)) or "no label"


def _place(predictions: Predictions, position: int) -> str:
    matched = predictions.matched
    line = int((matched[: position + 1] == matched[position]).sum()) + 1  # as a spreadsheet counts
    return f"Row {line:,} of {PREDICTIONS if matched[position] else UNMATCHED}"
