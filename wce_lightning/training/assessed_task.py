"""What the Assessor asks of a task. `Task` answers, so neither of the two imports the other's module."""

from torchmetrics import MetricCollection

from wce_lightning.calibration import Calibration
from wce_lightning.evaluation.frames.metrics import metric_collection
from wce_lightning.training.data_info import DataInfo
from wce_lightning.training.stored_task import StoredTask


class AssessedTask(StoredTask):
    """A task as the Assessor sees it."""

    gallery_per_class: int
    borrowed_calibration: Calibration | None = None  # of a cross-validation, in place of the validation frames'

    def metrics(self) -> MetricCollection:
        """Return the metrics that validation and testing log. A subclass may add its own."""
        return metric_collection(self.classes)

    def prepare(self, data: DataInfo, fresh: bool = True) -> None:
        """Do all that can fail before training starts."""
        raise NotImplementedError

    def require_fitting(self, data: DataInfo) -> None:
        """Refuse data that is not of this task's kind."""
        raise NotImplementedError

    def require_finite_losses(self) -> None:
        """Stop if a loss since the last call was not finite."""
        raise NotImplementedError

    def settle_statistics(self) -> None:
        """Bring BatchNorm's statistics into the state in which they are validated and saved."""
        raise NotImplementedError

    @property
    def in_last_epoch(self) -> bool:
        """Whether training ends after this epoch."""
        trainer = self.trainer
        out_of_steps = 0 <= trainer.max_steps <= self.global_step
        return self.current_epoch + 1 == trainer.max_epochs or trainer.should_stop or out_of_steps
