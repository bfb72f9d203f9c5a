import math

import pytest
import torch

from tests.untrained import batch, untrained
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.models.local_evidence import LocalEvidence
from wce_lightning.models.network import to_images


def pooled_by_loop(cells, is_lesion):
    others = [number for number, lesion in enumerate(is_lesion) if not lesion]

    def odds(logits, number):
        return math.exp(logits[number]) / (sum(math.exp(logits[other]) for other in others) or 1)

    mean = [sum(column) / len(cells) for column in zip(*cells, strict=True)]
    return [
        math.log(sum(odds(cell, number) for cell in cells) / len(cells) if lesion else odds(mean, number))
        for number, lesion in enumerate(is_lesion)
    ]


@pytest.mark.parametrize("is_lesion", [[1, 0, 1], [0, 1, 0, 1], [1, 1]])
def test_the_pooling_is_that_of_a_plain_loop(is_lesion):
    pool = LocalEvidence(len(is_lesion))
    pool.set_lesions(is_lesion)
    cells = (3 * torch.randn(2, 9, len(is_lesion), generator=torch.Generator().manual_seed(0))).requires_grad_()
    for frame, logits in zip(cells.tolist(), pool(cells).tolist(), strict=True):
        assert logits == pytest.approx(pooled_by_loop(frame, is_lesion), abs=1e-4)
    pool(cells).sum().backward()
    assert cells.grad.isfinite().all()


def test_one_sure_cell_in_a_hundred_is_not_averaged_away():
    pool = LocalEvidence(2)
    pool.set_lesions([False, True])
    cells = torch.tensor([[[0.0, -8.0]] * 99 + [[0.0, 8.0]]])
    assert pool(cells).softmax(1)[0, 1] > 0.95 and cells.mean(1).softmax(1)[0, 1] < 0.01


def test_an_embedding_is_the_mean_and_the_maximum_of_the_cells_and_a_heatmap_is_their_odds():
    model = untrained(size=64, stages=2, local_evidence=True, peaks=True)
    network, frames = model.network, batch(2, 64)
    network.evidence.set_lesions([True, False, True])
    with torch.no_grad():
        cells = network.encode(to_images(torch.from_numpy(frames)))
        logits = (
            torch.einsum("bdhw,cd->bchw", cells, network.classifier.weight) + network.classifier.bias[:, None, None]
        )
    predictor = TorchPredictor(model)
    wanted = torch.nn.functional.normalize(torch.cat([cells.mean((2, 3)), cells.amax((2, 3))], 1))
    assert predictor.run(frames).embeddings == pytest.approx(wanted.numpy(), abs=1e-5)
    odds = (logits[:, [0, 2]].logsumexp(1) - logits[:, 1]).exp().mean((1, 2))
    assert predictor.decide(predictor.run(frames).probabilities).lesion_score == pytest.approx(odds / (1 + odds), 1e-4)
    assert predictor.heatmaps(frames).max((1, 2)).tolist() == [1, 1]
