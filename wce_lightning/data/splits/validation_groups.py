"""Choosing validation groups that hold every class, where a plain share of the groups does not."""

import numpy as np
import pandas as pd


def cover_classes(labels: np.ndarray, groups: np.ndarray, held: np.ndarray, fraction: float) -> np.ndarray:
    """Return a mask of validation frames: `held`, or other whole groups if those cover more of the classes.

    The choice aims at `fraction` of each class. A class gives up at most half of its frames, unless validation would
    otherwise have a single class.
    """
    class_codes = pd.factorize(labels, sort=True)[0]
    group_codes = pd.factorize(groups, sort=True)[0]
    class_count = class_codes.max() + 1
    if len(set(class_codes[held])) >= class_count:
        return held
    shares = np.zeros((group_codes.max() + 1, class_count))  # [groups, classes]; a column sums to 1
    np.add.at(shares, (group_codes, class_codes), 1)
    shares /= shares.sum(0)
    held_groups = np.bincount(group_codes, held) > 0
    no_groups = np.zeros_like(held_groups)

    def lacking(chosen: np.ndarray) -> tuple[int, int]:
        """Return how many classes training lacks, and how many validation lacks."""
        in_training = shares[~chosen].any(0)
        in_validation = shares[chosen].any(0)
        return int((~in_training).sum()), int((~in_validation).sum())

    def cost(chosen: np.ndarray) -> tuple[int, int, float]:
        distance = np.abs(shares[chosen].sum(0) - fraction).mean()
        return *lacking(chosen), distance

    for most in (0.5, 0.95):
        best = min((_completed(shares, start, fraction, most) for start in (held_groups, no_groups)), key=cost)
        classes_in_validation = shares[best].any(0).sum()
        if classes_in_validation > 1:
            break
    if best.any() and lacking(best) < lacking(held_groups):
        return np.asarray(best[group_codes])
    return held


def _completed(shares: np.ndarray, start: np.ndarray, fraction: float, most: float) -> np.ndarray:
    """Return the mask of groups `start`, with a group added for each class that it lacks.

    The classes in the fewest groups go first, and no class may exceed the share `most`. An empty `start` then gains
    further groups for as long as they bring the classes nearer to `fraction`.
    """
    chosen = start.copy()

    def distances_after_adding() -> np.ndarray:
        """Return for each group how far from `fraction` the choice would be with it, or infinity if it cannot join."""
        with_group = shares[chosen].sum(0) + shares
        fits = ((shares == 0) | (with_group <= most + 1e-9)).all(1)
        return np.where(fits & ~chosen, np.abs(with_group - fraction).sum(1), np.inf)

    for column in np.argsort((shares > 0).sum(0), kind="stable"):
        if not shares[chosen, column].any():
            distances = np.where(shares[:, column] > 0, distances_after_adding(), np.inf)
            if distances.min() < np.inf:
                chosen[distances.argmin()] = True
    if start.any():
        return chosen
    for _ in range(100):  # with more groups than this, the other start is near enough
        distances = distances_after_adding()
        current = np.abs(shares[chosen].sum(0) - fraction).sum()
        if not distances.min() < current:
            break
        chosen[distances.argmin()] = True
    return chosen
