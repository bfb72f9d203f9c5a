"""Reading a layer's output while a network runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn


@contextmanager
def tapped(layer: nn.Module, read: Callable[[Any], Tensor], *, inputs: bool = False) -> Iterator[list[Tensor]]:
    """Record a layer's outputs while the block runs.

    Each call of the layer appends `read(output)` to the list that is yielded. With `inputs`, `read` gets the layer's
    first input instead.
    """
    values: list[Tensor] = []
    if inputs:
        handle = layer.register_forward_pre_hook(lambda _, given: values.append(read(given[0])))
    else:
        handle = layer.register_forward_hook(lambda _, given, output: values.append(read(output)))
    with handle:
        yield values
