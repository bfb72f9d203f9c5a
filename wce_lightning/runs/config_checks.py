"""What jsonargparse lets through: a setting left empty, and a stranger's config that names code to run."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import NoneType
from typing import Any, get_args

import jsonargparse
from jsonargparse import Namespace
from pytorch_lightning import callbacks

from wce_lightning.arguments.signatures import parameters
from wce_lightning.errors import InputError

# These take no path and no address.
_HARMLESS = (
    callbacks.EarlyStopping,
    callbacks.GradientAccumulationScheduler,
    callbacks.Timer,
    callbacks.EMAWeightAveraging,
    callbacks.StochasticWeightAveraging,
    callbacks.WeightAveraging,
)
_TRUSTED = (
    "wce_lightning.training",
    "wce_lightning.losses",
    *(f"{module}.{kind.__name__}" for kind in _HARMLESS for module in (callbacks.__name__, kind.__module__)),
)
_WRITERS = ("wce_lightning.training.callbacks",)


def refuse_empty_values(values: Namespace, owner: type, section: str, set_later: Collection[str] = ()) -> None:
    """Refuse `name:` with nothing after it, which jsonargparse takes as None whatever the parameter's type."""
    for name, parameter in parameters(owner, section).items():
        key = name.removeprefix(f"{section}.")
        optional = parameter.default is None or NoneType in get_args(parameter.annotation)
        if key in values and values[key] is None and not optional and key not in set_later:
            raise InputError(f"{name} has no value. Give it one, or remove the line.")


@contextmanager
def trusted_classes_only(stored: Mapping[str, Any], file: Path) -> Iterator[None]:
    """Let the parser import only this package's methods and Lightning's harmless callbacks."""
    for path in class_paths(stored):
        if not f"{path}.".startswith(tuple(f"{trusted}." for trusted in _TRUSTED)):
            raise InputError(
                f"{file} names the class {path}, and a run folder may come from anyone. "
                f"If you trust it, put --config {file} before the other flags."
            )
    # The deny list also covers the other ways to name code. jsonargparse has no call that lifts it again.
    policy = jsonargparse._common.parsing_settings
    before = dict(policy)
    jsonargparse.set_parsing_settings(import_path_denylist=["*", *_WRITERS], import_path_allowlist=list(_TRUSTED))
    try:
        yield
    finally:
        policy.update(before)


def class_paths(value: Any) -> Iterator[Any]:
    """Yield every `class_path` in nested settings."""
    if isinstance(value, list):
        for item in value:
            yield from class_paths(item)
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            if str(key).endswith("class_path"):
                yield inner
            else:
                yield from class_paths(inner)
