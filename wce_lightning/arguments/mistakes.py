"""jsonargparse reports on every type that it tried. This keeps the setting, the root cause and one guess."""

import re
from argparse import ArgumentError
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pkgutil import resolve_name

from jsonargparse import ArgumentParser

from wce_lightning.arguments.signatures import parameters
from wce_lightning.errors import InputError, WCEError

_UNKNOWN = re.compile(
    r"Option '(.+)' is not|Group '(.+)' does not accept option '(.+)'|unrecognized arguments: --([^ =]+)"
)
_TYPES = {
    "bool": "true or false",
    "int": "an integer",
    "float": "a float",
    "str": "text",
    "NoneType": "null",
    "list": "a list",
    "dict": "a mapping",
}


def root_cause(error: BaseException) -> BaseException:
    """Return the error that started a chain, or the first in it that is already one of ours."""
    while error.__cause__ and not isinstance(error, WCEError):
        error = error.__cause__
    return error


@contextmanager
def explained(
    parser: ArgumentParser, file_of: Callable[[str], object] = lambda name: None, classes: Iterable[str] = ()
) -> Iterator[None]:
    """Turn the parser's error into one line.

    `file_of` returns the file that gave a setting, if one did. `classes` are the names to guess a mistyped class from.
    """
    try:
        yield
    except ArgumentError as error:
        cause = root_cause(error)
        if isinstance(cause, WCEError):
            raise cause from None
        flags = [flag.strip("-+") for action in parser._actions for flag in action.option_strings]
        setting, message = _mistake(error, flags, classes)
        file = file_of(setting)
        where = f"{file}: " if file else ""
        raise InputError(f"{where}{message} See `{parser.prog} --help`.") from error


def _mistake(error: BaseException, flags: list[str], classes: Iterable[str]) -> tuple[str, str]:
    """Return the name of the setting that is at fault, if it is known, and what is wrong."""
    cause = " ".join(str(root_cause(error)).split()).rstrip(".")
    keys = list(dict.fromkeys(re.findall(r'Parser key "(.+?)"', str(error))))
    setting = ".".join(keys)
    chosen = re.findall(r"Problem with given class_path '(.+?)'", str(error))
    if unknown := _UNKNOWN.match(cause):
        name = ".".join([*keys, *filter(None, unknown.groups())])
        if name.startswith("trainer.") and "device" in flags:
            return name, f"There is no setting {name}: this command runs no Trainer. Choose the device with --device."
        own = list(parameters(resolve_name(chosen[-1]), setting)) if chosen else []
        return name, f"There is no setting {name}.{_guess(name, [*flags, *own])}"
    if not setting:
        return "", f"{cause[:1].upper()}{cause[1:]}."
    if "Got value:" in cause:
        return setting, f'Setting "{setting}": Expected {_expected(error)}. {cause[cause.index("Got value:") :]}.'
    if isinstance(root_cause(error), ImportError | AttributeError) or "dot import path" in cause:
        typed = chosen[-1] if chosen else cause.rpartition(" ")[2]
        return setting, f'Setting "{setting}": {typed} cannot be used ({cause}).{_guess(typed, classes)}'
    return setting, f'Setting "{setting}": {cause}.'


def _expected(error: BaseException) -> str:
    """Return in words the types that the innermost setting takes."""
    while error.__cause__ and "Parser key" in str(error.__cause__):
        error = error.__cause__
    words = []
    for kind in re.findall(r"Expected an? (.+?)(?:\. Got value.*)?$", str(error), re.MULTILINE):
        if choices := re.search(r"Literal\[(.+)\]", kind):
            words.append("one of " + choices[1].replace("'", ""))
        else:
            name = kind.removeprefix("<class '").removesuffix("'>")
            words.append(_TYPES.get(name, name))
    return " or ".join(dict.fromkeys(words)) or "another value"


def _guess(name: str, names: Iterable[str]) -> str:
    """Go by the last part of a name, and prefer the section that was typed."""
    section, _, leaf = name.rpartition(".")
    ranked = sorted(names, key=lambda other: (other.rpartition(".")[0] == section, -len(other)))
    leaves = {other.rpartition(".")[2]: other for other in ranked}
    close = get_close_matches(leaf, leaves, 1)
    return f" Did you mean {leaves[close[0]]}?" if close else ""
