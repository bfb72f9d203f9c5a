"""What the validation frames decide: the scores, the temperature and the gallery's threshold."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wce_lightning.evaluation.calibration import fit_temperature
from wce_lightning.evaluation.metrics import HEADLINE, classification_scores
from wce_lightning.inference.gallery import Gallery
from wce_lightning.inference.recogniser import require_finite


def assess(
    embeddings: Tensor,
    logits: Tensor,
    labels: np.ndarray,
    classes: list[str],
    examples: tuple[Tensor, Tensor, Sequence[str]] | None,
) -> tuple[dict[str, float], Gallery | None, float]:
    """`examples` are the embeddings, labels and names of training frames. Without logits they classify."""
    require_finite(embeddings)
    require_finite(logits)
    gallery = None if examples is None else Gallery(*examples).calibrate(embeddings)
    if logits.shape[1] or gallery is None:
        prefix, probabilities = "val/", logits.softmax(1)
    else:
        blocks = zip(embeddings.split(1024), logits.split(1024), strict=True)
        prefix, probabilities = "val/knn_", torch.cat([gallery(*block, len(classes))[0] for block in blocks])
    scores = classification_scores(labels, probabilities.numpy(), classes)
    named = {prefix + name: scores[name] for name in HEADLINE if scores[name] is not None}
    return named, gallery, fit_temperature(labels, probabilities.numpy())
