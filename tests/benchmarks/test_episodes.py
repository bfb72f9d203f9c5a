import numpy as np

from tests.benchmarks.measure import seconds
from wce_lightning.evaluation.few_shot import few_shot_scores


def test_1000_episodes_at_five_shot_counts():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(700, 2048)).astype(np.float32), rng.integers(7, size=700), rng.integers(35, size=700)
    took = seconds(lambda: [few_shot_scores(*data, "abcdefg", shots) for shots in (1, 3, 5, 7, 9)])
    print(f"\n5,000 seven-way episodes on 700 embeddings of 2,048 dimensions: {took:.1f} s")
    assert took < 10
