"""Choosing the frames most worth labelling."""

import numpy as np


def unsure_and_varied(probabilities: np.ndarray, embeddings: np.ndarray, count: int, independent: int = 0) -> list[int]:
    """Return rows, picked one by one for their doubt times their distance from those already picked."""
    if independent:  # each label competes with its own absence
        nearest_half = np.minimum(probabilities, 1 - probabilities)[:, :independent].max(1)
        best_two = np.stack([nearest_half, 1 - nearest_half], 1)
    else:
        best_two = np.sort(probabilities, 1)[:, -2:]
    doubt = (best_two[:, 0] / best_two[:, 1]).clip(1e-12)
    apart = np.full(len(doubt), 2 * np.linalg.norm(embeddings, axis=1).max())
    picked: list[int] = []
    for _ in range(min(count, len(doubt))):
        worth = doubt * apart**2
        worth[picked] = -1
        picked.append(int(worth.argmax()))
        apart = np.minimum(apart, np.linalg.norm(embeddings - embeddings[picked[-1]], axis=1))
    return picked
