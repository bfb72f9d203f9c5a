"""A checkpoint's network and gallery as one module: what is tested, what predicts and what is exported."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wce_lightning.errors import WCEError
from wce_lightning.inference.adaptation.familiarity import Familiarity, first_stage_statistics
from wce_lightning.inference.adaptation.local_head import LEAST, LocalHead
from wce_lightning.inference.heatmaps import evidence
from wce_lightning.inference.trained_model import TrainedModel
from wce_lightning.models.network import NetworkOutputs


class Recogniser(nn.Module):
    """Preprocessed 8-bit frames `[B, S, S, 3]` to the tensors of `Outputs`."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.network = model.network
        self.gallery = model.gallery
        self.classes = model.classes
        self.familiarity = Familiarity(model.familiarity) if model.familiarity else None
        self._trained_classes = model.as_trained().classes if model.adaptation else model.classes
        self._shares_by_class_means = bool(model.gallery and model.gallery.has_enrolled and not model.adaptation)
        self.head = None
        if model.adaptation and model.adaptation.changes_outputs:
            self.head = LocalHead(model.adaptation, model.classes, len(self._trained_classes))
        self.ensemble: Any = None
        if model.members:
            self.__dict__["ensemble"] = model.network  # a second name for it, not a second child
        self._size = model.preprocessing.size
        self.eval().to(memory_format=torch.channels_last)

    def outputs(self, frames: Tensor, maps: bool = False) -> dict[str, Tensor]:
        """Return the tensors of `Outputs` by name, with those that only some models have.

        Only the network follows an autocast. `maps` adds the `evidence` behind heatmaps, if that is cheap.
        """
        if self.ensemble:
            return self.with_head(self.ensemble.outputs(frames, maps))
        with (
            first_stage_statistics(self.network, frames.shape[0]) if self.familiarity else nullcontext([]) as early,
            evidence.last_cells(self.network) if maps and self._has_cheap_maps else nullcontext([]) as cells,
        ):
            embeddings, logits = self.network(frames)
        with torch.autocast(frames.device.type, enabled=False):
            outputs = self._from_network(embeddings.float(), logits.float())
            if self.familiarity:
                outputs["strangeness"] = self.familiarity(early[0])
            if cells:
                outputs["evidence"] = self._cell_evidence(cells[0], embeddings.float())
        return self.with_head(outputs)

    def with_head(self, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Turn the trained model's outputs into those of the adapted one."""
        if self.head is None:
            return outputs
        trained = outputs["probabilities"]
        with torch.autocast(trained.device.type, enabled=False):
            outputs = outputs | {"probabilities": self.head(outputs["embeddings"], trained), "unadapted": trained}
        if "strangeness" in outputs:
            outputs["strangeness"] = outputs["strangeness"] / self.head.familiar_up_to
        return outputs

    def _from_network(self, embeddings: Tensor, logits: Tensor) -> dict[str, Tensor]:
        if self.gallery is None:
            nowhere = logits.new_full((logits.shape[0],), -1)
            probabilities, nearest, distance = self.classes.probabilities(logits), nowhere.long(), nowhere * torch.nan
        else:
            probabilities, nearest, distance = self.gallery(embeddings, logits, len(self._trained_classes))
            if self._shares_by_class_means:
                probabilities = self.gallery.share_by_class_means(embeddings, probabilities)
        return {"probabilities": probabilities, "embeddings": embeddings, "nearest": nearest, "distance": distance}

    @torch.no_grad()
    def evidence(self, frames: Tensor) -> Tensor | None:
        """Return `[B, members, 31, 31]` at any cost, or None for a network that has no places or no classes.

        As in `outputs`, only the network follows an autocast, and only where no gradients are taken.
        """
        if self.ensemble:
            pairs = zip(self.ensemble.recognisers, self.ensemble.sized(frames), strict=True)
            found = [maps for member, sized in pairs if (maps := member.evidence(sized)) is not None]
            return torch.cat(found, 1) if found else None
        if self.gallery is None and self.network.classifier is None and not self.network(frames[:1])[1].shape[1]:
            return None
        if self._cell_width:
            with evidence.last_cells(self.network) as cells:
                embeddings = self.network(frames)[0]
            by_frame = zip(self._by_frame(cells[0], len(frames)), embeddings.split(1), strict=True)
            with torch.autocast(frames.device.type, enabled=False):
                return torch.cat([self._cell_evidence(*one) for one in by_frame])
        with torch.autocast(frames.device.type, enabled=False):
            each = [evidence.gradient_evidence(self.network, one, self._lesion_score) for one in frames.split(1)]
        return torch.cat(found) if (found := [one for one in each if one is not None]) else None

    @cached_property
    def _cell_width(self) -> int:
        noise = np.random.default_rng(0).integers(0, 256, (1, self._size, self._size, 3), np.uint8)
        device = next(self.parameters()).device
        with torch.autocast(device.type, enabled=False):
            return evidence.cell_width(self.network, torch.from_numpy(noise).to(device))

    @cached_property
    def _has_cheap_maps(self) -> bool:
        by_gallery = self.network.classifier is None or self._shares_by_class_means
        return not by_gallery and self._cell_width > 0 and self._cell_width == self.network.encoder.width

    def _by_frame(self, cells: Tensor, count: int) -> Sequence[Tensor]:
        """A gallery compares every cell with every example, which for a whole batch takes too much memory."""
        return cells.unflatten(0, (-1, count)).unbind(1)

    def _cell_evidence(self, cells: Tensor, embeddings: Tensor) -> Tensor:
        """A frame that an enrolled class wins shows the evidence for that class."""
        logits = evidence.cell_logits(self.network, cells, self._logits)
        trained = evidence.lesion_evidence(logits, self._trained_classes)[:, None]
        if self.head is None or self.head.enrolled is None:
            return trained
        margin, winner = self.head.margins(nn.functional.normalize(embeddings)).max(1)
        enrolled = evidence.detector_evidence(self.network, cells, self.head.enrolled.weight[winner])
        return torch.where(margin[:, None, None, None] > 0, enrolled, trained)

    def _lesion_score(self, outputs: NetworkOutputs) -> Tensor:
        if self.head is None or self.head.enrolled is None:
            return evidence.lesion_evidence(self._logits(outputs), self._trained_classes)
        probabilities = self.with_head(self._from_network(*outputs))["probabilities"]
        return evidence.lesion_evidence(probabilities.clamp(min=LEAST).log(), self.classes)

    def _logits(self, outputs: NetworkOutputs) -> Tensor:
        embeddings, logits = outputs
        if self.gallery is None or (logits.shape[1] and not self._shares_by_class_means):
            return logits
        return self._from_network(embeddings, logits)["probabilities"].clamp(min=LEAST).log()


def require_finite(values: Tensor) -> None:
    """Refuse outputs that are NaN or infinite, which would otherwise count as the first class."""
    if not values.isfinite().all():
        raise WCEError("The model's outputs are not finite, so training has diverged. Lower model.optimizer.lr.")
