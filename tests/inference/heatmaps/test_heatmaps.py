from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from tests.helpers import read_csv, read_json, refused, save, wce
from tests.untrained import STORED, batch, model_of, untrained
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.heatmaps.drawing import from_evidence
from wce_lightning.inference.heatmaps.folder import picture_names
from wce_lightning.inference.heatmaps.mask_scores import ranking
from wce_lightning.inference.predictor import Predictor
from wce_lightning.inference.recogniser import Recogniser
from wce_lightning.models.network import Architecture, Network, NetworkOutputs, to_images


class Blueness(Network):
    """Calls a frame inflammatory for its blue pixels. It has no cells, so its maps come from gradients."""

    def __init__(self, architecture):
        super().__init__(architecture)
        self.blue = nn.Conv2d(3, 1, 4, 4, bias=False).requires_grad_(False)
        self.blue.weight.copy_(torch.tensor([-1.0, 0, 1]).view(1, 3, 1, 1))

    def forward(self, frames):
        amount = self.blue(to_images(frames)).relu_().mean((2, 3))
        return NetworkOutputs(amount, amount * torch.tensor([1.0, 0, 0]))


@pytest.mark.parametrize("stages", [0, 3])
def test_the_evidence_of_a_linear_head_is_each_cells_log_odds(stages):
    model, frames = untrained(size=64, stages=stages), torch.from_numpy(batch(2, 64))
    encoder, images = model.network.encoder, to_images(frames)
    cells = encoder(images)[-1] if stages else encoder.model.forward_features((images - encoder.mean) / encoder.std)
    places = (torch.arange(31) + 0.5) / 31 * cells.shape[2] / (cells.shape[2] - 1) * 2 - 1  # from the cells' corners
    grid = torch.stack(torch.meshgrid(places, places, indexing="xy"), -1).expand(2, -1, -1, -1)
    logits = model.network.classifier(cells.movedim(1, -1)).movedim(-1, 1)
    logits = F.grid_sample(logits, grid, padding_mode="border", align_corners=True)
    expected = logits[:, [0, 2]].logsumexp(1) - logits[:, 1]
    torch.testing.assert_close(Recogniser(model).evidence(frames)[:, 0], expected, atol=2e-3, rtol=1e-3)


def test_a_landmark_is_no_evidence_of_a_lesion():
    model, frames = untrained(stages=3), torch.from_numpy(batch(1))
    opposite = {"inflammatory": "landmark", "normal": "lesion", "vascular": "poor_view"}
    plain, turned = (
        Recogniser(replace(model, classes=model.classes.with_roles(roles))).evidence(frames) for roles in ({}, opposite)
    )
    torch.testing.assert_close(turned, -plain)


@pytest.mark.parametrize(("backbone", "stages"), [("test_convnext", 3), ("test_vit", 0)])
def test_with_eight_views_a_map_turns_with_its_frame(backbone, stages):
    recogniser = Recogniser(untrained(backbone, 64, stages=stages, rotations=4, mirrors=True, head_norm=True))
    frame = torch.from_numpy(batch(1, 64))
    found = recogniser.evidence(frame)
    assert found.std() > 0
    for change, back in ((frame.rot90(1, (1, 2)), found.rot90(1, (2, 3))), (frame.flip(1), found.flip(2))):
        torch.testing.assert_close(recogniser.evidence(change), back, atol=0.02 * float(found.std()), rtol=0)


def test_gradients_find_what_decides():
    frame = np.full((1, 32, 32, 3), (200, 90, 60), np.uint8)
    frame[0, 4:8, 20:24] = (20, 90, 250)
    heatmap = TorchPredictor(model_of(Blueness(Architecture("test_resnet", 32, 3)))).heatmaps(frame)[0]
    row, column = np.unravel_index(heatmap.argmax(), heatmap.shape)
    assert (row, column) == (5, 21) and heatmap.max() == 1 and not heatmap[12:].any()


def test_every_kind_of_model_has_a_map_that_does_not_depend_on_the_batch():
    triplet = Predictor.load(STORED / "unfinished-dscl")
    kinds = [("test_efficientnet", {}), ("test_vit", {"stages": 2}), ("test_resnet", {"sampler": "test_resnet"})]
    for predictor in (triplet, *(TorchPredictor(untrained(name, 64, **more)) for name, more in kinds)):
        frames = batch(2, predictor.preprocessing.size)
        maps = predictor.heatmaps(frames)
        assert maps.shape == (2, 31, 31) and maps.min() >= 0 and maps.max() <= 1
        np.testing.assert_allclose(predictor.heatmaps(frames[1:])[0], maps[1], atol=0.1)


def test_a_heatmap_ignores_the_surround_and_is_blank_for_flat_evidence():
    frames, evidence = np.full((2, 62, 62, 3), 120, np.uint8), np.full((2, 1, 31, 31), 3.3, np.float32)
    frames[:, :10] = 0
    evidence[0, 0, 0, 0], evidence[0, 0, 9, 9], evidence[0, 0, 20, 20] = 99, 13.3, 8.3
    maps = from_evidence(evidence, frames)
    assert maps[0, 9, 9] == 1 and maps[0, 20, 20] == pytest.approx(0.25, abs=0.01) and (maps > 0).sum() == 2


