"""The arguments of `wce.fit` and `wce.cv`, as layers of settings."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields, is_dataclass
from enum import Enum
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import numpy as np

from wce_lightning.arguments import PathLike
from wce_lightning.errors import InputError
from wce_lightning.runs.layers import Layer, Values, read_words

Config = PathLike | Mapping[str, Any]
Section = type | str | Mapping[str, Any]
_ABOUT_A_CLASS = ("class_path", "init_args", "dict_kwargs")


class PythonValues(ExitStack):
    """Turns Python's values into the plain ones that a run can store. Use the layers within its `with` block.

    A class becomes its import path. While the block lasts, that path leads to it wherever it was defined.
    """

    def layers(
        self, words: Sequence[Any], config: Config | Sequence[Config] | None, settings: Mapping[str, Any]
    ) -> list[Layer]:
        """Return the layers of a call: `config`, then the words, then the single `settings`."""
        if any(isinstance(word, Mapping | type) for word in words):
            raise InputError("Give settings by keyword, such as config={...} or model=MyTask.")
        layers = [*self.configs(config), *read_words(words)]
        for name, value in settings.items():
            dotted = re.sub("^(model|data|trainer|wandb)_", r"\1.", name)
            layers.append(Values(self._tree({dotted: value})))
        return layers

    def configs(self, given: Config | Sequence[Config] | None) -> list[Layer]:
        """Return a layer for each of one or several files and mappings."""
        several = [given] if isinstance(given, str | os.PathLike | Mapping) else given or []
        return [
            Values(self._tree(one), is_config=True) if isinstance(one, Mapping) else Values.read(one) for one in several
        ]

    def _tree(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return settings in the parser's form, in which only the model's stand under `init_args`."""
        given = dict(settings)
        given.pop("format", None)  # of a stored config that the caller loaded
        for name in [name for name in given if name.startswith(("model.", "data."))]:
            section, _, inner = name.partition(".")
            given[section] = {**_as_mapping(section, given.get(section, {})), inner: given.pop(name)}
        if "model" in given:
            model = _as_mapping("model", given["model"])
            loose = {
                name.removeprefix("init_args."): model.pop(name) for name in [*model] if name not in _ABOUT_A_CLASS
            }
            given["model"] = {**model, "init_args": {**model.get("init_args", {}), **loose}}
        if "data" in given:
            data = _as_mapping("data", given["data"])
            inner_settings = data.pop("init_args", {})
            given["data"] = data | inner_settings
        return {name: self._plain(value, name) for name, value in given.items()}

    def _plain(self, value: Any, name: str) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if isinstance(value, Enum):
            return value.name
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, type):
            return self._path_of(value)
        if is_dataclass(value):
            value = {part.name: getattr(value, part.name) for part in fields(value)}
        if isinstance(value, Mapping):
            return {str(key): self._plain(inner, f"{name}.{key}") for key, inner in value.items()}
        if isinstance(value, list | tuple | range):
            return [self._plain(item, name) for item in value]
        raise _unstorable(name, value)

    def _path_of(self, kind: type) -> str:
        module = sys.modules.get(kind.__module__)
        if module is None:
            raise InputError(f"{kind.__name__} belongs to no module. Define it in a notebook, a script or a module.")
        if getattr(module, kind.__name__, None) is not kind:  # it was made in a function, or defined again since
            self.enter_context(patch.object(module, kind.__name__, kind, create=True))
        return f"{kind.__module__}.{kind.__name__}"


def only_in_this_process(class_path: str) -> bool:
    """Tell whether a new process could not import a class, as for one of a notebook, a script or a function."""
    kind = resolve_name(class_path)
    has_file = hasattr(sys.modules[kind.__module__], "__file__")
    return kind.__module__ == "__main__" or "<locals>" in kind.__qualname__ or not has_file


def _as_mapping(section: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if section == "data" and isinstance(value, str | os.PathLike | list | tuple):
        return {"root": value}
    if isinstance(value, type | str):
        return {"class_path": value}
    raise _unstorable(section, value)


def _unstorable(name: str, value: object) -> InputError:
    kind = type(value).__name__
    return InputError(
        f"{name.replace('.init_args', '')} holds an object of {kind}, which a run cannot store. "
        f'Give its class instead, as {{"class_path": {kind}, "init_args": {{...}}}}.'
    )
