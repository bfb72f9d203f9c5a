"""The episodes of the Lesion2Vec paper's Table 2, counted by the group of each query."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch

from wce_lightning.classes import Classes
from wce_lightning.evaluation.few_shot import Protocol, classify
from wce_lightning.inference.adaptation.background import Background
from wce_lightning.inference.adaptation.enrolment import FALSE_ALARMS, fit_enrolled
from wce_lightning.inference.adaptation.local_head import Adaptation, LocalHead
from wce_lightning.inference.adaptation.training_examples import usual_examples
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.episode_frames import EpisodeFrames
from wce_lightning.inference.predictor import Outputs, unit_rows
from wce_lightning.inference.trained_model import TrainedModel

SHOTS = (1, 3, 5, 7, 9)
EPISODES = 200  # for each fold and number of shots
SEED = 0


@dataclass(frozen=True)
class Embedded:
    """A model with its outputs for all frames of its episodes."""

    model: TrainedModel
    pool: EpisodeFrames
    outputs: Outputs

    @classmethod
    def of(cls, run: Path, protocol: Protocol) -> Self:
        """Embed the frames that a protocol draws from."""
        model = load_model(run)
        pool = EpisodeFrames.of(model, protocol)
        pool.draw(max(SHOTS), EPISODES, SEED)  # refuse before the slow part
        return cls(model, pool, TorchPredictor(model).run_files(pool.frames["file"].tolist()))

    def dealt_at_random(self) -> Self:
        """Return the same test frames under the paper's protocol."""
        return replace(self, pool=replace(self.pool, protocol="random"))

    def by_nearest_support(self) -> Iterator[pd.DataFrame]:
        """Yield the answers of the paper's rule, for each number of shots."""
        embeddings = self.outputs.embeddings
        for shots in SHOTS:
            support, queries = self.pool.draw(shots, EPISODES, SEED)
            called = classify(embeddings[support], embeddings[queries], "nearest")
            yield self._answers(shots, queries, np.array(self.pool.classes)[called])

    def by_enrolment(self, background: Background) -> Iterator[pd.DataFrame]:
        """Yield the answers in the same episodes of a model that has enrolled the supports."""
        for shots in SHOTS:
            support, queries = self.pool.draw(shots, EPISODES, SEED)
            called = [self.enrolled_calls(*episode, background) for episode in zip(support, queries, strict=True)]
            yield self._answers(shots, queries, np.array(called))

    def background(self, usual: pd.DataFrame | None) -> Background:
        """Return the `usual` frames of videos that are not held out, or else what `wce enroll` takes without any."""
        if usual is None:
            stored = usual_examples(self.model)
            return Background(stored, np.zeros(len(stored), int))
        usual = usual[~usual["video"].isin(self.pool.tested.frames["video"])]
        embeddings = TorchPredictor(self.model).run_files(usual["path"].tolist()).embeddings
        return Background.of(unit_rows(embeddings), usual["video"].to_numpy()).stored()

    def enrolled_calls(self, support: np.ndarray, queries: np.ndarray, background: Background) -> np.ndarray:
        """Return the class names that the queries get after `wce enroll`, without embedding any frame again."""
        model, support, queries = self.model, support.ravel(), queries.ravel()
        assert model.gallery is not None
        classes = Classes.of(dict.fromkeys([*model.classes, *self.pool.classes]), model.classes.as_dict())
        labels = torch.tensor([classes.index(name) for name in self.pool.frames["label"].iloc[support]])
        embeddings, trained = torch.from_numpy(self.outputs.embeddings), torch.from_numpy(self.outputs.probabilities)
        gallery = model.gallery.with_enrolled(embeddings[support], labels, [""] * len(support))
        enrolled = fit_enrolled(replace(model, classes=classes, gallery=gallery), background, FALSE_ALARMS)
        head = LocalHead(Adaptation(model.calibration, enrolled=enrolled), classes, len(model.classes))
        return np.array(classes.names)[head(embeddings[queries], trained[queries]).argmax(1).numpy()]

    def _answers(self, shots: int, queries: np.ndarray, called: np.ndarray) -> pd.DataFrame:
        asked = self.pool.frames[["group", "label"]].iloc[queries.ravel()]
        return asked.assign(shots=shots, unseen=~asked["label"].isin(self.model.trained_classes), called=called.ravel())
