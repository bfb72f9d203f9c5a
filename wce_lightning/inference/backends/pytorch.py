"""Running a checkpoint through PyTorch."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from wce_lightning.data.frames.images import Pixels
from wce_lightning.errors import InputError, WCEError
from wce_lightning.inference.backends.devices import choose_device, device_in_words, fitting_batch
from wce_lightning.inference.backends.precision import FULL, computing_in, fast_half, number_type
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.heatmaps.drawing import from_evidence
from wce_lightning.inference.predictor import Outputs, Precision, Predictor
from wce_lightning.inference.recogniser import Recogniser, require_finite
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.storage.private import recording_pseudonym

T = TypeVar("T")
_BLOCK = 4096  # stored frames at a time


class TorchPredictor(Predictor):
    """A predictor around a `TrainedModel`."""

    def __init__(self, model: TrainedModel, device: str = "auto", precision: Precision = "auto") -> None:
        examples = [model.example_names.get(one, one) for one in model.gallery.ids] if model.gallery else []
        super().__init__(model.classes, model.preprocessing, model.calibration, examples)
        self.model = model
        self.familiar_up_to = model.adaptation.familiar_up_to if model.adaptation else 1.0
        self.device = choose_device(device)
        self.numbers = number_type(precision, self.device, model.checked_half)
        self._precision = precision
        self._recogniser = Recogniser(model).to(self.device)
        self.batch = min(
            fitting_batch(self.device, one.preprocessing.size, one.network.architecture.views)
            for one in model.members or [model]
        )

    @property
    def hardware(self) -> str:
        """Where and in which precision the model runs, and why if that is not the fastest."""
        said = f"{device_in_words(self.device)} in {self.numbers}"
        half = fast_half(self.device.type)
        if self._precision == "auto" and self.numbers == FULL and half:
            return f"{said}, since this model's decisions were not shown to hold in {half}"
        return said

    def run(self, frames: Pixels) -> Outputs:
        """Score one batch of prepared frames."""
        outputs = Outputs.joined(self.in_parts(self._run, frames))
        if not outputs.probabilities.shape[1]:
            raise InputError("This model has no classifier, and no examples to compare frames with. Finish its run.")
        return outputs

    def run_items(self, items: Sequence[T], read: Callable[[T], Pixels]) -> Outputs:
        """Score whole frames. Members of an ensemble that differ in size each resize the originals themselves."""
        if len({member.preprocessing for member in self.model.members}) < 2:
            return super().run_items(items, read)
        each = []
        for member in self.model.members:
            predictor = TorchPredictor(member, str(self.device), "full" if self.numbers == FULL else "half")
            predictor.batch = self.batch
            arrays = predictor.run_items(items, read).named()
            each.append({name: torch.from_numpy(values).to(self.device) for name, values in arrays.items()})
            self.seconds += predictor.seconds
        with computing_in(FULL, self.device):
            return _as_outputs(self._recogniser.with_head(self._recogniser.ensemble.combined(each)))

    def embed(self, frames: Pixels) -> np.ndarray:
        """Return the embeddings of a batch. An encoder whose run has not finished gives them too."""
        return Outputs.joined(self.in_parts(self._run, frames)).embeddings

    def heatmaps(self, frames: Pixels) -> np.ndarray | None:
        """Return the heatmaps of a batch, or None for a network that has no places or no classes."""
        found = [part for part in self.in_parts(self._evidence, frames) if part is not None]
        return from_evidence(np.concatenate(found), frames) if found else None

    def save(self, stem: Path) -> Path:
        """Write the model as a checkpoint."""
        path = stem.with_suffix(".ckpt")
        self.model.save(path)
        return path

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the model. Stored scans name their model by it, so the text that is hashed must never change."""
        size, net = self.preprocessing, self.model.network.architecture
        text = (
            f"({list(self.classes)!r}, Preprocessing(size={size.size!r}, field_of_view={size.field_of_view!r}, "
            f"center_crop={size.center_crop!r}), Architecture(backbone={net.backbone!r}, "
            f"image_size={net.image_size!r}, classes={net.classes!r}, embedding_size={net.embedding_size!r}, "
            f"normalize={net.normalize!r}, sampler={net.sampler!r}))"
        )
        content = hashlib.sha256(text.encode())
        for tensor in self._recogniser.state_dict().values():
            content.update(tensor.cpu().numpy().tobytes())
        return content.hexdigest()[:16]

    @cached_property
    def trained_fingerprint(self) -> str:
        """The fingerprint that the model had before it was adapted or enrolled."""
        if self._recogniser.head is None:
            return self.fingerprint
        return TorchPredictor(self.model.as_trained(), str(self.device)).fingerprint

    def has_met(self, recording: str) -> bool:
        """Tell whether a patient or video of this name trained, validated or adapted the model."""
        return recording_pseudonym(recording) in self.model.origin.known_recordings

    @torch.inference_mode()
    def adapted(self, embeddings: np.ndarray, unadapted: np.ndarray) -> np.ndarray:
        """Return what `run` would give as probabilities, from the outputs of the model with `trained_fingerprint`."""
        head = self._recogniser.head
        if head is None:
            return unadapted
        blocks = []
        for start in range(0, len(unadapted), _BLOCK):
            pair = (np.array(values[start : start + _BLOCK], np.float32) for values in (embeddings, unadapted))
            with computing_in(FULL, self.device):
                blocks.append(head(*(torch.from_numpy(values).to(self.device) for values in pair)).cpu().numpy())
        return np.concatenate(blocks)

    def _evidence(self, frames: Pixels) -> np.ndarray | None:
        with torch.inference_mode(False), computing_in(self.numbers, self.device):
            found = self._recogniser.evidence(torch.tensor(frames, device=self.device))
        return None if found is None else found.cpu().numpy()

    def _run(self, frames: Pixels) -> Outputs:
        with torch.inference_mode(), computing_in(self.numbers, self.device):
            outputs = self._recogniser.outputs(torch.from_numpy(frames).to(self.device))
        if self.numbers != FULL and not outputs["probabilities"].isfinite().all():
            raise WCEError("The model's outputs are not finite in half precision. Use --precision full.")
        require_finite(outputs["probabilities"])
        return _as_outputs(outputs)


def open_predictor(model: Path, device: str, precision: Precision) -> Predictor:
    """Open a run folder, a cross-validation's folder or a `.ckpt` file."""
    return TorchPredictor(load_model(model), device, precision)


def _as_outputs(tensors: dict[str, Tensor]) -> Outputs:
    return Outputs(**{name: values.cpu().numpy() for name, values in tensors.items()})
