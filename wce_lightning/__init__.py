"""Train and honestly evaluate lesion classifiers for wireless capsule endoscopy."""

import os
from importlib import import_module
from typing import Any

from wce_lightning.quiet import libraries_quiet

__version__ = "0.3.0"

# These libraries call home unless told not to before they are imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

COMMANDS = {
    "demo": "Run the whole pipeline on generated frames",
    "init": "Copy the experiment files and a Makefile here",
    "audit": "Check a data set and its split for leakage",
    "fit": "Train a model",
    "validate": "Score a run on its validation frames",
    "test": "Score a run on its test frames, or on other data",
    "predict": "Classify frames",
    "cv": "Train and test on every fold",
    "ensemble": "Join cross-validations that share a split, and score them out of fold",
    "compare": "Put runs in one table and test their differences",
    "report": "Write a run's report as one HTML file",
    "doubts": "List the labels most likely to be wrong",
    "saliency": "Score a model's heatmaps against lesion masks or boxes",
    "fewshot": "Score an encoder on few-shot episodes",
    "adapt": "Fit a model to a hospital, from its studies",
    "enroll": "Add classes to a model from a few examples",
    "suggest": "List the frames most worth labelling",
    "scan": "Find lesions in whole studies",
    "query": "Find the moments most like a frame in scanned studies",
    "export": "Write a model as one ONNX file",
}


def __getattr__(name: str) -> Any:
    """Return a command as a function, such as `wce_lightning.predict`. It is imported on first use."""
    if name in ("load", "Model"):
        return getattr(import_module(f"{__name__}.inference.notebook"), name)
    if name not in COMMANDS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    command = getattr(import_module(f"{__name__}.commands.{name}"), name)
    return libraries_quiet()(command)
