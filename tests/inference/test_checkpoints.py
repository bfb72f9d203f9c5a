import os
import shutil

import numpy as np
import pytest
import torch

from tests.helpers import FIXTURES, read_csv, refused, wce
from wce_lightning.inference.checkpoint import read_checkpoint

RELEASED = sorted((FIXTURES).glob("format-*"))


class RunsCode:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


@pytest.mark.parametrize("kind", ["code", "cut off", "zeroed", "text", "foreign", "newer", "edited", "backbone"])
def test_a_bad_checkpoint_gets_a_message_and_runs_nothing(tmp_path, kind):
    good, file = read_checkpoint(RELEASED[0] / "run"), tmp_path / "model.ckpt"
    whole = (RELEASED[0] / "run" / "last.ckpt").read_bytes()
    weights = good["wce"]["gallery"]["embeddings"].numpy().tobytes()
    architecture = good["wce"]["architecture"] | {"backbone": "hf-hub:someone/model"}
    content, message = {
        "code": (good | {"extra": RunsCode(tmp_path / "ran")}, "more than weights"),
        "cut off": (whole[:50_000], "cut off"),
        "zeroed": (whole.replace(weights, bytes(len(weights))), "damaged"),
        "text": (b"<html>Not found</html>", "damaged"),
        "foreign": ({"state_dict": good["state_dict"]}, "not written by wce-lightning"),
        "newer": (good | {"wce": good["wce"] | {"format": 99}}, "format 99"),
        "edited": (good | {"state_dict": {}}, "incomplete"),
        "backbone": (good | {"wce": good["wce"] | {"architecture": architecture}}, "no backbone called"),
    }[kind]
    file.write_bytes(content) if isinstance(content, bytes) else torch.save(content, file)
    assert message in refused("predict", file, RELEASED[0] / "frames", "--out", tmp_path / "p.csv")
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["probe", "sampler", "lesion2vec"])
def test_a_checkpoint_alone_predicts_what_its_run_tested(runs, frames, tmp_path, name):
    wce("predict", shutil.copy(runs(name) / "last.ckpt", tmp_path / "alone.ckpt"), frames, "--out", tmp_path / "p.csv")
    tested, predicted = (
        read_csv(file).set_index("path") for file in (runs(name) / "predictions.csv", tmp_path / "p.csv")
    )
    assert len(predicted) == 150 and predicted["label"][tested.index].equals(tested["label"])
    np.testing.assert_allclose(predicted.loc[tested.index].filter(regex="^p_"), tested.filter(regex="^p_"), atol=1e-4)
