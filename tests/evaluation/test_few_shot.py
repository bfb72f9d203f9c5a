import numpy as np
import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from wce_lightning.errors import InputError
from wce_lightning.evaluation.few_shot import draw_episodes, few_shot_scores

CLASSES = ["a", "b", "c"]


def data(seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.integers(3, size=90), rng.integers(8, size=90)
    return rng.normal(size=(90, 6)) + np.eye(3, 6)[labels], labels, groups


@pytest.mark.parametrize("rule", ["nearest", "mean"])
def test_scores_equal_a_plain_loop(rule):
    embeddings, labels, groups = data(0)
    rows = []
    for support, queries in zip(*draw_episodes(labels, groups, CLASSES, 3, 60, 0), strict=True):
        examples = [embeddings[own] if rule == "nearest" else [embeddings[own].mean(0)] for own in support]
        called = [
            np.argmin([min(np.linalg.norm(embeddings[query] - one) for one in own) for own in examples])
            for query in queries.ravel()
        ]
        true = labels[queries.ravel()]
        precision, recall, f1, _ = precision_recall_fscore_support(true, called, zero_division=0)
        rows.append([accuracy_score(true, called), precision.mean(), recall.mean(), f1.mean(), recall[2]])
    found = few_shot_scores(embeddings, labels, groups, CLASSES, 3, 60, rule, unseen=["c"])
    means, margin = np.mean(rows, 0), 1.96 * np.std(rows, 0, ddof=1)[0] / np.sqrt(60)
    assert [found[name] for name in ("accuracy", "precision", "recall", "f1", "unseen_recall")] == pytest.approx(means)
    assert found["interval"] == pytest.approx([means[0] - margin, means[0] + margin])


def test_support_and_query_share_no_group():
    for seed in range(10):
        _, labels, groups = data(seed)
        for support, queries in zip(*draw_episodes(labels, groups, CLASSES, 1 + seed, 30, seed), strict=True):
            assert not set(groups[support].ravel()) & set(groups[queries].ravel())
            assert len(set(support.ravel())) == support.size
            assert (labels[support].T == [0, 1, 2]).all() and (labels[queries].T == [0, 1, 2]).all()


def test_too_few_frames_are_named_with_their_count():
    labels, groups = np.array([0] * 20 + [1] * 3), np.arange(23)
    with pytest.raises(InputError, match=r"5 shots need.*b has 3 frames in 3 groups"):
        draw_episodes(labels, groups, ["a", "b"], 5, 10, 0)