def test_predict_writes_a_picture_for_each_frame_and_keeps_other_files(tmp_path):
    mine = save(tmp_path / "maps" / "mine.png")
    args = "predict", STORED / "fast", STORED / "frames", "--out", tmp_path / "p.csv", "--heatmaps", tmp_path / "maps"
    wce(*args)
    table, predictor = read_csv(tmp_path / "p.csv"), Predictor.load(STORED / "fast")
    assert {Image.open(tmp_path / "maps" / name).size for name in table["heatmap"]} == {(320, 320)}
    last = predictor.preprocessing.load(STORED / "frames" / table["path"].iloc[-1])
    np.testing.assert_allclose(
        np.load(tmp_path / "maps/heatmaps.npy")[-1], predictor.heatmaps(last[None])[0], atol=0.05
    )
    wce(*args, "--overwrite")
    assert mine.exists()
    assert "no heatmaps" in refused(args[0], STORED / "model.onnx", *args[2:], "--overwrite")
    assert (tmp_path / "maps" / table["heatmap"][0]).exists()


def test_pictures_stay_inside_their_folder_and_apart():
    names = picture_names(["a/x.png", "A/x.jpg", "../up.png", "/abs/y.png"])
    assert names == ["a/x-heatmap.png", "A/x-heatmap-2.png", "up-heatmap.png", "abs/y-heatmap.png"]


def test_ranking_against_a_count_of_pairs():
    values, mask = torch.rand(31, 31, generator=torch.Generator().manual_seed(0)), torch.zeros(31, 31)
    mask[3:9, 4:8] = 1
    values[5, 5] = 2
    pairs = (values[mask == 1][:, None] > values[mask == 0]).float().mean()
    assert ranking(values, mask) == pytest.approx((1, float(pairs)))
    assert ranking(torch.ones(31, 31), mask) == pytest.approx((24 / 961, 0.5))


def test_any_model_is_scored_on_another_set_with_masks(tmp_path):
    for number in range(3):
        frame, mask = np.full((64, 64, 3), (200, 90, 60 - number), np.uint8), np.zeros((64, 64), np.uint8)
        frame[8:24, 40:56], mask[8:24, 40:56] = (20, 90, 250), 255
        save(tmp_path / f"{number}.png", frame), save(tmp_path / f"m{number}.png", mask)
    (tmp_path / "set.csv").write_text("path,label,mask\n0.png,a,m0.png\n1.png,a,m1.png\n2.png,b,m2.png\n")
    model_of(Blueness(Architecture("test_resnet", 32, 3))).save(tmp_path / "m.ckpt")
    assert "Centre blob" in wce("saliency", tmp_path / "m.ckpt", "--data.root", tmp_path / "set.csv")
    maps = read_json(tmp_path / "saliency-test.json")["maps"]
    assert list(maps) == ["heatmap", "centre", "uniform"] and maps["uniform"]["inside"] == pytest.approx(
        1 / 16, abs=0.01
    )
    assert (
        maps["heatmap"]["peak_inside"] == 1 and maps["heatmap"]["inside"] > 0.8 and maps["centre"]["peak_inside"] == 0
    )
    assert Image.open(tmp_path / "saliency-test.png").width > 500


def test_the_map_of_a_vit_that_averages_its_tokens_is_each_tokens_share_of_the_log_odds():
    model, frame = untrained("test_vit2", 64), torch.from_numpy(batch(1, 64))
    encoder, vit = model.network.encoder, model.network.encoder.model
    tokens = vit.forward_features((to_images(frame) - encoder.mean) / encoder.std).detach().requires_grad_()
    logits = model.network.classifier(vit.forward_head(tokens))[0]
    (logits[[0, 2]].logsumexp(0) - logits[1]).backward()
    shares = (tokens * tokens.grad).sum(2)[:, vit.num_prefix_tokens :].view(1, 1, 4, 4)
    expected = F.interpolate(shares.detach(), 31, mode="bilinear")
    torch.testing.assert_close(Recogniser(model).evidence(frame), expected, atol=1e-4, rtol=1e-3)


def test_boxes_are_scaled_cropped_and_weighed_by_video(tmp_path):
    """The spot lies at 88 to 104 across, in a picture with a black bar on each side. Boxes are for twice the size."""
    hit, miss = "176,16,208,48", "100,80,130,110"
    boxes = [("a", "ulcer", hit)] * 3 + [("a", "polyp", miss), ("b", "ulcer", miss), ("b", "pylorus", hit)]
    lines = ["path,video,label,xmin,ymin,xmax,ymax,width,height", "4.png,b,bubbles," + hit + ",320,128"]
    for number, (video, label, box) in enumerate(boxes):
        frame = np.zeros((64, 160, 3), np.uint8)
        frame[:, 48:112] = np.random.default_rng(number).integers(0, 50, (8, 8, 1)).repeat(8, 0).repeat(8, 1)
        frame[:, 48:112] += np.array([200, 90, 10], np.uint8)
        frame[8:24, 88:104] = (20, 90, 250)
        save(tmp_path / f"{number}.png", frame)
        lines.append(f"{number}.png,{video},{label},{box},320,128")
    (tmp_path / "set.csv").write_text("\n".join(lines))
    model_of(Blueness(Architecture("test_resnet", 32, 3))).save(tmp_path / "m.ckpt")
    assert "By video" in wce("saliency", tmp_path / "m.ckpt", "--data.root", tmp_path / "set.csv")
    result = read_json(tmp_path / "saliency-test.json")
    heatmap, (low, high) = result["maps"]["heatmap"], result["maps"]["heatmap"]["peak_by_group_interval"]
    assert (result["frames"], heatmap["peak_inside"], heatmap["peak_by_group"]) == pytest.approx((5, 3 / 5, 1 / 3))
    assert low < 1 / 3 < high and result["maps"]["centre"]["peak_inside"] == 0
