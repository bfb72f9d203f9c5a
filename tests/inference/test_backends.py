"""How a predictor uses its device."""

from functools import partial

import numpy as np
import pytest
import torch

from tests.helpers import wce
from tests.untrained import STORED, batch, untrained
from wce_lightning.errors import WCEError
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.predictor import Predictor
from wce_lightning.models.hooks import tapped
from wce_lightning.training.tasks import OneStage


def with_room_for(count, predictor):
    """Make the model ask for more memory than any machine has, when it is given over `count` frames."""

    def check(frames):
        torch.empty(2**60 * (len(frames) > count), dtype=torch.uint8)

    if isinstance(predictor, TorchPredictor):
        predictor.model.network.register_forward_pre_hook(lambda _, given: check(given[0]))
    else:
        run = predictor._session.run
        predictor._session.run = lambda names, inputs: check(inputs["frames"]) or run(names, inputs)
    return predictor


@pytest.mark.parametrize("name", ["run", "model.onnx"])
def test_running_out_of_memory_halves_the_batch(name, capsys):
    roomy, tight = Predictor.load(STORED / name), with_room_for(5, Predictor.load(STORED / name))
    frames = batch(19, roomy.preprocessing.size)
    np.testing.assert_allclose(tight.run(frames).probabilities, roomy.run(frames).probabilities, atol=1e-5)
    assert tight.batch == 4 and "halved to 4" in capsys.readouterr().err
    with pytest.raises(WCEError, match="a single frame on the CPU"):
        with_room_for(0, tight).run(frames)


@pytest.mark.slow
def test_a_scan_finishes_in_little_memory_and_says_where_it_ran(tmp_path, monkeypatch):
    tight = with_room_for(2, Predictor.load(STORED / "run", precision="full"))
    monkeypatch.setattr(Predictor, "load", lambda *_: tight)
    printed = wce("scan", "model", STORED / "frames" / "frames", "--threshold", 0.01, "--out", tmp_path)
    assert f"Scanning frames on the CPU ({torch.get_num_threads()} thread" in printed and ") in fp32.\n" in printed
    assert "30 distinct" in printed and list(tmp_path.glob("frames/heatmaps/*"))


def test_fp32_takes_no_shortcut_and_leaves_the_callers_settings(request):
    backends = torch.backends
    shortcuts = (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv)
    model, frames = untrained(), batch()
    expected = TorchPredictor(model, "cpu").run(frames).embeddings
    for one, coarse in zip(shortcuts, ("tf32", "tf32", "bf16"), strict=True):
        request.addfinalizer(partial(setattr, one, "fp32_precision", one.fp32_precision))
        one.fp32_precision = coarse
    with tapped(model.network, lambda _: [one.fp32_precision for one in shortcuts]) as seen, torch.autocast("cpu"):
        found = TorchPredictor(model, "cpu").run(frames).embeddings
    assert seen == [["ieee"] * 3] and (found == expected).all()
    assert [one.fp32_precision for one in shortcuts] == ["tf32", "tf32", "bf16"]


def test_half_precision_leaves_the_heads_in_fp32():
    network = untrained().network
    with torch.no_grad(), torch.autocast("cpu"):
        logits = network(torch.from_numpy(batch())).logits
    assert (logits != logits.bfloat16()).all()


def test_more_views_put_no_more_images_through_the_encoder_at_once():
    task = OneStage(classes=["a", "b"], image_size=32, backbone="test_resnet", rotations=4, mirrors=True).eval()
    frames = torch.from_numpy(batch(16))
    with tapped(task.network.encoder, len, inputs=True) as sizes:
        found = task.evaluate_batch((frames, torch.zeros(16)))
    assert sizes == [16] * 8
    torch.testing.assert_close(found.embeddings, task.network(frames).embeddings)
    assert [TorchPredictor(untrained(size=160, rotations=views), "cpu").batch for views in (1, 4)] == [8, 2]
