"""Command lines through jsonargparse, with mistakes reported as one message."""

import inspect
import os
import re
from argparse import ArgumentError
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

import docstring_parser
from jsonargparse import ArgumentParser, Namespace

from wce_lightning.arguments.config_text import MODE
from wce_lightning.arguments.mistakes import alternatives, explain, root_cause
from wce_lightning.arguments.words import CONFIG_FLAGS, option_values, read_config_file, with_names_as_text
from wce_lightning.errors import InputError, WCEError

PathLike = str | Path
PARSER_OPTIONS: dict[str, Any] = {"exit_on_error": False, "allow_abbrev": False}


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    """One path or several, made absolute without following links."""
    several = [given] if isinstance(given, PathLike) else given
    return [Path(os.path.abspath(os.path.expanduser(path))) for path in several]


def parse(parser: ArgumentParser, args: Sequence[str], types: Mapping[str, Any]) -> Namespace:
    """`types` gives the settings' types by name, to say what a refused value should have been."""
    for file in option_values(args, *CONFIG_FLAGS) if "config" in types else ():
        read_config_file(file)  # jsonargparse would not name the file
    words = with_names_as_text(args)
    try:
        return parser.parse_args(words)
    except ArgumentError as error:
        if isinstance(cause := root_cause(error), WCEError):
            raise cause from None
        names = dict.fromkeys(name.lstrip("-") for action in parser._actions for name in action.option_strings)
        message = explain(error, words, {name: None for name in names if not name.endswith("+")} | dict(types))
        raise InputError(f"{message} See `{parser.prog} --help`.") from error


def call_with(function: Callable[..., Any], args: Sequence[str]) -> Any:
    """Run `function` as a command: keyword-only parameters are flags, and its docstring is the help."""
    doc = docstring_parser.parse(function.__doc__ or "")
    helps = {param.arg_name: param.description for param in doc.params}
    parser = ArgumentParser(
        prog=f"wce {function.__name__}", description=doc.short_description, parser_mode=MODE, **PARSER_OPTIONS
    )
    keys, types = {}, {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:  # which takes such words from Python
            continue
        keys[name] = re.sub("^(data|wandb)_", r"\1.", name)
        options: dict[str, Any] = _options(parameter.annotation) | {"help": helps[name]}
        types[keys[name]] = options.get("type")
        required = parameter.default is parameter.empty
        if not required:
            options["default"] = list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default
        if parameter.kind is parameter.KEYWORD_ONLY:
            parser.add_argument(f"--{keys[name]}", required=required, **options)
        else:
            options |= {} if required else {"nargs": "?"}
            parser.add_argument(name, **options)
    values = parse(parser, args, types)
    return function(**{name: values.get(key) for name, key in keys.items()})


def _options(annotation: Any) -> dict[str, Any]:
    """Text and paths get no type, so that a class called `10` or `null` is not read as YAML."""
    if annotation is bool:
        return {"action": "store_true"}
    kinds = alternatives(annotation)
    for kind in kinds:
        if get_origin(kind) is Sequence:
            return _options(get_args(kind)[0]) | {"nargs": "+"}
    return {} if set(kinds) <= {str, Path, NoneType} else {"type": annotation}
