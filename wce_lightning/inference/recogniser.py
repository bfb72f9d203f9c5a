"""A checkpoint's network and gallery as one module: what is tested, what predicts and what is exported."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from wce_lightning.classes import Classes
from wce_lightning.data.frames.images import Pixels
from wce_lightning.errors import InputError, WCEError
from wce_lightning.inference.adaptation.familiarity import Familiarity, first_stage_statistics
from wce_lightning.inference.backends.devices import choose_device, fitting_batch
from wce_lightning.inference.heatmaps import evidence
from wce_lightning.inference.heatmaps.drawing import from_evidence
from wce_lightning.inference.predictor import Outputs, Precision, Predictor
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.models.network import NetworkOutputs, to_probabilities

T = TypeVar("T")


class Recogniser(nn.Module):
    """Preprocessed 8-bit frames `[B, S, S, 3]` to the tensors of `Outputs`."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.network, self.gallery, self.classes = model.network, model.gallery, len(model.classes)
        self.familiarity = Familiarity(model.familiarity) if model.familiarity else None
        self.ensemble: Any = None
        if model.members:
            self.__dict__["ensemble"] = model.network  # a second name for it, not a second child
        self._roles, self._size = Classes.of(model.classes, model.roles), model.preprocessing.size
        self.eval().to(memory_format=torch.channels_last)

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        outputs = self.outputs(frames)
        return tuple(outputs[name] for name in Outputs._fields)

    def outputs(self, frames: Tensor, maps: bool = False) -> dict[str, Tensor]:
        """By name, with those that only some models have. Only the network follows an autocast.

        `maps` adds the `evidence` behind heatmaps, if it costs next to nothing.
        """
        if self.ensemble:
            return self.ensemble.outputs(frames, maps)
        with (
            first_stage_statistics(self.network, frames.shape[0]) if self.familiarity else nullcontext([]) as early,
            evidence.last_cells(self.network) if maps and self._has_cheap_maps else nullcontext([]) as cells,
        ):
            embeddings, logits = self.network(frames)
        with torch.autocast(frames.device.type, enabled=False):
            outputs = self.decide(embeddings.float(), logits.float())
            if self.familiarity:
                outputs["strangeness"] = self.familiarity(early[0])
            if cells:
                outputs["evidence"] = self._cell_evidence(cells[0])
        return outputs

    def decide(self, embeddings: Tensor, logits: Tensor) -> dict[str, Tensor]:
        independent = self.network.architecture.independent
        if self.gallery is None:
            nowhere = logits.new_full((logits.shape[0],), -1)
            probabilities, nearest, distance = None, nowhere.long(), nowhere * torch.nan
        else:
            probabilities, nearest, distance = self.gallery(embeddings, logits, self.classes)
        if probabilities is None or independent:
            probabilities = to_probabilities(logits, independent)
        return dict(zip(Outputs._fields, (probabilities, embeddings, nearest, distance), strict=True))

    @torch.no_grad()
    def evidence(self, frames: Tensor) -> Tensor | None:
        """`[B, members, 31, 31]`, at any cost. None for a network that has no places or no classes."""
        if self.ensemble:
            pairs = zip(self.ensemble.recognisers, self.ensemble.sized(frames), strict=True)
            found = [maps for member, sized in pairs if (maps := member.evidence(sized)) is not None]
            return torch.cat(found, 1) if found else None
        if self.gallery is None and self.network.classifier is None and not self.network(frames[:1])[1].shape[1]:
            return None
        if self._cell_width:
            with evidence.last_cells(self.network) as cells:
                self.network(frames)
            return torch.cat([self._cell_evidence(one) for one in self._by_frame(cells[0], len(frames))])
        each = [evidence.gradient_evidence(self.network, one, self._lesion_score) for one in frames.split(1)]
        return torch.cat(found) if (found := [one for one in each if one is not None]) else None

    @cached_property
    def _cell_width(self) -> int:
        noise = np.random.default_rng(0).integers(0, 256, (1, self._size, self._size, 3), np.uint8)
        return evidence.cell_width(self.network, torch.from_numpy(noise).to(next(self.parameters()).device))

    @cached_property
    def _has_cheap_maps(self) -> bool:
        by_gallery = self.network.classifier is None or (self.gallery is not None and self.gallery.has_enrolled)
        return not by_gallery and self._cell_width > 0 and self._cell_width == self.network.encoder.width

    def _by_frame(self, cells: Tensor, count: int) -> Sequence[Tensor]:
        """A gallery compares every cell with every example, which for a whole batch takes too much memory."""
        return cells.unflatten(0, (-1, count)).unbind(1)

    def _cell_evidence(self, cells: Tensor) -> Tensor:
        logits = evidence.cell_logits(self.network, cells, self._logits)
        return evidence.lesion_evidence(logits, self._roles, self.network.architecture.independent)[:, None]

    def _lesion_score(self, outputs: NetworkOutputs) -> Tensor:
        return evidence.lesion_evidence(self._logits(outputs), self._roles, self.network.architecture.independent)

    def _logits(self, outputs: NetworkOutputs) -> Tensor:
        embeddings, logits = outputs
        if self.gallery is None or (logits.shape[1] and not self.gallery.has_enrolled):
            return logits
        return self.decide(embeddings, logits)["probabilities"].clamp(min=1e-30).log()


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise WCEError("The model's outputs are not finite, so training has diverged. Lower model.optimizer.lr.")


