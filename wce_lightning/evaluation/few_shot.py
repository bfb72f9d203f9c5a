"""Few-shot episodes on embeddings that were computed once."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from wce_lightning.errors import InputError, first_few

Rule = Literal["nearest", "mean"]
Protocol = Literal["test-groups", "other-groups", "random"]
PROTOCOLS = {
    "test-groups": "Supports and queries are test frames of different groups.",
    "other-groups": "Queries are test frames, and supports come from any other group, training groups included.",
    "random": "Test frames are dealt at random, so a support may be its query's neighbour. This leaks.",
}
QUERIES = 15  # for each class in an episode
_BLOCK = 50  # episodes at a time
_TRIES = 2000  # for each episode, to divide the groups so that every class is on both sides
_REMEDY = "Lower --shots, or name the other classes with --classes."


def few_shot_scores(
    embeddings: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    classes: Sequence[str],
    shots: int,
    episodes: int = 1000,
    rule: Rule = "nearest",
    unseen: Collection[str] = (),
    seed: int = 0,
    is_test: np.ndarray | None = None,
) -> dict[str, Any]:
    """Return the mean scores of the episodes of `draw_episodes`, each of which holds every class.

    `labels` index `classes`. A query takes the class of the `nearest` support frame, or of the nearest class `mean`,
    as `rule` says. The classes that training left `unseen` also get a recall of their own.
    """
    support, queries = draw_episodes(labels, groups, classes, shots, episodes, seed, is_test)
    predicted = []
    for start in range(0, episodes, _BLOCK):
        block = slice(start, start + _BLOCK)
        predicted.append(classify(embeddings[support[block]], embeddings[queries[block]], rule))
    return episode_scores(np.concatenate(predicted), classes, unseen)


def draw_episodes(
    labels: np.ndarray,
    groups: np.ndarray | None,
    classes: Sequence[str],
    shots: int,
    episodes: int,
    seed: int,
    is_test: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of each episode's support, `[E, C, shots]`, and of its queries, `[E, C, 15]`.

    Support and queries share no group. Frames outside the mask `is_test` are never queries. Without `groups`, test
    frames are dealt at random, so a support may be its query's neighbour. A class with fewer than 15 frames on the
    query side repeats them, so that all classes weigh the same.
    """
    rng = np.random.default_rng((seed, shots))
    is_test = np.ones(len(labels), bool) if is_test is None else is_test
    if groups is None:
        return _deal_frames(labels, is_test, classes, shots, episodes, rng)
    codes = pd.factorize(groups, sort=True)[0]
    counts, test_counts = np.zeros((2, codes.max() + 1, len(classes)), np.float32)
    np.add.at(counts, (codes, labels), 1)
    np.add.at(test_counts, (codes, labels), is_test)
    supporting = _divide_groups(counts, test_counts, classes, shots, episodes, rng)
    support, queries = [], []
    for label in range(len(classes)):
        rows = np.flatnonzero(labels == label)
        on_support_side = supporting[:, codes[rows]]  # [E, frames of this class]
        may_query = ~on_support_side & is_test[rows]
        # Query frames sort to the front and support frames to the back, each in random order.
        sort_keys = rng.random(on_support_side.shape, np.float32) + 2 * on_support_side.astype(np.float32)
        sort_keys[~on_support_side & ~may_query] = 1.5
        order = rows[np.argsort(sort_keys, axis=1)]
        support.append(order[:, -shots:])
        queries.append(np.take_along_axis(order, np.arange(QUERIES) % may_query.sum(1, keepdims=True), 1))
    return np.stack(support, 1), np.stack(queries, 1)


def classify(support: np.ndarray, queries: np.ndarray, rule: Rule) -> np.ndarray:
    """Return the class `[E, C, Q]` given to each of the queries `[E, C, Q, D]` by the support `[E, C, shots, D]`."""
    if rule == "mean":
        support = support.mean(2, keepdims=True)
    episodes, _, shots, width = support.shape
    examples = support.reshape(episodes, -1, width)
    products = queries.reshape(episodes, -1, width) @ examples.transpose(0, 2, 1)
    distances = (examples**2).sum(2)[:, None] - 2 * products  # squared, less the query's own length, which is constant
    nearest = distances.argmin(2)
    return nearest.reshape(queries.shape[:3]) // shots


