"""The one path from frames to predictions, for testing, predicting and everything after."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from wce_lightning.console import progress
from wce_lightning.data.images import Pixels
from wce_lightning.errors import WCEError
from wce_lightning.inference.checkpoint import TrainedModel, load_model

BATCH = 32


class Outputs(NamedTuple):
    probabilities: np.ndarray  # [N, classes]
    embeddings: np.ndarray  # [N, D]
    nearest: np.ndarray  # [N], rows of the gallery; -1 without one
    distance: np.ndarray  # [N], to that example


class Recogniser(nn.Module):
    """Preprocessed 8-bit frames `[B, S, S, 3]` to the tensors of `Outputs`."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.network, self.gallery, self.classes = model.network, model.gallery, len(model.classes)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        embeddings, logits = self.network(frames)
        if self.gallery is None:
            nowhere = logits.new_full((frames.shape[0],), -1)
            return logits.softmax(1), embeddings, nowhere.long(), nowhere * torch.nan
        probabilities, nearest, distance = self.gallery(embeddings, logits, self.classes)
        return probabilities, embeddings, nearest, distance


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise WCEError("The model's outputs are not finite, so training has diverged. Lower model.optimizer.lr.")


class Predictor:
    """A trained model with its classes and preprocessing, in fp32 on a GPU if there is one."""

    def __init__(self, model: TrainedModel) -> None:
        self.model = model
        self.classes = model.classes
        self.preprocessing = model.preprocessing
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._recogniser = Recogniser(model).eval().to(self._device, memory_format=torch.channels_last)

    @classmethod
    def load(cls, model: str | Path) -> Self:
        return cls(load_model(model))

    @torch.inference_mode()
    def run(self, frames: Pixels) -> Outputs:
        """Score one batch of frames that `self.preprocessing` has prepared."""
        outputs = self._recogniser(torch.from_numpy(frames).to(self._device))
        require_finite(outputs[0])
        return Outputs(*(output.cpu().numpy() for output in outputs))

    def run_files(self, files: Sequence[str]) -> Outputs:
        frames = map(self.preprocessing.load, progress(files, "Scoring frames", len(files)))
        batches = []
        while batch := list(islice(frames, BATCH)):
            batches.append(self.run(np.stack(batch)))
        return Outputs(*(np.concatenate(column) for column in zip(*batches, strict=True)))
