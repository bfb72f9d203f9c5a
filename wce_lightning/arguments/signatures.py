"""The settings that a class takes, from its signature."""

import inspect
from dataclasses import is_dataclass
from inspect import Parameter


def parameters(owner: type, section: str) -> dict[str, Parameter]:
    """Return what a class takes, by dotted name, with what it passes on as `**kwargs` and a dataclass's fields."""
    found: dict[str, Parameter] = {}
    for kind in owner.__mro__[:-1]:
        if "__init__" not in vars(kind):
            continue
        _, *own = inspect.signature(vars(kind)["__init__"]).parameters.values()
        for one in own:
            if one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL):
                continue
            name = f"{section}.{one.name}"
            found.setdefault(name, one)
            if isinstance(one.annotation, type) and is_dataclass(one.annotation):
                found = parameters(one.annotation, name) | found
        if not any(one.kind is one.VAR_KEYWORD for one in own):
            break
    return found
