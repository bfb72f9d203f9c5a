"""Starting from the weights of an earlier run."""

from pathlib import Path

from torch import nn

from wce_lightning.classes import Classes
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.models.network import Network


def is_run(weights: str) -> bool:
    """Tell whether this is a run folder or a checkpoint of ours, and not only a backbone's weights."""
    if Path(weights).expanduser().is_dir():
        return True
    try:
        read_checkpoint(weights)
    except InputError:
        return False
    return True


def take_over(network: Network, classes: Classes, earlier: TrainedModel, run: str) -> list[str]:
    """Copy what surrounds the backbone: the whitening, and the head's rows for classes of the same meaning.

    Return sentences that say what was kept.
    """
    theirs, said = earlier.network.state_dict(), []
    if earlier.network.whitening and not network.whitening:
        raise InputError(
            f"{run} learnt on whitened colours, and this recipe has none. Fine-tune it with its own recipe, such as "
            "fast.yaml."
        )
    for name, part in network.named_children():
        own = part.state_dict(prefix=f"{name}.")
        fits = own and all(key in theirs and theirs[key].shape == tensor.shape for key, tensor in own.items())
        if fits and name not in ("encoder", "classifier", "evidence"):
            part.load_state_dict({key.removeprefix(f"{name}."): theirs[key] for key in own})
            said.append(f"Kept its {name.replace('_', ' ')}.")
    if network.classifier is not None:
        same = _copy_rows(network.classifier, classes, earlier)
        if same:
            said.append(f"Kept its head's rows for {first_few(same, 20)}.")
        if fresh := [name for name in classes if name not in same]:
            said.append(f"The head starts afresh for {first_few(fresh, 20)}.")
    kept = {earlier.classes.meant_by(name) for name in classes}
    if dropped := [name for name in earlier.classes if name not in kept]:
        said.append(
            f"Warning: the data lacks {first_few(dropped, 20)}, so the new model will not know them. "
            "To learn from a few labels and keep every class, use `wce adapt --labels`."
        )
    return said


def _copy_rows(head: nn.Module, classes: Classes, earlier: TrainedModel) -> list[str]:
    """Copy the earlier head's row of each class that it has too, and return those classes."""
    old = earlier.network.classifier
    if not (isinstance(head, nn.Linear) and isinstance(old, nn.Linear) and head.in_features == old.in_features):
        return []
    trained = earlier.classes[: old.out_features]  # enrolled classes come after them
    matches = {name: match for name in classes if (match := earlier.classes.meant_by(name)) in trained}
    for new, before in zip(head.parameters(), old.parameters(), strict=True):
        for name, match in matches.items():
            new.detach()[classes.index(name)] = before.detach()[trained.index(match)]
    return list(matches)
