"""What was asked for, as layers of settings. Later layers win.

Defaults are added, and required settings asked for, only once all layers are in.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jsonargparse
from jsonargparse import ArgumentParser, Namespace

from wce_lightning.arguments.words import CONFIG_FLAGS, flags, read_config_file, with_names_as_text
from wce_lightning.errors import InputError
from wce_lightning.runs.changes import flatten
from wce_lightning.storage.migrations.settings import is_stored_config, migrated_config
from wce_lightning.storage.run_folder import undamaged


@dataclass(frozen=True)
class Values:
    """Settings as nested plain values. `is_config` marks an experiment or an overlay, and `file` is where it lies."""

    tree: Mapping[str, Any]
    is_config: bool = False
    file: Path | None = None

    @classmethod
    def read(cls, config: str | Path) -> Self:
        """Read a value of `--config`. Settings that a run stored are brought to today's format."""
        content = read_config_file(str(config))
        if is_stored_config(content):
            with undamaged(Path(config)):
                content = migrated_config(content, config)
        is_inline = str(config).lstrip().startswith("{")
        return cls(content, is_config=True, file=None if is_inline else Path(config).expanduser())

    def get(self, name: str) -> Any:
        """Return what this layer gives a dotted name, or None."""
        return flatten(self.tree).get(name)

    def added_to(self, config: Namespace, parser: ArgumentParser) -> Namespace:
        """Return `config` with this layer on top."""
        with ExitStack() as stack:
            if self.file:  # a file that it points to is found beside it
                stack.enter_context(jsonargparse.Path(self.file.absolute()).relative_path_context())
            return parser.parse_object(deepcopy(dict(self.tree)), config, defaults=False, _skip_validation=True)


@dataclass(frozen=True)
class Flags:
    """Flags as a user typed them. Only the parser knows their types."""

    words: Sequence[str]
    is_config = False
    file = None

    def get(self, name: str) -> Any:
        """Return the last word given for a dotted name, True for a bare flag, or None."""
        found = [True if value is None else value for flag, value in flags(self.words) if flag == f"--{name}"]
        return found[-1] if found else None

    def added_to(self, config: Namespace, parser: ArgumentParser) -> Namespace:
        """Return `config` with this layer on top."""
        return parser.parse_args(with_names_as_text(self.words), config, defaults=False, _skip_validation=True)


Layer = Values | Flags


def read_words(args: Iterable[object]) -> list[Layer]:
    """Return the layers of a command line: each config, and the flags that stand between them."""
    layers: list[Layer] = []
    pending: list[str] = []
    words = map(str, args)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in CONFIG_FLAGS:
            # The data module's settings are one flat group, whichever class takes them.
            pending.append(word.replace("--data.init_args.", "--data.", 1))
            continue
        file = value if equals else next(words, "")
        if not file or file.startswith("--"):
            raise InputError(f"{flag} needs a file, such as experiments/dscl.yaml.")
        if pending:
            layers.append(Flags(pending))
            pending = []
        layers.append(Values.read(file))
    return [*layers, Flags(pending)] if pending else layers


def last_given(layers: Sequence[Layer], name: str) -> Any:
    """Return what the last layer that names a setting gives it, or None. It is known before there is a parser."""
    values = (layer.get(name) for layer in reversed(layers))
    return next((value for value in values if value is not None), None)
