"""Choosing validation groups that hold every class, where a plain share of the groups does not."""

import numpy as np
import pandas as pd


def cover_classes(labels: np.ndarray, groups: np.ndarray, held: np.ndarray, fraction: float) -> np.ndarray:
    """The mask `held`, or if other whole groups hold more of the classes, a mask of those.

    A class gives up at most half of its frames, unless validation would otherwise have a single class.
    """
    classes, codes = pd.factorize(labels, sort=True)[0], pd.factorize(groups, sort=True)[0]
    if len(set(classes[held])) > classes.max():
        return held
    shares = np.zeros((codes.max() + 1, classes.max() + 1))  # [groups, classes]; a column sums to 1
    np.add.at(shares, (codes, classes), 1)
    shares /= shares.sum(0)
    first = np.bincount(codes, held) > 0

    def faults(chosen: np.ndarray) -> tuple[int, int]:
        """How many classes training lacks, and how many validation lacks."""
        return int((~shares[~chosen].any(0)).sum()), int((~shares[chosen].any(0)).sum())

    for most in (0.5, 0.95):
        options = [_completed(shares, start, fraction, most) for start in (first, np.zeros_like(first))]
        best = min(options, key=lambda one: (*faults(one), np.abs(shares[one].sum(0) - fraction).mean()))
        if shares[best].any(0).sum() > 1:
            break
    return np.asarray(best[codes]) if best.any() and faults(best) < faults(first) else held


def _completed(shares: np.ndarray, start: np.ndarray, fraction: float, most: float) -> np.ndarray:
    """Add a group for each missing class, those in fewest groups first, then any that bring it nearer `fraction`."""
    chosen = start.copy()

    def add_best(candidates: np.ndarray, only_if_nearer: bool) -> bool:
        taken = shares[chosen].sum(0)
        fits = ((shares == 0) | (taken + shares <= most + 1e-9)).all(1)
        distance = np.where(candidates & fits & ~chosen, np.abs(taken + shares - fraction).sum(1), np.inf)
        if added := distance.min() < (np.abs(taken - fraction).sum() if only_if_nearer else np.inf):
            chosen[distance.argmin()] = True
        return bool(added)

    for column in np.argsort((shares > 0).sum(0), kind="stable"):
        if not shares[chosen, column].any():
            add_best(shares[:, column] > 0, only_if_nearer=False)
    for _ in range(0 if start.any() else 100):  # with more groups than this, the other start is near enough
        if not add_best(np.ones_like(chosen), only_if_nearer=True):
            break
    return chosen
