"""The `wce` command. It imports only the command that is called, so that help is instant."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from io import TextIOWrapper

from wce_lightning import COMMANDS, __version__
from wce_lightning.errors import InputError, Stopped, WCEError

_IMPORTS = "WCE_IMPORT"  # hands --import on to the processes that a command starts


def main(args: Sequence[str] | None = None) -> int:
    """Run the command that `args` name, and return its exit code. By default they are this process's."""
    words = [str(word) for word in (sys.argv[1:] if args is None else args)]
    if isinstance(sys.stdout, TextIOWrapper):  # a name that the terminal cannot show must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
    debug = "--debug" in words
    modules, others = _take_imports([word for word in words if word != "--debug"])
    name, *rest = others or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else _usage())
        return 0
    try:
        with _plain_failures(), _quiet_libraries(not debug):
            if name not in COMMANDS:
                close = get_close_matches(name, COMMANDS, 1)
                guess = f" Did you mean {close[0]}?" if close else ""
                raise InputError(f"There is no command called {name!r}.{guess} `wce --help` lists them.")
            with _imported(modules):
                import_module(f"wce_lightning.commands.{name}").main(rest)
    except WCEError as error:
        if debug:
            raise
        print(f"{'Stopped' if isinstance(error, Stopped) else 'Error'}: {error}", file=sys.stderr)
        return error.exit_code
    return 0


def _usage() -> str:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: wce COMMAND [--help] [--debug] [--import MODULE] ...\n\n"
        "Lesion recognition in capsule endoscopy. Research software, not a medical device.\n\n"
        f"{commands}\n\n--debug shows tracebacks and library warnings.\n"
        "--import runs a module of yours first, so that a model with your own classes opens."
    )


def _take_imports(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the modules that `--import` names, and the other words."""
    modules, others = [], []
    left = iter(words)
    for word in left:
        flag, equals, value = word.partition("=")
        if flag == "--import":
            modules.append(value if equals else next(left, ""))
        else:
            others.append(word)
    return modules, others


@contextmanager
def _imported(modules: Sequence[str]) -> Iterator[None]:
    """Import the user's modules, here and in the processes that the block starts."""
    inherited = os.environ.get(_IMPORTS, "").split()
    names = [*inherited, *(module.removesuffix(".py") for module in modules)]
    if names and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    for name in names:
        try:
            import_module(name)
        except (ImportError, TypeError, ValueError) as error:
            raise InputError(f"--import {name} failed: {error}. Name a module that is here or installed.") from error
    os.environ[_IMPORTS] = " ".join(names)
    try:
        yield
    finally:
        os.environ[_IMPORTS] = " ".join(inherited)


@contextmanager
def _plain_failures() -> Iterator[None]:
    """Turn signals and errors of the system into our own, which have one message."""

    def terminate(number: int, _: object) -> None:
        raise Stopped("Finished results are intact.", number)

    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except KeyboardInterrupt as error:
        raise Stopped("Finished results are intact.", signal.SIGINT) from error
    except OSError as error:
        raise WCEError(f"{error}. Check the path, its permissions and the free space.") from error
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _quiet_libraries(quiet: bool) -> Iterator[None]:
    """The process is the command's own, so all warnings and log lines are hidden, whoever they come from."""
    before = logging.root.manager.disable
    with warnings.catch_warnings(action="ignore" if quiet else None):
        logging.disable(logging.WARNING if quiet else before)
        try:
            yield
        finally:
            logging.disable(before)
