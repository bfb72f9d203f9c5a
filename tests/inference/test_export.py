import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.helpers import finish, picture, read_json, refused, save, start, wce
from wce_lightning.inference.predictor import Predictor


@pytest.mark.parametrize("name", ["dscl", "probe", "ce", "fast", "sampler", "lesion2vec"])
def test_exported_and_native_models_agree(runs, frames, tmp_path, name):
    model = runs(name)
    if name == "ce":  # and with it an enrolled model
        examples = save(tmp_path / "polyp" / "1.png", picture(1, "polyp")).parent
        wce("enroll", model, examples, "--out", model := tmp_path / "enrolled.ckpt")
    wce("export", model, "--out", file := tmp_path / "out" / "m.onnx")
    native, exported = Predictor.load(model), Predictor.load(file)
    assert (native.classes, native.preprocessing, native.examples) == (
        exported.classes,
        exported.preprocessing,
        exported.examples,
    )
    files = [str(path) for path in sorted(frames.glob("frames/*"))[::9]]  # a batch of 16, and one of 1
    ours, theirs = native.run_files(files), exported.run_files(files)
    np.testing.assert_allclose(theirs.probabilities, ours.probabilities, atol=1e-4)
    np.testing.assert_allclose(theirs.embeddings, ours.embeddings, atol=1e-4)
    np.testing.assert_allclose(theirs.distance, ours.distance, atol=2e-3)
    assert list(file.parent.iterdir()) == [file]
    assert not any(str(path).encode() in file.read_bytes() for path in (sys.prefix, Path(__file__).parents[2], frames))


def test_int8_keeps_its_accuracy_and_scans_without_torch(runs, frames, tmp_path):
    printed = wce("export", runs("ce"), "--int8", "--out", file := tmp_path / "m.onnx")
    before, after = map(float, re.search(r"15 validation frames: (\S+) in fp32, (\S+) in int8", printed).groups())
    assert after >= before - 0.07 and "QuantizeLinear" in {node.op_type for node in onnx.load(file).graph.node}
    code = (
        "import sys, wce_lightning as w; model, frames, out = sys.argv[1:]; w.scan(model, frames, out=out); "
        "w.predict(model, frames, out=out + '/p.csv'); assert not {'torch', 'pytorch_lightning'} & set(sys.modules)"
    )
    finish(start(file, frames / "frames", tmp_path / "out", program=("-c", code)))
    assert read_json(tmp_path / "out" / "frames" / "findings.json")["frames_scored"] == 150
    file.write_bytes(file.read_bytes()[:9000])
    assert "is damaged" in refused("predict", file, frames, "--out", tmp_path / "p.csv")
