"""Lightning's Trainer, as the command line sets it up."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import SLURMEnvironment

from wce_lightning.errors import InputError

DEFAULTS = {
    "devices": 1,
    "max_epochs": 10,
    "logger": False,
    "enable_progress_bar": True,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
    "use_distributed_sampler": False,
}
_REQUEUED = "hpc_ckpt_"


class RunTrainer(Trainer):
    """Customize every aspect of training via flags."""

    def save_checkpoint(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """A job that SLURM requeues continues from its last saved epoch, so Lightning's file is not written."""
        if not Path(filepath).name.startswith(_REQUEUED):
            super().save_checkpoint(filepath, *args, **kwargs)


def refuse_requeue_files(trainer: Trainer) -> None:
    """Under SLURM, Lightning loads such a file unasked, whichever run wrote it."""
    if SLURMEnvironment.detect():
        for file in Path(trainer.default_root_dir).glob(f"*{_REQUEUED}*"):
            raise InputError(
                f"Under SLURM, Lightning would take its weights from {file}, which another job wrote. "
                "Move that file away, or change trainer.default_root_dir."
            )
