"""Whether a run may be resumed, and whether any training is left for it."""

from pathlib import Path

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import StochasticWeightAveraging, Timer

from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.runs.run_folder import read_config, read_record


def stopped_early(trainer: Trainer) -> bool:
    """Whether a callback ended training. A run that only used up its time may be given more."""
    left = [callback.time_remaining() for callback in _callbacks(trainer, Timer)]
    return trainer.should_stop and all(seconds is None or seconds > 0 for seconds in left)


def nothing_left(checkpoint: Path, trainer: Trainer) -> str | None:
    """Why the run trains no further, if it does not. A run that cannot continue as asked is refused."""
    run, content = checkpoint.parent, read_checkpoint(checkpoint)
    if "optimizer_states" not in content:
        raise InputError(f"{checkpoint} holds no training state, so it cannot be resumed. Use a new --out.")
    record, epochs, limit = read_record(run), content["epoch"] + 1, trainer.max_epochs
    # EarlyStopping stores its decision, but does not act on it again.
    decided = any(state.get("stopping_reason") for state in content.get("callbacks", {}).values())
    at_least = epochs >= (trainer.min_epochs or 0) and content["global_step"] >= (trainer.min_steps or 0)
    if record.get("stopped_early") or (decided and at_least):
        return f"{run} stopped early, after epoch {epochs}, so it trains no further."
    if _callbacks(trainer, StochasticWeightAveraging):
        before = read_config(run)["trainer"]["max_epochs"]
        # It adds an epoch of its own for BatchNorm's statistics.
        if record.get("finished") or 0 <= before < epochs:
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


def _callbacks(trainer: Trainer, kind: type) -> list:
    return [callback for callback in trainer.callbacks if isinstance(callback, kind)]  # type: ignore[attr-defined]
