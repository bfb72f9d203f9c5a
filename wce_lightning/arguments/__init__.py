"""Command lines through jsonargparse, with mistakes reported as one message."""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import docstring_parser
from jsonargparse import ArgumentParser

from wce_lightning.arguments.config_text import MODE
from wce_lightning.arguments.mistakes import explained
from wce_lightning.arguments.words import with_names_as_text

PathLike = str | Path
PARSER_OPTIONS: dict[str, Any] = {"exit_on_error": False, "allow_abbrev": False}


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return one path or several as a list, made absolute without following links."""
    several = [given] if isinstance(given, PathLike) else given
    return [Path(os.path.abspath(os.path.expanduser(path))) for path in several]


def call_with(function: Callable[..., Any], args: Sequence[str], given: Mapping[str, Any] | None = None) -> Any:
    """Run `function` as a command: keyword-only parameters are flags, and its docstring is the help.

    `given` has values for its parameters. Those that are not their defaults win over `args`.
    """
    doc = docstring_parser.parse(function.__doc__ or "")
    helps = {param.arg_name: param.description for param in doc.params}
    parser = ArgumentParser(
        prog=f"wce {function.__name__}", description=doc.short_description, parser_mode=MODE, **PARSER_OPTIONS
    )
    keys, parameters = {}, inspect.signature(function).parameters
    for name, parameter in parameters.items():
        if parameter.kind is not parameter.VAR_POSITIONAL:  # which takes such words from Python
            keys[name] = _add_argument(parser, parameter, helps[name])
    with explained(parser):
        values = parser.parse_args(with_names_as_text(args))
    arguments = {name: values.get(key) for name, key in keys.items()}
    for name, value in (given or {}).items():
        if parameters[name].kind is inspect.Parameter.KEYWORD_ONLY and value != parameters[name].default:
            arguments[name] = value
    return function(**arguments)


def _add_argument(parser: ArgumentParser, parameter: inspect.Parameter, text: str | None) -> str:
    """Add a function's parameter to its parser, and return its name there."""
    key = re.sub("^(data|wandb)_", r"\1.", parameter.name)
    options: dict[str, Any] = _options(parameter.annotation) | {"help": text}
    required = parameter.default is parameter.empty
    if not required:
        options["default"] = list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default
    if parameter.kind is parameter.KEYWORD_ONLY:
        parser.add_argument(f"--{key}", required=required, **options)
        return key
    if not required:
        options["nargs"] = "?"
    parser.add_argument(parameter.name, **options)
    return key


def _options(annotation: Any) -> dict[str, Any]:
    """Text and paths get no type, so that a class called `10` or `null` is not read as YAML."""
    if annotation is bool:
        return {"action": "store_true"}
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    for kind in kinds:
        if get_origin(kind) is Sequence:
            return _options(get_args(kind)[0]) | {"nargs": "+"}
    return {} if set(kinds) <= {str, Path, NoneType} else {"type": annotation}
