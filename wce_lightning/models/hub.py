"""Backbones named `hf-hub:OWNER/NAME`. A checkpoint holds their description, so opening one fetches nothing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import timm
from timm.models import load_model_config_from_hf

from wce_lightning.errors import InputError

PREFIX = "hf-hub:"
Description = dict[str, Any]  # timm's `architecture`, the `arguments` of that, and the `input` that it expects

_INPUT = ("mean", "std", "input_size", "fixed_input_size")
_STORED: ContextVar[Mapping[str, Description] | None] = ContextVar("stored", default=None)


@contextmanager
def only_from(descriptions: Mapping[str, Description]) -> Iterator[None]:
    """Take hub backbones from `descriptions` while the block runs, and look up none on the hub."""
    token = _STORED.set(descriptions)
    try:
        yield
    finally:
        _STORED.reset(token)


def describe(name: str) -> Description | None:
    """Return what is needed to build the backbone `name` without the hub.

    The result is None if the name does not start with `hf-hub:`, or if `only_from` is in force and lacks the name.
    """
    if not name.startswith(PREFIX):
        return None
    stored = _STORED.get()
    if stored is not None:
        return stored.get(name)
    try:
        settings, architecture, arguments = load_model_config_from_hf(name.removeprefix(PREFIX))
    except Exception as error:  # the hub's errors share no base class
        raise InputError(
            f"Could not fetch the description of {name} ({first_line(error)}). Check that it names a timm model "
            "on the Hugging Face hub, or use timm's own name with --model.weights FILE."
        ) from error
    expected = {key: settings[key] for key in _INPUT if key in settings}
    return {"architecture": architecture, "arguments": arguments, "input": expected}


def create(description: Description, **options: Any) -> Any:
    """Build the described model with random weights, passing `options` on to timm.

    The description may come from a stranger's checkpoint, so settings that could name a file or an address are
    dropped.
    """
    settings = {key: value for key, value in description["input"].items() if key in _INPUT}
    arguments = {key: value for key, value in description["arguments"].items() if not key.startswith("pretrained")}
    build = timm.models.model_entrypoint(description["architecture"])
    return build(pretrained=False, pretrained_cfg=settings or None, **arguments | options)


def first_line(error: Exception) -> str:
    """Return up to 200 characters of an error's first line, or the name of its class if it has no message."""
    lines = str(error).strip().splitlines()
    summary = lines[0] if lines else type(error).__name__
    return summary[:200]
