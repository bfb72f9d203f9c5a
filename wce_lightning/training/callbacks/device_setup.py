"""What must hold on the devices of any Trainer, whether a command or a user made it."""

from contextlib import ExitStack

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import TorchSyncBatchNorm
from pytorch_lightning.strategies import ParallelStrategy

from wce_lightning.training.datamodule.device_frames import DeviceFrames
from wce_lightning.training.hardware import require_a_task_for_each_device, without_tf32
from wce_lightning.training.layer_sync import TimmSyncBatchNorm


class DeviceSetup(Callback):
    """Every task adds one to its Trainer. It makes the devices compute what a CPU would, and frees them afterwards."""

    def __init__(self) -> None:
        self._settings = ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Check the processes, choose the safe way to synchronise BatchNorm, and make fp32 mean fp32."""
        require_a_task_for_each_device(trainer)
        strategy = trainer.strategy
        # A Trainer takes its plugins when it is made, which is before it knows the task.
        if isinstance(strategy, ParallelStrategy) and type(strategy._layer_sync) is TorchSyncBatchNorm:
            strategy._layer_sync = TimmSyncBatchNorm()
        self._settings.enter_context(without_tf32())

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Free the frames on the device. The task keeps its Trainer alive, and the Trainer its loader."""
        frames = getattr(trainer.train_dataloader, "dataset", None)
        if isinstance(frames, DeviceFrames):
            frames.release()

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Put torch's settings back."""
        self._settings.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        """Tidy up after an error or Ctrl-C too, when Lightning calls neither of the other hooks."""
        self.on_train_end(trainer, pl_module)
        self._settings.close()
