"""Evidence maps, and the comparison of any map with lesion masks."""

import numpy as np
import pytest
import torch

from tests.helpers import fit, fit_args, picture, read_csv, read_json, refused, relabelled, save, wce
from tests.untrained import STORED
from wce_lightning.data.preprocessing import Preprocessing
from wce_lightning.errors import InputError
from wce_lightning.inference.heatmaps.mask_scores import agreement
from wce_lightning.models.saliency import EvidenceMap
from wce_lightning.training.tasks import DSCL


def test_an_evidence_map_equals_a_plain_loop_at_any_scale():
    torch.manual_seed(0)
    to_map, features, lit = EvidenceMap(4, 2, normal=[0]), torch.rand(1, 4, 31, 31), torch.rand(1, 961) > 0.2
    weight, bias = to_map.conv.weight[1].flatten().detach(), to_map.conv.bias.tolist()
    scores = np.array([float(weight @ features[0, :, n // 31, n % 31] + bias[1]) for n in range(961)])
    seen = scores[lit[0]]
    expected = [
        0.05 + on * max(0, (s - seen.mean()) / seen.std()) ** 2 for s, on in zip(scores, lit[0].tolist(), strict=True)
    ]
    assert to_map(features, lit)[1][0].tolist() == pytest.approx([bias[0], np.log(np.exp(seen).mean())], abs=1e-5)
    for scale in (1, 1000):
        assert to_map(scale * features, lit)[0].flatten() == pytest.approx(expected / np.sum(expected), abs=1e-6)


def test_evidence_trains_only_the_maps_and_survives_a_black_frame():
    task = DSCL(classes=["normal", "b"], image_size=64, backbone="test_resnet", maps="evidence")
    frames = torch.from_numpy(np.stack([picture(0), picture(1), picture(2), 0 * picture(3)]))
    terms = task.losses(frames[:, None], torch.arange(4) % 2)
    assert all(term.isfinite() for term in terms.values())
    terms["evidence"].backward()
    learning = {name for name, weight in task.named_parameters() if weight.grad is not None and weight.grad.any()}
    assert learning == {name for name, _ in task.named_parameters() if name.startswith("augmentor.maps.")}


def test_agreement_with_a_known_mask():
    mask = torch.zeros(124, 124)
    mask[20:40, 80:100] = 1  # 25 whole cells
    maps = torch.full((3, 31, 31), 0.5 / 961)
    maps[0] *= 2
    maps[1, 5:10, 20:25] += 0.5 / 25
    maps[2, 20:25, 5:10] += 0.5 / 25
    inside, enlargement = agreement(maps, mask)
    assert inside.tolist() == pytest.approx([25 / 961, 0.5 + 12.5 / 961, 12.5 / 961])
    assert enlargement[0] == pytest.approx(1, abs=0.01) and enlargement[1] > 2 and enlargement[2] < 1


@pytest.mark.parametrize("white", [1, 255])
def test_a_mask_is_cropped_with_its_frame(tmp_path, white):
    frame, mask = np.zeros((100, 140, 3), np.uint8), np.zeros((100, 140), np.uint8)
    frame[5:95, 10:100], frame[30:50, 40:70], mask[30:50, 40:70] = 60, 250, white
    files = save(tmp_path / "m.png", mask), save(tmp_path / "f.png", frame)
    preprocessing = Preprocessing(72, True, 0.8)
    assert np.array_equal(preprocessing.load_mask(*files) > 0.5, preprocessing.load(files[1])[..., 0] > 155)
    with pytest.raises(InputError, match="not the size of its frame"):
        preprocessing.load_mask(save(tmp_path / "small.png"), files[1])


@pytest.mark.slow
def test_saliency_is_measured_on_held_out_lesions(frames, tmp_path):
    fit("dscl", tmp_path, "--data.root", frames, "--model.maps", "evidence", "--trainer.max_epochs", 1)
    assert "Mean training mask" in wce("saliency", tmp_path)
    result, split = read_json(tmp_path / "saliency-test.json"), read_csv(tmp_path / "split.csv")
    assert result["frames"] == ((split["role"] == "test") & (split["label"] != "normal")).sum()
    assert result["maps"]["uniform"]["enlargement"] == pytest.approx(1, abs=0.01)
    assert list(result["maps"]) == ["heatmap", *(f"stage_{n}" for n in (1, 2, 3, 4)), "centre", "uniform", "mean_mask"]
    assert "--overwrite" in refused("saliency", tmp_path)


def test_what_saliency_needs_is_named(frames, tmp_path):
    assert "--data.root" in refused("saliency", STORED / "model.onnx", "--out", tmp_path)
    unmasked = relabelled(frames, tmp_path / "plain.csv", {"normal": "polyp"})
    assert "has a mask" in refused("saliency", STORED / "fast", "--data.root", unmasked, "--out", tmp_path)
    args = fit_args("dscl", tmp_path / "run", "--data.root", unmasked)
    assert "needs a lesion class and a normal one" in refused(*args, "--model.maps", "evidence")
