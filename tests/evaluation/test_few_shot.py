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


def test_a_class_with_one_test_group_takes_its_support_from_training_groups():
    _, labels, groups = data(0)
    is_test = groups < 3
    labels[(labels == 2) & (groups < 2)] = 0
    with pytest.raises(InputError, match=r"c has \d+ frames in 1 groups"):
        draw_episodes(labels[is_test], groups[is_test], CLASSES, 3, 50, 0)

    supports, queries = draw_episodes(labels, groups, CLASSES, 3, 200, 0, is_test)
    for support, asked in zip(supports, queries, strict=True):
        assert not set(groups[support].ravel()) & set(groups[asked].ravel())
        assert (labels[support].T == [0, 1, 2]).all() and (labels[asked].T == [0, 1, 2]).all()
    assert set(queries.ravel()) == set(np.flatnonzero(is_test))
    assert set(groups[supports].ravel()) == set(range(8)) - {2}


def test_frames_dealt_at_random_are_test_frames_and_never_their_own_support():
    _, labels, groups = data(0)
    is_test = groups < 3
    supports, queries = draw_episodes(labels, None, CLASSES, 3, 100, 0, is_test)
    for support, asked in zip(supports, queries, strict=True):
        assert len(set(support.ravel()) - set(asked.ravel())) == support.size
        assert (labels[support].T == [0, 1, 2]).all() and (labels[asked].T == [0, 1, 2]).all()
    assert set(supports.ravel()) == set(queries.ravel()) == set(np.flatnonzero(is_test))
    with pytest.raises(InputError, match=r"3 shots need 4 test frames of each class, but b has 3\."):
        draw_episodes(np.array([0] * 9 + [1] * 3), None, ["a", "b"], 3, 10, 0)


def test_embeddings_that_show_only_the_video_score_only_when_dealt_at_random():
    videos = np.arange(12).repeat(20)
    labels, embeddings = videos % 3, np.random.default_rng(0).normal(size=(12, 256))[videos]
    assert few_shot_scores(embeddings, labels, None, CLASSES, 9, 100)["accuracy"] > 0.9
    assert few_shot_scores(embeddings, labels, videos, CLASSES, 9, 100)["accuracy"] < 0.5
