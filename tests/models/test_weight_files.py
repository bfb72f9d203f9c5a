from argparse import Namespace
from functools import partial

import pytest
import safetensors.torch
import timm
import torch

from tests.untrained import STORED
from wce_lightning.errors import InputError
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.models.backbones import Backbone

VIT = "vit_small_patch16_224"


def random_state(name, **options):
    state = timm.create_model(name, **options).state_dict()
    return {key: torch.rand(value.shape).to(value.dtype) for key, value in state.items()}


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def loaded(tmp_path, content, name="test_resnet", stages=0):
    torch.save(content, tmp_path / "w.pth")
    backbone = Backbone(name, 32, stages)
    line = backbone.load_pretrained(str(tmp_path / "w.pth"))
    assert f"all {len(backbone.model.state_dict())} tensors" in line
    return list(backbone.model.state_dict().values())


LAYOUTS = {
    "plain": lambda state, other: state,
    "dino": lambda state, other: {
        "student": under("module.backbone.", other),
        "teacher": under("backbone.", state),
        "args": Namespace(epochs=100),
    },
    "moco": lambda state, other: {"state_dict": under("module.encoder_k.", other) | under("module.encoder_q.", state)},
    "deep": lambda state, other: {"a": [{"b": under("_orig_mod.trunk_", {}) | under("c.d.", state)}], "epoch": 3},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "stages"), [("test_resnet", 0), ("test_convnext", 3)])
def test_weights_are_found_under_any_nesting_and_prefix(tmp_path, layout, name, stages):
    state = random_state(name)
    found = loaded(tmp_path, LAYOUTS[layout](state, random_state(name)), name, stages)
    assert all(ours.equal(theirs) for ours, theirs in zip(found, state.values(), strict=False))


def test_a_vits_positions_are_resized(tmp_path):
    state = random_state("test_vit")
    safetensors.torch.save_file(state, tmp_path / "w.safetensors")
    backbone = Backbone("test_vit", 32, stages=2)
    backbone.load_pretrained(str(tmp_path / "w.safetensors"))
    vit = backbone.model.model
    assert vit.blocks[2].mlp.fc1.weight.equal(state["blocks.2.mlp.fc1.weight"]) and vit.pos_embed.min() > -0.3
    assert vit.pos_embed.shape[1] < state["pos_embed"].shape[1] and vit.pos_embed.mean() > 0.4


def test_one_of_our_own_checkpoints_serves():
    theirs = load_model(STORED / "run").network.encoder
    ours = Backbone(theirs.name, 32)
    assert "network.encoder." in ours.load_pretrained(str(STORED / "run" / "last.ckpt"))
    torch.testing.assert_close(ours.model.state_dict(), theirs.model.state_dict())


def test_a_file_that_does_not_fit_is_refused(tmp_path):
    state = random_state("test_resnet")
    for content, message in (
        ({"unrelated": torch.zeros(1)}, "are missing"),
        ({key: value for key, value in state.items() if key != "bn1.bias"}, r"1 of its \d+ tensors are missing"),
        (state | {"bn1.bias": torch.zeros(3)}, "another shape"),
        (random_state("test_resnet", layers=[2, 1, 1, 1]), "deeper network"),
        (state | {"bn1.bias": state["bn1.bias"] * torch.nan}, "not finite"),
        (timm.create_model("test_resnet"), "more than weights"),
    ):
        with pytest.raises(InputError, match=message):
            loaded(tmp_path, content)


def colours(backbone):
    return [round(value, 5) for value in torch.cat([backbone.mean, backbone.std]).flatten().tolist()]


def published_colours(tag):
    published = timm.get_pretrained_cfg(tag)
    return [*published.mean, *published.std]


@pytest.fixture
def small_vit(monkeypatch):
    """The weights of `vit_small_patch16_224`, which is made one narrow block deep under all its tags."""
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=1, embed_dim=12))
    return random_state(VIT, img_size=32)


@pytest.mark.parametrize(
    ("name", "file", "layout", "tag"),
    [
        (VIT, "dino_deitsmall16_pretrain.pth", "plain", "dino"),
        (VIT, "mae_pretrain_vit.pth", "plain", "dino"),
        (VIT, "checkpoint.pth", "dino", "dino"),
        (VIT, "checkpoint.pth", "moco", "dino"),
        (f"{VIT}.dino", "w.pth", "plain", "dino"),
        (f"{VIT}.augreg_in1k", "checkpoint.pth", "dino", "augreg_in1k"),
    ],
)
def test_a_file_gets_the_mean_and_deviation_that_it_was_trained_with(tmp_path, small_vit, name, file, layout, tag):
    torch.save(LAYOUTS[layout](small_vit, small_vit), tmp_path / file)
    backbone = Backbone(name, 32)
    assert "for colours of mean" in backbone.load_pretrained(str(tmp_path / file))
    assert colours(backbone) == published_colours(f"{VIT}.{tag}")


def test_a_file_that_does_not_tell_them_is_refused_and_our_own_hands_them_on(tmp_path, small_vit):
    with pytest.raises(InputError, match=rf"mean and deviation.*{VIT}\.dino"):
        loaded(tmp_path, small_vit, VIT)
    torch.save(under("network.encoder.", Backbone(f"{VIT}.dino", 32).state_dict()), tmp_path / "last.ckpt")
    backbone = Backbone(VIT, 32)
    backbone.load_pretrained(str(tmp_path / "last.ckpt"))
    assert colours(backbone) == published_colours(f"{VIT}.dino") != published_colours(VIT)
