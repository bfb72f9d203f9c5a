"""Keeping only the first stages of a timm model."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import ceil
from typing import Any

import torch
from torch import Tensor, nn

BUILD_ERRORS = (RuntimeError, AssertionError, TypeError, IndexError, ValueError, KeyError, AttributeError)


def last_four(stages: int) -> tuple[int, ...]:
    """Return timm's indices of the first `stages` of a network's four stages.

    They count from the end, because timm counts the stem of most CNNs as a stage too.
    """
    return tuple(range(-4, stages - 4))


def stage_indices(create: Callable[[tuple[int, ...]], Any], stages: int) -> tuple[Any, tuple[int, ...]]:
    """Return a model that gives the outputs of its first `stages`, and timm's indices of those outputs.

    `create` builds a model from such indices. A ViT keeps one resolution throughout, so a quarter of its blocks
    counts as a stage.
    """
    with suppress(*BUILD_ERRORS):  # an error means that the model has fewer than four stages
        model = create(last_four(stages))
        reductions = {entry["reduction"] for entry in model.feature_info.info}
        if len(reductions) > 1:
            return model, last_four(stages)
    blocks = len(create((-1,)).feature_info.info)
    last_blocks = {ceil(blocks * stage / 4) - 1 for stage in range(1, stages + 1)}
    indices = tuple(sorted(last_blocks))
    return create(indices), indices


def remove_unused(model: nn.Module, images: Tensor) -> None:
    """Take out the layers that no output depends on, which timm leaves in EfficientNet and others."""
    with torch.inference_mode(False), torch.enable_grad():
        used = _parameters_behind(model(images.clone())[-1])
    for parent, name, child in list(_unused_layers(model, used)):
        setattr(parent, name, nn.Identity())
        if not isinstance(parent, nn.Sequential) and not _runs(model, images):
            setattr(parent, name, child)
    for parameter in model.parameters():
        if id(parameter) not in used:  # DDP would wait for its gradient
            parameter.requires_grad_(False)


def _parameters_behind(output: Tensor) -> set[int]:
    """Return the ids of the parameters that `output` depends on, by walking its autograd graph."""
    seen: set[Any] = set()
    waiting: list[Any] = [output.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {id(node.variable) for node in seen if hasattr(node, "variable")}


def _unused_layers(module: nn.Module, used: set[int]) -> Iterator[tuple[nn.Module, str, nn.Module]]:
    """Yield the outermost layers that have only unused parameters, each after its parent and its name."""
    for name, child in module.named_children():
        own = {id(parameter) for parameter in child.parameters()}
        if own and not own & used and not isinstance(child, nn.ModuleList):
            yield module, name, child
        else:
            yield from _unused_layers(child, used)


@torch.no_grad()
def _runs(model: nn.Module, images: Tensor) -> bool:
    with suppress(*BUILD_ERRORS):
        model(images)
        return True
    return False
