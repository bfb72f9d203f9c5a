"""What the words of a command line give, before any parser has seen them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from wce_lightning.arguments.config_text import NAMES, load
from wce_lightning.errors import InputError

CONFIG_FLAGS = ("--config", "-c")


def flags(args: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Yield each flag, with the word that follows it or its `=`."""
    for word, following in zip(args, [*args[1:], "--"], strict=False):
        if word.startswith("--") or word in CONFIG_FLAGS:
            flag, equals, value = word.partition("=")
            if equals:
                yield flag, value
            else:
                yield flag, None if following.startswith("--") else following


def with_names_as_text(args: Sequence[str]) -> list[str]:
    """Return the words with each mapping or list of names as JSON, since the parser would read `010` as 8."""
    words = list(args)
    for place, word in enumerate(args):
        flag, equals, value = word.partition("=")
        name = flag.lstrip("-").rpartition(".")[2].rstrip("+")
        if flag.startswith("--") and name in NAMES:
            value = value if equals else "".join(args[place + 1 : place + 2])
            if value.lstrip().startswith(("{", "[")):
                text = json.dumps(_loaded(f"{name}: {value}", flag)[name], ensure_ascii=False)
                if equals:
                    words[place] = f"{flag}={text}"
                else:
                    words[place + 1] = text
    return words


def read_config_file(file: str) -> dict[str, Any]:
    """Return the settings that a value of `--config` holds or points to."""
    if file.lstrip().startswith("{"):
        return dict(_loaded(file, "--config"))
    try:
        text = Path(file).expanduser().read_text(encoding="utf-8")
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(
            f"The config {file} does not exist. Correct the path; `wce init` writes experiments/."
        ) from error
    except UnicodeError as error:
        raise InputError(f"The config {file} is not UTF-8 text. Save it as UTF-8.") from error
    content = _loaded(text, f"The config {file}")
    if isinstance(content, str):  # jsonargparse takes a lone `name:` for text
        content = yaml.safe_load(text)
    if not content or not isinstance(content, dict):
        raise InputError(f"The config {file} holds no settings. See experiments/ for examples.")
    if empty := [str(name) for name, value in content.items() if value is None]:
        raise InputError(f"In {file}, {empty[0]} has no value. Give it one, or remove the line.")
    return content


def _loaded(text: str, source: str) -> Any:
    try:
        return load(text)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source} is not valid YAML{line}: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {error}") from error
