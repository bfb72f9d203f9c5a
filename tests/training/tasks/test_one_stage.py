"""The recipe of fast.yaml."""

import numpy as np
import pytest
import torch

from tests.helpers import fit, picture, read_csv, read_json, same_weights, wce
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.losses import DSCLLoss
from wce_lightning.models.activation import activation_map
from wce_lightning.models.network import to_images
from wce_lightning.training.tasks import OneStage

FRAMES = torch.from_numpy(np.stack([picture(seed) for seed in range(8)]))


def task(**settings):
    torch.manual_seed(0)
    built = OneStage(classes=["normal", "b"], image_size=64, **{"backbone": "test_resnet", **settings})
    torch.nn.init.normal_(built.network.classifier.weight)
    return built.eval()


@pytest.mark.parametrize("settings", [{}, {"backbone": "test_vit", "stages": 0}])
def test_rotations_average_what_each_quarter_turn_gives(settings):
    single = task(rotations=1, **settings)
    expected = sum(single(FRAMES.rot90(turn, (1, 2)))[1] for turn in range(4)) / 4
    torch.testing.assert_close(task(**settings)(FRAMES)[1], expected, atol=1e-4, rtol=0)
    assert not torch.allclose(single(FRAMES)[1], expected, atol=1e-3)


def test_the_stored_statistics_are_those_of_plain_training_frames(runs, frames):
    model, split = load_model(runs("fast")), read_csv(runs("fast") / "split.csv").query("role == 'train'")
    plain = np.stack([model.preprocessing.load(frames / path) for path in split["path"]])
    white, backbone = model.network.whitening(to_images(torch.from_numpy(plain))), model.network.encoder.model
    lit = white.movedim(1, -1)[white.any(1)]
    torch.testing.assert_close(lit.T.cov(), torch.eye(3), atol=0.15, rtol=0)
    convolution, norm, *_ = backbone.conv1
    torch.testing.assert_close(norm.running_var, convolution(white).var((0, 2, 3)), atol=0, rtol=0.07)


def test_each_plain_view_keeps_its_own_frames_label():
    two, labels = task(second_view="plain", rotations=1), torch.tensor([0, 1, 1, 0])
    terms = two.losses(FRAMES.unflatten(0, (4, 2)), labels)
    features = two.network.encode(to_images(torch.cat([FRAMES[0::2], FRAMES[1::2]]))).mean((2, 3))
    logits, twice = two.network.classifier(features), torch.cat([labels, labels])
    torch.testing.assert_close(terms["cross_entropy"], torch.nn.functional.cross_entropy(logits, twice))
    torch.testing.assert_close(terms["contrastive"], 0.25 * DSCLLoss(0.07)(two.projector(features), twice))


@pytest.mark.parametrize(("normal", "peak"), [([0], (4, 20)), ([1], (25, 3)), ([], (25, 3))])
def test_the_activation_map_peaks_where_the_lesion_class_does(normal, peak):
    cells, classifier = torch.zeros(1, 2, 31, 31), torch.nn.Linear(2, 2, bias=False)
    cells[0, 0, 25, 3], cells[0, 1, 4, 20] = 9, 5
    torch.nn.init.eye_(classifier.weight)
    (saliency,) = activation_map(torch.ones(1, 3, 62, 62), cells, classifier, normal)
    assert divmod(int(saliency.argmax()), 31) == peak and float(saliency.sum()) == pytest.approx(1, abs=1e-4)


def test_its_map_finds_generated_lesions(runs, tmp_path):
    wce("saliency", runs("fast"), "--out", tmp_path)
    maps = read_json(tmp_path / "saliency-test.json")["maps"]
    assert maps["stage_3"]["inside"] > 1.5 * maps["uniform"]["inside"]


@pytest.mark.parametrize("name", ["plain", "zoom"])
def test_a_second_view_trains_with_dscl(frames, tmp_path, name):
    fit("fast", tmp_path, "--model.second_view", name, "--data.root", frames, "--trainer.max_epochs", 1)
    assert np.isfinite(read_csv(tmp_path / "metrics.csv")["train/contrastive"][1])


def test_a_resumed_run_equals_an_unbroken_one_even_with_the_large_overlay(frames, tmp_path):
    settings = ["--data.root", frames, "--data.num_workers", 0, "--model.optimizer.schedule", "constant"]
    settings += ["--model.optimizer.warmup", 0]
    fit("fast overlays/large", tmp_path / "whole", *settings)
    fit("fast overlays/large", tmp_path / "parts", *settings, "--trainer.max_epochs", 1)
    wce("fit", "--out", tmp_path / "parts", "--resume", "--trainer.max_epochs", 2)
    assert same_weights(tmp_path / "whole", tmp_path / "parts")


def test_a_probe_keeps_its_whitening_and_stages(runs, tmp_path):
    fit("probe", tmp_path, "--model.encoder", runs("fast"), "--data.image_size", 48, "--trainer.max_epochs", 1)
    frames = FRAMES[:, 8:56, 8:56]
    torch.testing.assert_close(*(load_model(run).network(frames)[0] for run in (runs("fast"), tmp_path)))
