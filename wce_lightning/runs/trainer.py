"""Lightning's Trainer, as the command line sets it up."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO

from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.inference.trained_model import write_checkpoint

DEFAULTS = {
    "devices": 1,
    "max_epochs": 10,
    "logger": False,
    "enable_progress_bar": True,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
    "use_distributed_sampler": False,
}
ON_CPU = "--trainer.accelerator cpu"
_REQUEUED = "hpc_ckpt_"


class WholeCheckpoints(TorchCheckpointIO):
    """Writes a checkpoint whole or not at all, and reads one without running its code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Write the checkpoint beside its place, and then rename it."""
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        """Return the checkpoint's content in today's format."""
        return read_checkpoint(path)


class RunTrainer(Trainer):
    """Lightning's Trainer, which leaves the checkpoints of a requeued job to the run itself."""

    def save_checkpoint(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """Save any checkpoint but Lightning's for a requeue, since such a job continues from its last saved epoch."""
        if not Path(filepath).name.startswith(_REQUEUED):
            super().save_checkpoint(filepath, *args, **kwargs)


def refuse_requeue_files(trainer: Trainer) -> None:
    """Refuse a folder with a requeued job's checkpoint, which Lightning loads unasked under SLURM."""
    if SLURMEnvironment.detect():
        for file in Path(trainer.default_root_dir).glob(f"*{_REQUEUED}*"):
            raise InputError(
                f"Under SLURM, Lightning would take its weights from {file}, which another job wrote. "
                "Move that file away, or change trainer.default_root_dir."
            )
