"""Command lines through jsonargparse, with mistakes reported as one message."""

import inspect
import os
import re
from argparse import ArgumentError
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import docstring_parser
from jsonargparse import ArgumentParser, Namespace

from wce_lightning.errors import InputError

PathLike = str | Path
PARSER_OPTIONS: dict[str, Any] = {"exit_on_error": False, "allow_abbrev": False}


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    """One path or several, made absolute without following links."""
    several = [given] if isinstance(given, PathLike) else given
    return [Path(os.path.abspath(os.path.expanduser(path))) for path in several]


def parse(parser: ArgumentParser, args: Sequence[str], more_names: Sequence[str] = ()) -> Namespace:
    """`more_names` are settings that the parser learns of only with the model's class."""
    try:
        return parser.parse_args(list(args))
    except ArgumentError as error:
        text = " ".join(str(error).split())
        # jsonargparse wraps the cause in a report on the model's type, which may also be None.
        text = re.sub(r"Does not validate .* class_path '[\w.]+': (.*) - Expected a <class 'NoneType'>.*", r"\1", text)
        text = re.sub(r"<class '(\w+)'>", r"\1", text.replace('Parser key "model": Parser key "', 'Parser key "model.'))
        names = {name.lstrip("-") for action in parser._actions for name in action.option_strings} | set(more_names)
        typed = re.search(r"(?:[Uu]nrecognized arguments: -*|(?:option|key|Option|Key) ')([\w.-]+)'?(?! is req)", text)
        leaves = {name.rpartition(".")[2]: name for name in sorted(names, reverse=True)}
        close = typed and get_close_matches(typed[1].rpartition(".")[2], leaves, 1)
        guess = f" Did you mean {leaves[close[0]]}?" if typed and close and close[0] not in text.split("'") else ""
        raise InputError(f"{text.rstrip('.')}.{guess} See `{parser.prog} --help`.") from error


def call_with(function: Callable[..., Any], args: Sequence[str]) -> Any:
    """Run `function` as a command: keyword-only parameters are flags, and its docstring is the help."""
    doc = docstring_parser.parse(function.__doc__ or "")
    helps = {param.arg_name: (param.description or "").replace("%", "%%") for param in doc.params}
    parser = ArgumentParser(prog=f"wce {function.__name__}", description=doc.short_description, **PARSER_OPTIONS)
    keys = {}
    for name, parameter in inspect.signature(function).parameters.items():
        keys[name] = re.sub("^data_", "data.", name)
        options: dict[str, Any] = _options(parameter.annotation) | {"help": helps[name]}
        required = parameter.default is parameter.empty
        if not required:
            options["default"] = list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default
        if parameter.kind is parameter.KEYWORD_ONLY:
            parser.add_argument(f"--{keys[name]}", required=required, **options)
        else:
            options |= {} if required else {"nargs": "?"}
            parser.add_argument(name, **options)
    values = parse(parser, args)
    return function(**{name: values.get(key) for name, key in keys.items()})


def _options(annotation: Any) -> dict[str, Any]:
    """Text and paths get no type, so that a class called `10` or `null` is not read as YAML."""
    if annotation is bool:
        return {"action": "store_true"}
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    for kind in kinds:
        if get_origin(kind) is Sequence:
            return _options(get_args(kind)[0]) | {"nargs": "+"}
    return {} if set(kinds) <= {str, Path, NoneType} else {"type": annotation}
