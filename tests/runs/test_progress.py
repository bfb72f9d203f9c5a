"""Lightning's bar on a terminal, and plain lines anywhere else."""

import pytest

from tests.helpers import FIXTURES, fit
from wce_lightning.runs import fitting


@pytest.mark.parametrize(
    ("terminal", "wanted", "drawn"), [(True, True, True), (True, False, False), (False, True, False)]
)
def test_the_bar_is_drawn_only_on_a_terminal_and_each_epoch_leaves_a_line(
    tmp_path, monkeypatch, terminal, wanted, drawn
):
    monkeypatch.setattr(fitting, "on_terminal", lambda: terminal)
    printed = fit(
        "ce", tmp_path, "--data.root", FIXTURES / "format-2" / "frames", "--trainer.enable_progress_bar", wanted
    )
    assert "Epoch 1/2: train/loss" in printed and "val/lesion_auroc" in printed
    assert ("it/s" in printed) == drawn and "Epoch 1/1" not in printed
