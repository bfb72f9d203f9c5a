"""Whether a run may be resumed, and whether any training is left for it."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import StochasticWeightAveraging, Timer

from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.runs.changes import CHANGED_DATA, changed_settings
from wce_lightning.storage.run_folder import RunFolder

T = TypeVar("T")


def what_is_saved(run: RunFolder) -> str:
    """Say how much of a stopped run is on disk."""
    if not run.checkpoint.exists():
        return f"No epoch had finished, so {run} holds no model yet."
    return f"{run} is saved up to epoch {read_checkpoint(run.checkpoint)['epoch'] + 1}."


def refuse_changes(run: RunFolder, settings: Mapping[str, Any], fingerprints: Mapping[str, str]) -> None:
    """Refuse to resume a run with other settings, other data or another split than it began with."""
    stored = run.record()["fingerprints"]
    changes = changed_settings(run.settings() or settings, settings, resuming=True)
    if not changes and stored["data"] != fingerprints["data"]:
        changes = [CHANGED_DATA]
    if not changes and stored["split"] != fingerprints["split"]:
        changes = ["the split"]
    if changes:
        raise InputError(f"Cannot resume {run}, since this changed: {first_few(changes)}. Undo it, or use a new --out.")


def stopped_early(trainer: Trainer) -> bool:
    """Tell whether a callback ended training. A run that only used up its time may be given more."""
    left = [callback.time_remaining() for callback in _callbacks(trainer, Timer)]
    return trainer.should_stop and all(seconds is None or seconds > 0 for seconds in left)


def nothing_left(run: RunFolder, trainer: Trainer) -> str | None:
    """Say why the run trains no further, if it does not. A run that cannot continue as asked is refused."""
    content = read_checkpoint(run.checkpoint)
    if "optimizer_states" not in content:
        raise InputError(f"{run.checkpoint} holds no training state, so it cannot be resumed. Use a new --out.")
    epochs = content["epoch"] + 1
    limit = trainer.max_epochs
    # EarlyStopping stores its decision, but does not act on it again.
    decided = any(state.get("stopping_reason") for state in content.get("callbacks", {}).values())
    long_enough = epochs >= (trainer.min_epochs or 0) and content["global_step"] >= (trainer.min_steps or 0)
    if run.record().get("stopped_early") or (decided and long_enough):
        return f"{run} stopped early, after epoch {epochs}, so it trains no further."
    stored = run.settings()
    if stored and _callbacks(trainer, StochasticWeightAveraging):
        before = stored["trainer"]["max_epochs"]
        # It adds an epoch of its own for BatchNorm's statistics.
        if run.is_trained or 0 <= before < epochs:
            if limit != before:
                raise InputError(
                    f"{run} ended by averaging its weights, so it cannot train further. "
                    "Start a new run from it with --model.weights."
                )
            return f"{run} is already finished."
    if limit is not None and 0 <= limit < epochs:
        raise InputError(
            f"{run} has finished {epochs} epochs, more than trainer.max_epochs ({limit}). Raise it, or use a new --out."
        )
    return None


def _callbacks(trainer: Trainer, kind: type[T]) -> list[T]:
    return [callback for callback in trainer.callbacks if isinstance(callback, kind)]  # type: ignore[attr-defined]
