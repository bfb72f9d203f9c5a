"""A module's arguments as plain values, so that a checkpoint which holds them opens without running code."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from wce_lightning.classes import Classes


def arguments_of(module: object) -> dict[str, Any]:
    """Return the arguments that rebuild `module`. Call it from `__init__`.

    Those are the arguments of the outermost `__init__`. Our own classes pass on whatever they do not take, so for them
    the defaults of the inner ones are kept too, and a later change of a default leaves the checkpoint as it was.
    """
    passes_on = type(module).__module__.startswith("wce_lightning.")
    here = inspect.currentframe()
    frame = here and here.f_back
    found: dict[str, Any] = {}
    while frame and frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is module:
        names, _, keywords, values = inspect.getargvalues(frame)
        own = {name: values[name] for name in names[1:]} | (values[keywords] if keywords else {})
        found = found | own if passes_on else own
        frame = frame.f_back
    return plain_arguments(found)


def plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the plain ones. An object, such as a loss module, is passed again by whoever loads the checkpoint."""
    plain = {}
    for name, value in arguments.items():
        try:
            plain[name] = _plain(value)
        except TypeError:
            continue
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Classes):
        return list(value)
    if is_dataclass(value):
        return {part.name: _plain(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    raise TypeError(type(value))
