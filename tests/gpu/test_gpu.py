"""Every task in mixed precision on a GPU, beside the CPU in fp32."""

import numpy as np
import pytest
import torch

from tests.helpers import fit, read_csv, wce
from wce_lightning.training.hardware import fastest_precision

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU, so nothing was compared")


@pytest.mark.parametrize("precision", ["fastest", "16-mixed"])
@pytest.mark.parametrize("name", ["dscl", "probe", "ce", "fast", "sampler", "lesion2vec"])
def test_training_and_testing_agree_with_the_cpu(runs, frames, tmp_path, name, precision):
    source = ["--model.encoder", runs("dscl")] if name == "probe" else ["--data.root", frames]
    precision = fastest_precision("cuda") if precision == "fastest" else precision
    fit(name, tmp_path / "cpu", *source)
    fit(name, tmp_path / "gpu", *source, "--trainer.accelerator", "cuda", "--trainer.precision", precision)
    expected, found = (read_csv(tmp_path / run / "metrics.csv")["train/loss"][1] for run in ("cpu", "gpu"))
    assert found == pytest.approx(expected, rel=0.1, abs=0.02)
    for device in ("cpu", "cuda"):
        wce("test", tmp_path / "gpu", "--trainer.accelerator", device, "--out", tmp_path / f"on-{device}")
    wce("predict", tmp_path / "gpu", frames, "--out", tmp_path / "predictions.csv")
    expected, *others = (
        read_csv(tmp_path / folder / "predictions.csv").set_index("path").filter(regex="^p_")
        for folder in ("on-cpu", "on-cuda", ".")
    )
    for found in others:
        np.testing.assert_allclose(found.loc[expected.index], expected, atol=0.02)
