"""Ranking a hospital's frames by how far they stand out from its usual ones, in the direction of a lesion."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from wce_lightning.classes import Classes
from wce_lightning.inference.adaptation.background import Background, folds_of
from wce_lightning.inference.adaptation.local_frames import Labelled, LocalFrames
from wce_lightning.inference.adaptation.local_head import LEAST, Ranking

# The weight of the model's own log odds beside the best detector, both in standard deviations, if it takes the usual
# frames for normal. It falls to 0 with the lesion score that it gives them, since it is then misled by the camera.
OWN_WEIGHT = 4.0
_LOG_ODDS_PER_DEVIATION = 2.0  # which only sets how fast the lesion score goes to 0 and 1


def own_log_odds(classes: Classes, probabilities: np.ndarray) -> np.ndarray:
    """Turn probabilities `[N, C]` into the log odds of their lesion score."""
    score = classes.lesion_score(probabilities)
    rest = 1 - score if classes.several_labels else probabilities[:, ~classes.having("lesion")].sum(1, dtype=float)
    return np.asarray(np.log(score.clip(LEAST)) - np.log(rest.clip(LEAST)))


@dataclass(frozen=True)
class Ranker:
    """One way to rank frames. Without any direction, it is the model's own."""

    classes: Classes
    usual: LocalFrames
    directions: tuple[np.ndarray, ...] = ()  # of the trained lesion classes
    labelled: Labelled | None = None  # whose lesions give further directions, and whose others are counter-examples

    def fit(self, left_out: ArrayLike = ()) -> Ranking | None:
        """Return the ranking from all but these studies. The usual frames score 0 on average."""
        labelled = self.labelled and self.labelled[~np.isin(self.labelled.frames.studies, left_out)]
        usual = self.usual[~np.isin(self.usual.studies, left_out)]
        background = Background.of(usual.embeddings, usual.studies)
        directions = [*self.directions, *(mean - background.mean for mean in _lesion_means(labelled))]
        if not directions:
            return None
        counter_examples = labelled.frames.embeddings[~labelled.is_lesion] if labelled else None
        detectors = background.detectors(np.array(directions), counter_examples)

        own = own_log_odds(self.classes, usual.probabilities)
        trust = 1 - float(background.shares @ expit(own))
        ranking = Ranking(detectors, trust * OWN_WEIGHT / _mean_and_spread(own, background.shares)[1])
        mean, spread = _mean_and_spread(ranking(usual.embeddings, own), background.shares)
        return ranking.scaled(_LOG_ODDS_PER_DEVIATION / spread, -_LOG_ODDS_PER_DEVIATION * mean / spread)

    def held_out(self, frames: LocalFrames) -> np.ndarray:
        """Return each frame's log odds, from a ranking that was fitted without its study."""
        scores = own_log_odds(self.classes, frames.probabilities)
        if not self.directions and not _lesion_means(self.labelled):
            return scores
        for left_out in folds_of(frames.studies):
            rows = np.isin(frames.studies, left_out)
            if ranking := self.fit(left_out):
                scores[rows] = ranking(frames.embeddings[rows], scores[rows])
        return scores


def _lesion_means(labelled: Labelled | None) -> list[np.ndarray]:
    """Return the mean embedding of each labelled lesion class, in which each study weighs the same."""
    if labelled is None:
        return []
    of_classes = (labelled.frames[labelled.labels == name] for name in np.unique(labelled.labels[labelled.is_lesion]))
    return [Background.of(frames.embeddings, frames.studies).mean for frames in of_classes]


def _mean_and_spread(values: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    mean = float(shares @ values)
    return mean, float(np.sqrt(shares @ (values - mean) ** 2)) or 1.0
