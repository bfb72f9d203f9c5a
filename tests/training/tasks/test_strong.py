"""What strong.yaml adds to fast.yaml."""

import signal

import numpy as np
import pytest
import timm
import torch

from tests.helpers import fit, fit_args, picture, same_weights, wce
from tests.training.bare import FORMAT_1, module, trainer
from wce_lightning.data.augmentation import Augmentation, Augmenter
from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.training.optimizers import Optimizer
from wce_lightning.training.tasks import OneStage

DATA = ["--data.root", FORMAT_1 / "frames"]


def test_rates_fall_layer_by_layer_and_norms_do_not_decay(tmp_path):
    data = module()
    settings = Optimizer("adamw", 1e-3, 5e-3, schedule="constant", weight_decay=0.1, layer_decay=0.5, decay_norms=False)
    task = OneStage(classes=data.classes, image_size=32, backbone="test_vit", stages=0, optimizer=settings)
    fitting = trainer(tmp_path, max_steps=1, enable_checkpointing=False)
    fitting.fit(task, data)
    groups = {weight: group for group in fitting.optimizers[0].param_groups for weight in group["params"]}
    vit = task.network.encoder.model
    rates = [groups[block.mlp.fc1.weight]["lr"] for block in vit.blocks]
    assert np.divide(rates[:-1], rates[1:]) == pytest.approx(0.5) and max(rates) <= 1e-3
    assert groups[vit.patch_embed.proj.weight]["lr"] < rates[0] and groups[task.network.classifier.weight]["lr"] == 5e-3
    assert all(group["weight_decay"] == 0.1 * (weight.ndim > 1) for weight, group in groups.items())
    assert len(groups) == len(list(task.parameters()))


def test_eight_views_give_a_mirrored_frame_the_same_answer():
    frames = torch.from_numpy(np.stack([picture(seed, "vascular", 32) for seed in range(4)]))
    for mirrors in (True, False):
        task = OneStage(classes=["a", "b"], image_size=32, backbone="test_resnet", mirrors=mirrors).eval()
        assert torch.allclose(task(frames).embeddings, task(frames.flip(2)).embeddings, atol=1e-5) == mirrors


def test_jitter_scales_channels_within_its_limits_and_keeps_black():
    frame = np.full((16, 16, 3), 100, np.uint8)
    frame[:4] = 0
    for settings, together in (({"exposure": 0.2}, True), ({"colour": 0.2}, False)):
        views = Augmenter(Augmentation(1, horizontal_flip=False, **settings), 16)(frame, (0,), 200)
        gains = views[:, -1, 0] / 100
        assert not views[:, :4].any() and (np.ptp(gains, axis=1) == 0).all() == together
        assert (gains.min(), gains.max()) == pytest.approx((np.exp(-0.2), np.exp(0.2)), abs=0.02)


def test_a_config_adds_its_own_transforms():
    frame, plain = picture(size=16), {"crop_area": 1, "horizontal_flip": False}
    assert (Augmenter(Augmentation(**plain, steps=[{"InvertImg": {"p": 1}}]), 16)(frame, (0,)) == 255 - frame).all()
    for step, message in (({"Blurr": {}}, "no transform"), ({"Blur": {"limt": 3}}, "limt"), ({"ToFloat": {}}, "8-bit")):
        with pytest.raises(InputError, match=message):
            Augmenter(Augmentation(steps=[step]), 16)(frame, (0,))


def test_a_resumed_run_keeps_its_average_and_its_dropped_paths(tmp_path):
    settings = [*DATA, "--model.optimizer.schedule", "constant", "--model.optimizer.warmup", 0]
    settings += ["--model.backbone", "test_convnext", "--data.batch_size", 8, "--trainer.check_val_every_n_epoch", 1]
    fit("strong", tmp_path / "whole", *settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OneStage, "on_train_epoch_start", lambda self: self.current_epoch and signal.raise_signal(15))
        wce(*fit_args("strong", tmp_path / "parts", *settings), code=143)
    wce("fit", "--out", tmp_path / "parts", "--resume")
    assert same_weights(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize("overlay", ["gpu", "dinov2"])
def test_an_overlay_trains_and_a_model_that_knows_one_class_is_warned_of(tmp_path, overlay):
    frozen = ["--model.optimizer.head_lr", 0, "--trainer.max_epochs", 1]  # the head starts at zero, and stays there
    assert "calls every validation frame" in fit(f"strong overlays/{overlay}", tmp_path, *DATA, *frozen)


def test_the_partner_recipe_trains_a_whole_efficientnet(tmp_path):
    fit("efficientnet", tmp_path, *DATA, "--model.backbone", "test_efficientnet", "--trainer.max_epochs", 1)
    assert load_model(tmp_path).network.encoder.width == timm.create_model("test_efficientnet").num_features


def test_saturation_leaves_grey_alone_and_contrast_is_a_power():
    frame = np.zeros((16, 16, 3), np.uint8)
    frame[4:8], frame[8:] = 100, (150, 100, 50)
    plain = {"crop_area": 1, "horizontal_flip": False}
    views = Augmenter(Augmentation(**plain, saturation=0.3), 16)(frame, (0,), 200).astype(float)
    factors = (views[:, -1, 0, 0] - views[:, -1, 0, 2]) / 100
    assert (views[:, :8] == frame[:8]).all() and np.log([factors.min(), factors.max()]) == pytest.approx(
        [-0.3, 0.3], abs=0.03
    )
    views = Augmenter(Augmentation(**plain, contrast=0.3), 16)(frame, (0,), 200)
    powers = np.log(views[:, -1, 0] / 255) / np.log(frame[-1, 0] / 255)
    assert not views[:, :4].any() and np.ptp(powers, axis=1).max() < 0.03
    assert np.log([powers.min(), powers.max()]) == pytest.approx([-0.3, 0.3], abs=0.03)
