from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import cdist

from tests.helpers import picture, save, wce
from tests.untrained import CLASSES, batch, untrained
from wce_lightning.data.phantom import phantom_frame, write_phantom
from wce_lightning.inference.adaptation import familiarity
from wce_lightning.inference.adaptation.familiarity import fit_familiarity
from wce_lightning.inference.adaptation.unfamiliar import MANY
from wce_lightning.inference.backends.pytorch import TorchPredictor
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.export import quantised, to_onnx
from wce_lightning.models.network import to_images
from wce_lightning.storage.files import read_json

TRAINING, VALIDATION = batch(60), batch(20, seed=100)


def familiar(model):
    batches = torch.from_numpy(TRAINING).split(16), [(torch.from_numpy(VALIDATION), None)]
    return replace(model, familiarity=fit_familiarity(model.network, *batches))


def test_strangeness_is_a_mahalanobis_distance_and_travels(tmp_path, monkeypatch):
    monkeypatch.setattr(familiarity, "_TINT", 0)  # so each training frame counts twice, as it is
    model = untrained(stages=3, rotations=4)
    familiar(model).save(tmp_path / "m.ckpt")
    maps = [model.network.encoder(to_images(torch.from_numpy(one)))[0].detach() for one in (TRAINING, VALIDATION)]
    training, validation = (np.hstack([one.mean((2, 3)), one.std((2, 3), correction=0)]).astype(float) for one in maps)
    training = training.repeat(2, 0)
    spreads = training.std(0, ddof=1)
    covariance = np.cov(training.T) + 0.01 * np.diag(spreads.clip(0.1 * spreads.mean() + 1e-6) ** 2)
    covariance += 0.02**2 * np.mean(training**2) * np.eye(len(covariance))
    distances = cdist(validation, training.mean(0)[None], "mahalanobis", VI=np.linalg.inv(covariance))[:, 0]
    stored = load_model(tmp_path / "m.ckpt")
    outputs = TorchPredictor(stored).run(VALIDATION)
    np.testing.assert_allclose(outputs.strangeness, distances / stored.familiarity["limit"], rtol=1e-2)
    assert TorchPredictor(model).run(VALIDATION).strangeness is None


@pytest.mark.parametrize("backbone", ["test_efficientnet", "test_vit"])
def test_another_cameras_colours_are_unfamiliar(backbone):
    predictor = TorchPredictor(familiar(untrained(backbone)))
    assert (predictor.run(VALIDATION[..., ::-1].copy()).strangeness > 1).all()
    assert (predictor.run(VALIDATION).strangeness > 1).sum() <= 3


@pytest.mark.parametrize("seed", [0, 1])
def test_new_patients_of_the_same_camera_are_familiar_whichever_one_validates(seed):
    rng, model = np.random.default_rng(seed), untrained(seed=seed)
    patients = [np.stack([phantom_frame(CLASSES[n % 3], rng, 32, one)[0] for n in range(12)]) for one in range(24)]
    training = [torch.from_numpy(frames) for frames in patients[1:9]]
    state = fit_familiarity(model.network, training, [training[0]])  # no patient could be more familiar
    predictor = TorchPredictor(replace(model, familiarity=state))
    for frames in [patients[0], *patients[9:]]:
        assert (predictor.run(frames).strangeness > 1).mean() < MANY
        assert (predictor.run(frames[..., [1, 0, 2]].copy()).strangeness > 1).all()


def test_a_few_odd_validation_frames_do_not_hide_another_camera():
    model, other_camera = untrained(), VALIDATION[..., ::-1].copy()
    validation = torch.from_numpy(np.concatenate([VALIDATION, other_camera[:2] // 3]))
    state = fit_familiarity(model.network, [torch.from_numpy(TRAINING)], [validation])
    assert state["limit"] < 1.2 * familiar(model).familiarity["limit"]
    assert (TorchPredictor(replace(model, familiarity=state)).run(other_camera).strangeness > 1).all()


@pytest.mark.parametrize("rounding", ["half", pytest.param("int8", marks=pytest.mark.slow)])
def test_rounding_does_not_make_the_training_frames_unfamiliar(tmp_path, rounding):
    model = untrained("resnet18", 64, stages=2)
    frames = np.stack([picture(seed, size=64) for seed in range(100)])
    training, validation = torch.from_numpy(frames).split(80)
    model = replace(model, familiarity=fit_familiarity(model.network, [training], [validation]))
    exact = TorchPredictor(model, "cpu").run(frames[:80]).strangeness
    if rounding == "half":
        rounded = TorchPredictor(model, "cpu", "half").run(frames[:80]).strangeness
    else:
        files = [str(save(tmp_path / f"{number}.png", frame)) for number, frame in enumerate(frames[:32])]
        options = onnxruntime.SessionOptions()  # with no fused layers, every processor rounds alike
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(quantised(to_onnx(model), model, files).SerializeToString(), options)
        (rounded,) = session.run(["strangeness"], {"frames": frames[:80]})
    assert np.median(rounded / exact) < 1.25


@pytest.mark.parametrize(("channels", "warns"), [([0, 1, 2], False), ([2, 1, 0], True)])
@pytest.mark.slow
def test_a_test_on_another_cameras_frames_says_so(runs, tmp_path, channels, warns):
    other = write_phantom(tmp_path / "other", patients=10, frames_per_class=1, size=64, seed=1)
    for file in other.glob("frames/*"):
        save(file, np.array(Image.open(file))[..., channels], quality=92)
    printed = wce("test", runs("fast"), "--data.root", other, "--out", tmp_path / "out")
    assert ("unlike the training frames" in printed) == warns
    assert any("100% of these frames" in line for line in read_json(tmp_path / "out/metrics.json")["notes"]) == warns


def test_fitting_leaves_a_training_network_as_it_was():
    network = untrained().network.train()
    before = {name: value.clone() for name, value in network.state_dict().items()}
    assert fit_familiarity(network, [torch.from_numpy(TRAINING)])["limit"] > 0
    assert all(module.training for module in network.modules())
    torch.testing.assert_close(network.state_dict(), before)
    assert fit_familiarity(network, [torch.from_numpy(TRAINING[:2])]) is None
