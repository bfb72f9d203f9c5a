import pytest
import torch

from tests.plain import contrastive_loop
from wce_lightning.losses import DSCLLoss


def reference(rows, columns):
    i, j = torch.arange(rows, dtype=torch.float64)[:, None], torch.arange(columns, dtype=torch.float64)
    return torch.sin(0.7 * (i + 1) * (j + 1) + j).requires_grad_(), torch.arange(rows) % 3


@pytest.mark.parametrize(
    ("shape", "temperature", "dscl", "gradient", "scl"),
    [
        ((12, 8), 0.07, 9.117812, 3.302051, 11.015337),
        ((12, 8), 0.5, 2.331269, 0.374206, 2.499465),
        ((6, 4), 0.07, 8.820112, 9.824626, 8.868544),
    ],
)
def test_reference_values(shape, temperature, dscl, gradient, scl):
    x, labels = reference(*shape)
    loss = DSCLLoss(temperature)(x, labels)
    loss.backward()
    found = loss.item(), x.grad.norm().item(), DSCLLoss(temperature, decoupled=False)(x, labels).item()
    assert found == pytest.approx((dscl, gradient, scl), abs=1e-6)


@pytest.mark.parametrize("decoupled", [True, False])
def test_equals_a_plain_loop(decoupled):
    for seed in range(25):
        torch.manual_seed(seed)
        count = 3 + seed % 12
        x, labels = torch.randn(count, 5).double(), torch.randint(1 + seed % 6, (count,))
        anchors, loss = torch.rand(count) < 0.5, DSCLLoss(0.1, decoupled)
        assert loss(x, labels).item() == pytest.approx(contrastive_loop(x, labels, 0.1, decoupled))
        expected = contrastive_loop(x, labels, 0.1, decoupled, anchors.nonzero().flatten().tolist())
        assert loss(x, labels, anchors).item() == pytest.approx(expected)


@pytest.mark.parametrize("decoupled", [True, False])
def test_gradcheck(decoupled):
    x, labels = reference(9, 4)
    assert torch.autograd.gradcheck(lambda x: DSCLLoss(0.2, decoupled)(x, labels), x)


def test_stays_accurate_when_the_positive_dominates():
    x = torch.tensor([[1, 0.01], [1, 0], [-1, 0.01], [-1, 0]], requires_grad=True)
    labels = torch.tensor([0, 0, 1, 1])
    loss = DSCLLoss(0.01)(x, labels)
    loss.backward()
    assert loss.item() == pytest.approx(contrastive_loop(x, labels, 0.01), rel=1e-5)
    assert loss < 0 and x.grad.isfinite().all()


def test_is_fp32_under_autocast():
    x, labels = reference(12, 8)
    with torch.autocast("cpu", torch.bfloat16):
        loss = DSCLLoss(0.07)(x.bfloat16(), labels)
    assert loss.item() == pytest.approx(contrastive_loop(x.bfloat16(), labels, 0.07), rel=1e-5)
