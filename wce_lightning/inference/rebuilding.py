"""From a checkpoint back to its network, a user's own included. A checkpoint never causes an import."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from typing import Any

from torch import Tensor, nn

from wce_lightning.errors import InputError
from wce_lightning.models import hub
from wce_lightning.models.backbones import Backbone, hub_descriptions
from wce_lightning.models.network import KNOWN_NETWORKS, Architecture, Network, qualified_name

BuiltBy = tuple[str, dict[str, Any]]  # a task's qualified name, and its hyperparameters
KNOWN_TASKS: dict[str, Callable[[dict[str, Any]], Network]] = {}  # each builds its network from hyperparameters

_ARCHITECTURE = "wce.Architecture"


def describe(network: Network) -> dict[str, Any]:
    """Return the entries of a checkpoint's record that `rebuild` reads."""
    own = None
    if type(network) is not Network:
        own = {"class": qualified_name(type(network))}
        with suppress(TypeError):  # then only its task can build it
            own["given"] = _plain(network.given)
    return {
        "architecture": asdict(network.architecture),
        "network": own,
        "layout": _layout(network),
        "hub": hub_descriptions(network),
    }


def offline(record: Mapping[str, Any]) -> AbstractContextManager[None]:
    """Build what a checkpoint names within this block, and no `hf-hub:` name in it is looked up."""
    return hub.only_from(record["hub"] | record.get("augmentor", {}).get("hub", {}))


def rebuild(record: Mapping[str, Any], weights: Mapping[str, Tensor], name: str) -> Network:
    """Build the network and load its weights.

    The task is asked only if the network's own class, with its arguments, is not what was saved.
    """
    own, (task, hyper_parameters) = record["network"], record["built_by"] or ("", {})
    if own and own["class"] not in KNOWN_NETWORKS and task not in KNOWN_TASKS:
        raise _unknown(name, own["class"])
    is_users = bool(task) and not task.startswith("wce_lightning.")
    with offline(record):
        network = None
        if not own:
            network = Network(Architecture(**record["architecture"]))
        elif own["class"] in KNOWN_NETWORKS and "given" in own:
            args, kwargs = _restored(own["given"])
            network = KNOWN_NETWORKS[own["class"]](*args, **kwargs)
        if network is not None and record["layout"] in (None, _layout(network)):
            try:
                network.load_state_dict(weights)
                return network
            except RuntimeError:
                if not is_users:
                    raise
        if task not in KNOWN_TASKS:
            raise _unknown(name, task) if is_users else _altered(name)
        network = KNOWN_TASKS[task](hyper_parameters)
    network.load_state_dict(weights)
    return network


def _unknown(name: str, kind: str) -> InputError:
    module, _, short = kind.partition(".<locals>")[0].rpartition(".")
    remedy = f"Run the code that defines {short} first"
    if module != "__main__":
        remedy = f"Import {module} first: `import {module}` in Python, or `--import {module}` on the command line"
    return InputError(f"{name} holds a network that {kind} builds, and a checkpoint never imports code. {remedy}.")


def _altered(name: str) -> InputError:
    return InputError(
        f"{name} holds a network whose layers were changed after it was built. Make the change in the __init__ of "
        "a subclass of the task or of Network, so that it can be built again."
    )


def _layout(module: nn.Module) -> dict[str, Any]:
    """The kinds of layer outside the backbones. Weights alone do not show a head's activation functions."""
    return {
        name: [type(child).__name__, {} if isinstance(child, Backbone) else _layout(child)]
        for name, child in module.named_children()
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Architecture):
        return {_ARCHITECTURE: asdict(value)}
    if type(value) is dict:
        return {_plain(key): _plain(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"A checkpoint cannot hold a {type(value).__name__}.")


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        if _ARCHITECTURE in value:
            return Architecture(**value[_ARCHITECTURE])
        return {key: _restored(inner) for key, inner in value.items()}
    return type(value)(map(_restored, value)) if isinstance(value, list | tuple) else value
