import numpy as np
import pytest
import torch
from PIL import Image

import wce_lightning as wce
from tests.helpers import picture, read_csv
from tests.untrained import CLASSES, STORED
from wce_lightning.errors import InputError

FILES = sorted(STORED.glob("frames/frames/*"))[:3]


@pytest.fixture(scope="module")
def model():
    return wce.load(STORED / "run")


@pytest.mark.parametrize("name", ["run", "model.onnx"])
def test_a_folder_gives_what_the_run_tested_and_nothing_is_written(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, stored = wce.load(STORED / name), read_csv(STORED / "run" / "predictions.csv")
    table = model.predict(STORED / "frames").set_index("path").loc[stored["path"]]
    np.testing.assert_allclose(table.filter(regex="^p_"), stored.filter(regex="^p_"), atol=1e-4)
    assert model.classes == CLASSES and table["predicted"].tolist() == stored["predicted"].tolist()
    assert not list(tmp_path.iterdir())


def test_every_form_of_the_same_frames_gives_the_same_rows(model):
    images = [Image.open(file) for file in FILES]
    arrays, expected = np.stack(images), model.embed(FILES)
    mixed = (str(FILES[0]), images[1].convert("RGBA"), arrays[2])
    for x in (images, arrays, list(arrays), mixed, torch.from_numpy(arrays), iter(FILES), np.array(FILES, str)):
        np.testing.assert_allclose(model.embed(x), expected, atol=1e-5)
    for x in (FILES[0], images[0], arrays[0]):
        np.testing.assert_allclose(model.embed(x), expected[:1], atol=1e-5)
    np.testing.assert_allclose(model.embed(arrays[0, ..., 1]), model.embed(images[0].getchannel("G")), atol=1e-5)
    assert model.predict(mixed)["path"].tolist() == [str(FILES[0]), "", ""]
    assert model.heatmap(images).shape == (3, 31, 31) and model.overlay(FILES[0])[0].size == (320, 320)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((32, 32, 3)), "as uint8"),
        (np.zeros((3, 32, 32), np.uint8), "RGB order"),
        ([], "no frames"),
        (None, "NoneType"),
        ("nowhere.png", "does not exist"),
    ],
)
def test_what_is_not_a_frame_is_refused(model, x, message):
    with pytest.raises(InputError, match=message):
        model.predict(x)


def test_devices_and_precisions(model):
    half = wce.load(STORED / "run", device="cpu", precision="half")
    assert 0 < np.abs(half.embed(FILES) - model.embed(FILES)).max() < 0.05
    for name, options in (("run", {"device": "cuda:99"}), ("model.onnx", {"device": "tpu"})):
        with pytest.raises(InputError, match="--device"):
            wce.load(STORED / name, **options)


def test_a_generator_may_fill_the_same_array_again(model):
    frames = [picture(seed) for seed in range(3)]

    def reusing():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            buffer[:] = frame
            yield buffer

    assert model.predict(reusing()).equals(model.predict(frames))
