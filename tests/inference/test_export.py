import re
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from tests.helpers import finish, picture, read_json, refused, save, start, wce
from tests.untrained import STORED, batch, cross_validation, model_of, untrained
from wce_lightning.inference.adaptation.familiarity import fit_familiarity
from wce_lightning.inference.adaptation.gallery import Gallery
from wce_lightning.inference.predictor import Predictor
from wce_lightning.models.network import Architecture, Network

pytestmark = pytest.mark.slow

FILES = [str(file) for file in sorted(STORED.glob("frames/frames/*"))[:5]]


def enrolled(folder):
    examples = save(folder / "polyp" / "1.png", picture(1, "polyp")).parent
    wce("enroll", STORED / "run", examples, "--out", folder / "m.ckpt")
    return folder / "m.ckpt"


def sampler_without_a_classifier(folder):
    gallery = Gallery(torch.randn(6, 8), torch.arange(6) % 3, list("abcdef"))
    network = Network(Architecture("test_resnet", 32, embedding_size=8, sampler="test_resnet"))
    model_of(network, gallery=gallery).save(folder / "m.ckpt")
    return folder / "m.ckpt"


def ensemble(folder):
    """Of a whole CNN, and of a cut one with two views and all that a model may store."""
    cut = untrained(seed=1, stages=2, whiten=True, mirrors=True, head_norm=True)
    familiarity = fit_familiarity(cut.network, [torch.from_numpy(batch(20))])
    classes = replace(cut.classes.with_roles({"vascular": "landmark"}), titles={"normal": "Clean"})
    members = [replace(untrained(size=64), classes=classes), replace(cut, familiarity=familiarity, classes=classes)]
    return cross_validation(folder / "cv", members)


@pytest.mark.parametrize("make", [enrolled, sampler_without_a_classifier, ensemble])
def test_exported_and_native_models_agree(tmp_path, make):
    wce("export", model := make(tmp_path), "--out", file := tmp_path / "out" / "m.onnx")
    native, exported = Predictor.load(model), Predictor.load(file)
    for name in {field.name for field in fields(Predictor)} - {"examples"}:  # which an export knows only by digest
        assert getattr(native, name) == getattr(exported, name)
    prepared = np.stack([native.preprocessing.load(file) for file in FILES])
    ours, theirs = native.run(prepared), exported.run(prepared)
    np.testing.assert_allclose(theirs.probabilities, ours.probabilities, atol=1e-4)
    np.testing.assert_allclose(theirs.embeddings, ours.embeddings, atol=1e-4)
    np.testing.assert_allclose(theirs.distance, ours.distance, atol=2e-3)
    if make is ensemble:
        for name in ("strangeness", "disagreement"):
            np.testing.assert_allclose(getattr(theirs, name), getattr(ours, name), rtol=1e-2, atol=1e-4)
        np.testing.assert_allclose(exported.heatmaps(batch(3, 64)), native.heatmaps(batch(3, 64)), atol=0.05)
    assert list(file.parent.iterdir()) == [file]
    assert not any(
        str(path).encode() in file.read_bytes() for path in (sys.prefix, Path(__file__).parents[2], tmp_path)
    )


def test_int8_keeps_its_accuracy_and_scans_without_torch(runs, frames, tmp_path):
    printed = wce("export", runs("ce"), "--int8", "--out", file := tmp_path / "m.onnx")
    before, after = map(float, re.search(r"accuracy is (\S+) in fp32, and (\S+) in int8", printed).groups())
    assert "validation frames. Of 15 frames, int8 changes the flag of" in printed
    assert Predictor.load(file, "cpu").hardware.endswith("in int8")
    assert after >= before - 0.07 and "QuantizeLinear" in {node.op_type for node in onnx.load(file).graph.node}
    assert int(re.search(r"(\d+)% count as unfamiliar in fp32, and \d+% in int8", printed)[1]) <= 20
    code = (
        "import sys, wce_lightning as w; model, frames, out = sys.argv[1:]; w.scan(model, frames, out=out); "
        "w.predict(model, frames, out=out + '/p.csv'); assert not {'torch', 'pytorch_lightning'} & set(sys.modules)"
    )
    finish(start(file, frames / "frames", tmp_path / "out", program=("-c", code)))
    assert read_json(tmp_path / "out" / "frames" / "findings.json")["frames_scored"] == 150
    whole = file.read_bytes()
    weights = max((tensor.raw_data for tensor in onnx.load(file).graph.initializer), key=len)
    for damaged in (whole[:9000], whole.replace(weights, bytes(len(weights)))):
        file.write_bytes(damaged)
        assert "is damaged" in refused("predict", file, frames, "--out", tmp_path / "p.csv")
