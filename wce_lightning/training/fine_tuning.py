"""Starting from the weights of an earlier run, and what that run's frames then mean for this one's test."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.inference.trained_model import Origin, TrainedModel
from wce_lightning.models.network import Network
from wce_lightning.names import folded


def is_run(weights: str) -> bool:
    """Whether this is a run folder or a checkpoint of ours, and not only a backbone's weights."""
    if Path(weights).expanduser().is_dir():
        return True
    try:
        read_checkpoint(weights)
    except InputError:
        return False
    return True


def take_over(network: Network, classes: Sequence[str], earlier: TrainedModel, run: str) -> list[str]:
    """Copy what surrounds the backbone: the whitening, and the head's rows for classes of the same name."""
    theirs, said = earlier.network.state_dict(), []
    if earlier.network.whitening and not network.whitening:
        raise InputError(
            f"{run} learnt on whitened colours, and this recipe has none. Fine-tune it with its own recipe, such as "
            "fast.yaml."
        )
    for name, part in network.named_children():
        own = part.state_dict(prefix=f"{name}.")
        fits = own and all(key in theirs and theirs[key].shape == tensor.shape for key, tensor in own.items())
        if fits and name not in ("encoder", "classifier"):
            part.load_state_dict({key.removeprefix(f"{name}."): theirs[key] for key in own})
            said.append(f"Kept its {name.replace('_', ' ')}.")
    head, old = network.classifier, earlier.network.classifier
    if head is not None:
        same = []
        if isinstance(head, nn.Linear) and isinstance(old, nn.Linear) and head.in_features == old.in_features:
            rows = {folded(name): row for row, name in enumerate(earlier.classes[: old.out_features])}
            same = [name for name in classes if folded(name) in rows]
            for new, before in zip(head.parameters(), old.parameters(), strict=True):
                for name in same:
                    new.detach()[classes.index(name)] = before.detach()[rows[folded(name)]]
        fresh = [name for name in classes if name not in same]
        said += [f"Kept its head's rows for {first_few(same, 20)}."] if same else []
        said += [f"The head starts afresh for {first_few(fresh, 20)}."] if fresh else []
    return said


def leaked_frames(origin: Origin, earlier: Origin, tested: np.ndarray) -> int:
    """A copy that is also among this run's training frames is the data's own leak, which its verdict reports."""
    return int(np.isin(tested, np.setdiff1d(earlier.seen, origin.seen)).sum())


def inherited(origin: Origin, earlier: Origin | None, tested: np.ndarray) -> Origin:
    """`origin`, for weights that the frames of `earlier` shaped too. `tested` are the test frames' digests."""
    if earlier is None:
        return origin
    if leaked := leaked_frames(origin, earlier, tested):
        verdict = (
            f"This test leaks: the starting weights were trained on {leaked:,} of its {len(tested):,} frames, so its "
            f"scores will not hold on new patients.{f' {origin.verdict}' * origin.leaks}"
        )
        origin = replace(origin, verdict=verdict, leaks=True)
    return replace(origin, seen=torch.cat([origin.seen, earlier.seen.cpu()]).unique())
