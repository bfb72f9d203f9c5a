"""How alike a model's outputs are within a class and between classes: the DSCL paper's Table 3."""

import numpy as np
import pandas as pd

from wce_lightning.evaluation.frames.reliability import log_probabilities


def centred_logits(probabilities: np.ndarray) -> np.ndarray:
    """Return the logits, but for the constant that a softmax forgets. Unlike features, they compare across folds."""
    logits = log_probabilities(probabilities)
    return logits - logits.mean(1, keepdims=True)


def class_similarity(vectors: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """Return the mean cosine over pairs of frames of one class (`within`), and over pairs of two (`between`)."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    # The squared length of a sum of vectors is the sum of the products of all their pairs.
    same_class = (pd.DataFrame(unit).groupby(labels).sum().to_numpy() ** 2).sum()
    same_pairs = (np.bincount(labels) ** 2).sum()
    sums = {
        "within": (same_class - (unit**2).sum(), same_pairs - len(unit)),
        "between": ((unit.sum(0) ** 2).sum() - same_class, len(unit) ** 2 - same_pairs),
    }
    return {name: float(total / pairs) if pairs else None for name, (total, pairs) in sums.items()}
