"""Start-up at Galar's size: 80 studies, 3.5 million frames and 29 labels."""

import os
import time

import numpy as np
import pandas as pd
from pytorch_lightning import Callback

from tests.benchmarks.measure import alone
from tests.helpers import fit_args, picture, save
from wce_lightning.cli import main
from wce_lightning.vocabulary import SECTIONS

FRAMES = 43_750  # a study


class FirstStepDone(BaseException):
    """No `SystemExit`, which the command would report as a stopped run."""


class StopAtTheFirstStep(Callback):
    def on_train_batch_end(self, *args):
        raise FirstStepDone


def start_up(root, out):
    """Seconds from the command to the end of its first training step, and of them on the processor."""
    started = time.perf_counter()
    stop = ["--trainer.callbacks+", f"{__name__}.StopAtTheFirstStep"]
    try:
        main(fit_args("multilabel", out, "--data.root", root, "--data.split", "official", *stop))
    except FirstStepDone:
        return time.perf_counter() - started, time.process_time()
    raise AssertionError("Training did not start.")


def test_training_starts_on_3_5_million_frames(tmp_path):
    # Every study links to one folder, in which each name is a link to one picture.
    frame, rng = save(tmp_path / "frames" / "frame_000000.PNG", picture()), np.random.default_rng(0)
    for number in range(1, FRAMES):
        os.link(frame, frame.with_name(f"frame_{5 * number:06d}.PNG"))
    (labels := tmp_path / "galar" / "Galar_labels_and_metadata" / "Labels").mkdir(parents=True)
    for study in range(1, 81):
        (tmp_path / "galar" / str(study)).symlink_to(frame.parent)
        runs = np.repeat(rng.random((FRAMES // 10, 24)) < np.geomspace(1e-4, 0.1, 24), 10, axis=0)
        section = pd.Categorical.from_codes(np.searchsorted([50, 100, 4000, 20_000], np.arange(FRAMES)), SECTIONS)
        marks = pd.DataFrame(runs).add_prefix("finding ").join(pd.get_dummies(section)).astype(int)
        marks.assign(section=section, frame=5 * marks.index).to_csv(labels / f"{study}.csv", index_label="index")
    (took, busy), peak = alone(start_up, tmp_path / "galar", tmp_path / "run")
    print(f"\nFirst step on 3.5 million frames: {took:.0f} s ({busy:.0f} s of processor time), peak {peak:.2f} GB")
    assert took < 120 and peak < 4
