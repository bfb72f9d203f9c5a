"""The side of a task that is a trained model: what its checkpoint holds, and how it comes back from one."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import yaml
from pytorch_lightning import LightningModule

from wce_lightning.classes import Classes
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError, first_few
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.checkpoint import checkpoint_path as checkpoint_file
from wce_lightning.inference.checkpoint import read_checkpoint
from wce_lightning.inference.rebuilding import KNOWN_TASKS, offline
from wce_lightning.inference.trained_model import Origin, TrainedModel
from wce_lightning.models.network import Network, qualified_name
from wce_lightning.training.assessment import Assessment, checksum
from wce_lightning.training.callbacks.assessor import Assessor
from wce_lightning.training.datamodule.own_loaders import unknown_origin
from wce_lightning.training.fine_tuning import inherited
from wce_lightning.training.hyperparameters import plain_arguments

_ASSESSED = ("gallery", "familiarity", "temperature", "operating", "label_thresholds")


class StoredTask(LightningModule):
    """Any checkpoint that Lightning writes of it also serves `wce.load` and every command."""

    network: Network
    assessor: type[Assessor] = Assessor

    def __init__(self, classes: list[str], image_size: int) -> None:
        super().__init__()
        self.classes, self.image_size = [str(name) for name in classes], image_size
        self.class_roles: dict[str, str] = {}
        self.titles: dict[str, str] = {}
        # A data module replaces these three. They describe a user's own batches, which are taken to be only resized.
        self.preprocessing = Preprocessing(image_size, field_of_view=False)
        self.origin = unknown_origin(self.preprocessing)
        self.tested = np.zeros(0, np.int64)  # digests of the test frames
        self.assessment = Assessment()
        self.started = False  # whether it has its starting weights, or trained ones
        self.prepared = False  # for the coming fit

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Importing a subclass is what lets a checkpoint with its network be opened."""
        super().__init_subclass__(**kwargs)
        KNOWN_TASKS[qualified_name(cls)] = lambda arguments: cls(**arguments).network

    @property
    def meanings(self) -> Classes:
        return Classes.of(self.classes, self.class_roles)

    @property
    def without_lesions(self) -> list[int]:
        return [number for number, role in enumerate(self.meanings.roles) if role != "lesion"]

    def checksum(self) -> int:
        return checksum(self.network.state_dict().values())

    def trained_model(self) -> TrainedModel:
        return TrainedModel(
            network=self.network,
            classes=self.classes,
            preprocessing=self.preprocessing,
            origin=self.origin,
            method=type(self).__name__,
            roles=self.class_roles,
            titles=self.titles,
            built_by=(qualified_name(type(self)), plain_arguments(self.hparams)),
            **{name: getattr(self.assessment, name) for name in _ASSESSED},
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        weights = checksum(one for name, one in checkpoint["state_dict"].items() if name.startswith("network."))
        if self.trainer.state.fn == "fit" and not self.trainer.state.finished:
            for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
                if isinstance(callback, Assessor):
                    callback.before_saving(weights)
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = plain_arguments(self.hparams)
        checkpoint["wce"] = self.trained_model().record()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if (record := checkpoint.get("wce")) is None:
            return
        self.require_classes(record["classes"], "The checkpoint")
        stored = {name: record[name] for name in _ASSESSED if name in record}
        stored["gallery"] = record["gallery"] and Gallery(**record["gallery"]).cpu()
        self.assessment = Assessment(**stored)
        if self.prepared:  # a run that resumes keeps the leaks of its starting weights
            self.origin = inherited(self.origin, Origin(**record["origin"]), self.tested)
        else:
            self.origin, self.preprocessing = Origin(**record["origin"]), Preprocessing(**record["preprocessing"])
            self.class_roles, self.titles = record.get("roles", {}), record.get("titles", {})

    def require_classes(self, classes: list[str], owner: str) -> None:
        if list(classes) != self.classes:
            raise InputError(
                f"{owner} has the classes {first_few(classes, 20)}, in that order, but the task has "
                f"{first_few(self.classes, 20)}. Build it with the same: `classes=data.classes`."
            )

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.started = True
        return super().load_state_dict(*args, **kwargs)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Lightning's own, for a run folder too. It runs none of the file's code, and downloads nothing."""
        if not isinstance(checkpoint_path, str | Path):  # an open file
            kwargs.setdefault("weights_only", True)
            return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)
        content = read_checkpoint(file := checkpoint_file(checkpoint_path))
        with offline(content["wce"]):
            return super().load_from_checkpoint(file, *args, **cls.arguments_to_load(file, content) | kwargs)

    @classmethod
    def arguments_to_load(cls, file: Path, content: dict[str, Any]) -> dict[str, Any]:
        """What the constructor gets besides the stored hyperparameters. Format 1 has them only in config.yaml."""
        arguments: dict[str, Any] = {"weights_only": True}
        if cls.CHECKPOINT_HYPER_PARAMS_KEY not in content:
            if (config := file.with_name("config.yaml")).is_file():
                arguments = yaml.safe_load(config.read_bytes())["model"]["init_args"] | arguments
            built = content["wce"]["architecture"]
            arguments |= {"classes": content["wce"]["classes"], **{k: built[k] for k in ("backbone", "image_size")}}
        return arguments
