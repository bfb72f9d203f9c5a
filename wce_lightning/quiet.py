"""Keeping the libraries' banners, tips and warnings out of a notebook, for the length of one call."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LIBRARIES = (
    "albumentations",
    "huggingface_hub",
    "jsonargparse",
    "lightning",
    "lightning_fabric",
    "lightning_utilities",
    "matplotlib",
    "numpy",
    "onnx",
    "onnx_ir",
    "onnxscript",
    "pandas",
    "PIL",
    "pytorch_lightning",
    "scipy",
    "sklearn",
    "timm",
    "torch",
    "torchmetrics",
    "torchvision",
    "wandb",
)
# A library's warning is put down to the line that called it, which may be ours or the standard library's.
_WARNING_MODULES = rf"({'|'.join(_LIBRARIES)}|wce_lightning|contextlib|copyreg)(\.|$)"


@contextmanager
def libraries_quiet() -> Iterator[None]:
    """Let the libraries report only errors. A user's own loggers and warnings are untouched, and all is put back."""
    inner = [name for name in list(logging.root.manager.loggerDict) if name.partition(".")[0] in _LIBRARIES]
    levels = {logger: logger.level for logger in map(logging.getLogger, {*_LIBRARIES, *inner})}
    try:
        for logger, level in levels.items():
            logger.setLevel(max(level, logging.ERROR))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=_WARNING_MODULES)
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