class TorchPredictor(Predictor):
    """Half precision is fp16 on a GPU and bf16 on a CPU."""

    def __init__(self, model: TrainedModel, device: str = "auto", precision: Precision = "full") -> None:
        gallery = model.gallery
        examples, threshold = (gallery.names, gallery.threshold) if gallery else ([], None)
        super().__init__(model.classes, model.preprocessing, examples, threshold, **model.meaning())
        self.model, self._device, self._precision = model, choose_device(device), precision
        self._recogniser = Recogniser(model).to(self._device)
        pixels = max(one.preprocessing.size**2 * one.network.architecture.views for one in model.members or [model])
        self.batch = fitting_batch(self._device, pixels, precision)

    def run(self, frames: Pixels) -> Outputs:
        if not (outputs := self._run(frames)).probabilities.shape[1]:
            raise InputError("This model has no classifier, and no examples to compare frames with. Finish its run.")
        return outputs

    def run_items(self, items: Sequence[T], read: Callable[[T], Pixels]) -> Outputs:
        if len({member.preprocessing for member in self.model.members}) < 2:
            return super().run_items(items, read)
        # Each member resizes the original frames itself, as it did when it was tested.
        members = (TorchPredictor(member, str(self._device), self._precision) for member in self.model.members)
        each = [member.run_items(items, read).named() for member in members]
        tensors = [{name: torch.from_numpy(values).to(self._device) for name, values in one.items()} for one in each]
        return _as_outputs(self._recogniser.ensemble.combined(tensors))

    def embed(self, frames: Pixels) -> np.ndarray:
        return self._run(frames).embeddings

    def heatmaps(self, frames: Pixels) -> np.ndarray | None:
        with torch.inference_mode(False):
            found = self._recogniser.evidence(torch.tensor(frames, device=self._device))
        return None if found is None else from_evidence(found.cpu().numpy(), frames)

    def save(self, stem: Path) -> Path:
        self.model.save(path := stem.with_suffix(".ckpt"))
        return path

    @cached_property
    def fingerprint(self) -> str:
        content = hashlib.sha256(repr((self.classes, self.preprocessing, self.model.network.architecture)).encode())
        for tensor in self._recogniser.state_dict().values():
            content.update(tensor.cpu().numpy().tobytes())
        return content.hexdigest()[:16]

    def _run(self, frames: Pixels) -> Outputs:
        half, dtype = self._precision == "half", torch.bfloat16 if self._device.type == "cpu" else torch.float16
        with torch.inference_mode(), torch.autocast(self._device.type, dtype) if half else nullcontext():
            outputs = self._recogniser.outputs(torch.from_numpy(frames).to(self._device))
        if half and not outputs["probabilities"].isfinite().all():
            raise WCEError("The model's outputs are not finite in half precision. Use --precision full.")
        require_finite(outputs["probabilities"])
        return _as_outputs(outputs)


def _as_outputs(tensors: dict[str, Tensor]) -> Outputs:
    return Outputs(**{name: values.cpu().numpy() for name, values in tensors.items()})
