"""Reading YAML settings so that no block is lost and class names stay as they were typed."""

from collections.abc import Iterator
from typing import Any

import yaml
from jsonargparse import get_loader, set_loader
from yaml import MappingNode, Node, ScalarNode

MODE = "wce"  # jsonargparse's name for this reader
# These settings hold names, of which YAML would read 010 as 8 and no as False.
NAMES = ("label_map", "unseen", "roles", "columns", "sources")
_TEXT, _NULL, _MERGE = (f"tag:yaml.org,2002:{kind}" for kind in ("str", "null", "merge"))


def load(text: str) -> Any:
    """Read YAML as jsonargparse does, but refuse a repeated key, and keep what stands under `NAMES` as text."""
    root = yaml.compose(text, yaml.SafeLoader)
    names = list(_names_in(root, set())) if root else []
    for node in names:
        node.tag = _TEXT
        node.style = '"'
    content = get_loader("yaml")(yaml.serialize(root) if root and names else text)
    # The data module's settings are one flat group, whichever class takes them.
    data = content.get("data") if isinstance(content, dict) else None
    if isinstance(data, dict) and isinstance(data.get("init_args"), dict):
        data |= data.pop("init_args")
    return content


def _names_in(node: Node, visited: set[tuple[int, bool]], named: bool = False) -> Iterator[ScalarNode]:
    """Yield the scalars under a setting of `NAMES`. `named` says that `node` stands under one."""
    if (id(node), named) in visited:  # through an alias
        return
    visited.add((id(node), named))
    if isinstance(node, ScalarNode):
        if named and node.tag != _NULL:
            yield node
    elif isinstance(node, MappingNode):
        _refuse_repeats(node)
        for key, value in node.value:
            if named and isinstance(key, ScalarNode) and key.tag != _MERGE:
                yield key
            setting = str(key.value).rpartition(".")[2].rstrip("+")
            yield from _names_in(value, visited, named or setting in NAMES)
    else:
        for item in node.value:
            yield from _names_in(item, visited, named)


def _refuse_repeats(mapping: MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        name = str(key.value)
        line = key.start_mark.line + 1
        if name in lines and key.tag != _MERGE:
            where = f"on lines {lines[name]} and {line}" if lines[name] != line else "twice"
            raise yaml.YAMLError(f"{name} is given {where}, and the first would be lost. Join the two.")
        lines[name] = line


set_loader(MODE, load, (yaml.YAMLError,))
