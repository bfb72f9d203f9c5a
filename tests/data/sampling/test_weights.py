from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest

from wce_lightning.data.sampling.batches import TrainingBatches
from wce_lightning.data.sampling.thinning import Thinning
from wce_lightning.data.sampling.weights import SourceSides, draw_weights


def made(seed, size=400):
    """Class 0 is normal and -1 unlabelled. The source `a` has few lesions, and names no videos."""
    rng = np.random.default_rng(seed)
    sources = rng.choice(["a", "b", "c"], size)
    labels = np.where((sources == "a") & (rng.random(size) < 0.7), 0, rng.integers(-1, 3, size))
    videos = np.where(sources == "a", "", np.char.add(sources, rng.geometric(0.5, size).astype(str)))
    return labels, videos, SourceSides(sources, labels.clip(max=1))


def by_plain_loop(labels, videos, by_source, balance, video_balance):
    in_class, in_video = Counter(labels), Counter(zip(labels, videos, strict=True))
    weights = [in_video[key] ** -video_balance if key[1] else 1 for key in zip(labels, videos, strict=True)]
    of_class = defaultdict(float)
    for label, weight in zip(labels, weights, strict=True):
        of_class[label] += weight
    weights = [w / of_class[label] * in_class[label] ** (1 - balance) for label, w in zip(labels, weights, strict=True)]
    rows, totals = list(zip(weights, by_source.sources, by_source.sides, strict=True)), defaultdict(float)
    for weight, source, side in rows:
        for key in ("all", source, side, (source, side)) if side >= 0 else ():
            totals[key] += weight
    evened = [
        weight * totals[source] * totals[side] / totals["all"] / totals[source, side] if side >= 0 else weight
        for weight, source, side in rows
    ]
    return np.array(evened) / sum(evened)


def lesion_shares(weights, by_source):
    of_side = [pd.Series(weights * (by_source.sides == side)).groupby(by_source.sources).sum() for side in (0, 1)]
    return (of_side[1] / sum(of_side)).to_numpy()


@pytest.mark.parametrize(("balance", "video_balance"), [(0, 0), (0.5, 0), (0.5, 0.5), (1, 1)])
def test_weights_equal_a_plain_loop_and_give_each_source_the_same_share_of_lesions(balance, video_balance):
    labels, videos, by_source = made(0)
    weights = draw_weights(labels, videos, balance, video_balance, by_source)
    assert weights == pytest.approx(by_plain_loop(labels, videos, by_source, balance, video_balance))
    assert np.ptp(lesion_shares(weights, by_source)) < 1e-9 < 0.3 < np.ptp(lesion_shares(np.ones(400), by_source))


def test_each_frame_is_drawn_as_often_as_its_weight_says():
    labels, videos, by_source = made(1)
    weights = draw_weights(labels, videos, 0.5, 0.5, by_source)
    batches = TrainingBatches(np.arange(400), labels, 20, lambda: 0, weights=weights)
    drawn = np.bincount([row for batch in batches for row, *_ in batch], minlength=400)
    assert np.abs(drawn - 400 * weights).max() < 1


def test_thinned_samples_are_evened_too():
    labels, videos, by_source = made(2)
    frames = pd.DataFrame({"video": videos, "label": labels, "frame": np.arange(400)[::-1], "stratum": labels + 1})
    thinning = Thinning.of(frames, 0.5).evened(by_source)
    assert np.ptp(lesion_shares(thinning.weights[np.argsort(thinning.order)], by_source)) < 1e-9