def episode_scores(predicted: np.ndarray, classes: Sequence[str], unseen: Collection[str]) -> dict[str, Any]:
    """Return the scores of the classes `[E, C, Q]` that were given to each class's queries.

    Precision, recall and F1 are means over classes, and then over episodes. A class that is never called has a
    precision of 0. The 95% `interval` of the accuracy has episodes as its unit.
    """
    episodes, count, queries = predicted.shape
    hits = (predicted == np.arange(count)[:, None]).sum(2)
    called = np.array([np.bincount(episode.ravel(), minlength=count) for episode in predicted])
    recall = hits / queries
    accuracy = recall.mean(1)
    margin = 1.96 * accuracy.std(ddof=1) / np.sqrt(episodes)
    hidden = [name in unseen for name in classes]
    return {
        "accuracy": float(accuracy.mean()),
        "interval": [float(max(0, accuracy.mean() - margin)), float(min(1, accuracy.mean() + margin))],
        "precision": float((hits / called.clip(1)).mean()),
        "recall": float(recall.mean()),
        "f1": float((2 * hits / (called + queries)).mean()),
        "unseen_recall": float(recall[:, hidden].mean()) if any(hidden) else None,
        "recall_by_class": dict(zip(classes, recall.mean(0).tolist(), strict=True)),
    }


def _deal_frames(
    labels: np.ndarray, is_test: np.ndarray, classes: Sequence[str], shots: int, episodes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Shuffle each class's test frames. The first are its support, and the next its queries."""
    members = [np.flatnonzero(is_test & (labels == label)) for label in range(len(classes))]
    short = [f"{name} has {len(rows)}" for name, rows in zip(classes, members, strict=True) if len(rows) <= shots]
    if short:
        raise InputError(f"{shots} shots need {shots + 1} test frames of each class, but {first_few(short)}. {_REMEDY}")
    support, queries = [], []
    for rows in members:
        order = rng.permuted(np.tile(rows, (episodes, 1)), axis=1)
        support.append(order[:, :shots])
        queries.append(order[:, shots + np.arange(QUERIES) % (len(rows) - shots)])
    return np.stack(support, 1), np.stack(queries, 1)


def _divide_groups(
    counts: np.ndarray,
    test_counts: np.ndarray,
    classes: Sequence[str],
    shots: int,
    episodes: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a mask `[episodes, groups]` of the groups that give support. Both counts are `[groups, classes]`."""
    totals = counts.sum(0)
    group_counts = (counts > 0).sum(0)
    is_tested = test_counts > 0
    smallest = np.where(is_tested, counts, np.inf).min(0)
    sizes = [
        f"{name} has {total:.0f} frames in {count} groups"
        for name, total, count in zip(classes, totals, group_counts, strict=True)
    ]
    short = totals - smallest < shots
    if short.any():
        raise InputError(
            f"{shots} shots need {shots} frames of each class, and a query from another group, but "
            f"{first_few(np.array(sizes)[short])}. {_REMEDY}"
        )
    always_support = ~is_tested.any(1)
    always_query = is_tested[:, is_tested.sum(0) == 1].any(1)  # the only test group of some class
    found: list[np.ndarray] = []
    for _ in range(_TRIES):
        sides = (always_support | (rng.random((episodes, len(counts))) < 0.5)) & ~always_query
        usable = ((sides @ counts >= shots) & (~sides @ test_counts > 0)).all(1)
        found += list(sides[usable])
        if len(found) >= episodes:
            return np.array(found[:episodes])
    raise InputError(
        f"The groups cannot be divided so that every class has {shots} support frames on one side and a query "
        f"on the other: {first_few(np.array(sizes)[np.argsort(group_counts)])}. {_REMEDY}"
    )
