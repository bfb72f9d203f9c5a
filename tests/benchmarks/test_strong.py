"""Scanning with strong.yaml: how fast, how close to fp32, and in how much memory.

The scans need a trained run of that recipe, named by WCE_RUN. Their frames are Kvasir-Capsule's if WCE_DATA is set.
"""

import ctypes
import io
import os
import shutil
import subprocess
import tarfile
import time
from collections import deque
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import wce_lightning
from results.hospital.measure import FOREIGN_BODY, NORMAL, kvasir
from tests.benchmarks.measure import alone, at_least, at_most, memory_gb, peak_gb, seconds
from tests.benchmarks.test_step import DEVICE, shipped
from tests.helpers import finish, picture, read_csv, read_json, save, start
from wce_lightning.data.studies.opening import open_study
from wce_lightning.inference.backends.precision import fast_half
from wce_lightning.inference.predictor import Predictor
from wce_lightning.studies import scanning

RUNS, LENGTH = 40, 4  # of neighbouring frames, for normal frames and again for lesions
EIGHT_VIEWS = "d747010"  # the release that the speed is compared with


class Timed(NamedTuple):
    frames: pd.DataFrame
    a_frame: float  # seconds for each distinct frame
    rest: float  # seconds that do not grow with a long study: loading, at most 300 heatmaps, and the page


def timed(model, study, out):
    score_study, passes = scanning.score_study, []

    def watched(*args):
        started = time.perf_counter()
        scores = score_study(*args)
        passes.append(time.perf_counter() - started)
        return scores

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "score_study", watched)
        whole = seconds(lambda: wce_lightning.scan(model, study, out=out))
    frames = read_csv(out / study.name / "frames.csv")
    return Timed(frames, passes[0] / (~frames["repeat"]).sum(), whole - passes[0])


@pytest.fixture(scope="module")
def run():
    if not os.environ.get("WCE_RUN"):
        pytest.skip("WCE_RUN does not name a run of strong.yaml")
    return Path(os.environ["WCE_RUN"])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A folder whose first half is normal frames, and whose second half is lesions."""
    folder = tmp_path_factory.mktemp("study")
    if not os.environ.get("WCE_DATA"):
        for number, label in enumerate(np.repeat(["normal", "vascular"], RUNS * LENGTH)):
            save(folder / f"{number}.jpg", picture(number, label, 224))
        return folder
    frames = kvasir(Path(os.environ["WCE_DATA"], "CapsuleVision"))
    files = []
    for kind in (frames["label"] == NORMAL, ~frames["label"].isin([NORMAL, FOREIGN_BODY])):
        starts = np.linspace(0, kind.sum() - LENGTH, RUNS).astype(int)
        files += list(frames["path"][kind].iloc[np.add.outer(starts, range(LENGTH)).ravel()])
    for number, file in enumerate(files):
        shutil.copyfile(file, folder / f"{number}.jpg")
    return folder


@pytest.fixture(scope="module")
def default(run, study, tmp_path_factory):
    scan = timed(run, study, tmp_path_factory.mktemp("scans"))
    minutes = (50_000 * scan.a_frame + scan.rest) / 60
    print(f"\nA scan: {1000 * scan.a_frame:.1f} ms a frame and {scan.rest:.0f} s, or {minutes:.0f} minutes for 50,000")
    return scan


@pytest.fixture
def earlier_wce(tmp_path):
    """Runs a command of the release whose strong.yaml took eight views in fp32."""
    archive = subprocess.run(["git", "archive", EIGHT_VIEWS], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy's history lacks {EIGHT_VIEWS}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(release := tmp_path / "release", filter="data")
    return lambda *args: finish(start(*args, cwd=release))


def test_a_scan_against_the_release_with_eight_views(earlier_wce, frames, study, default, tmp_path):
    """Its model is barely trained, which does not change its speed. Two lengths part a frame's time from start-up."""
    brief = ["--model.pretrained", "false", "--trainer.max_epochs", 1, "--trainer.limit_train_batches", 1]
    recipe = ["--config", "experiments/strong.yaml", "--model.gallery_per_class", 1]
    earlier_wce("fit", *recipe, *brief, "--data.root", frames, "--out", tmp_path / "run")
    assert read_json(tmp_path / "run" / "run.json")["versions"]["wce-lightning"] == "0.2.0"
    took = {}
    for count in (16, 80):
        for file in sorted(study.iterdir(), key=lambda file: int(file.stem))[::LENGTH][:count]:
            save(tmp_path / str(count) / file.name).write_bytes(file.read_bytes())
        scan = partial(earlier_wce, "scan", tmp_path / "run", tmp_path / str(count), "--out", tmp_path / "scans")
        took[count] = seconds(scan)
    a_frame = (took[80] - took[16]) / (80 - 16)
    print(f"\nAt {EIGHT_VIEWS}: {1000 * a_frame:.0f} ms a frame", end="")
    at_least("A scan, against that release's", a_frame / default.a_frame, 20 if fast_half(DEVICE) else 6)


def test_a_scan_decides_as_in_fp32(run, study, default):
    distinct = default.frames[~default.frames["repeat"]]
    model = wce_lightning.load(run, precision="full")
    full, ours = model.predict([study / path for path in distinct["path"]])["lesion_score"], distinct["lesion_score"]
    is_lesion = distinct["frame"].to_numpy() >= RUNS * LENGTH
    found = is_lesion & (full >= model.threshold).to_numpy()
    at_least(f"Still flagged, of {found.sum()} lesion frames", (ours[found] >= model.threshold).mean(), 0.99)
    at_most("The change in AUROC", abs(roc_auc_score(is_lesion, ours) - roc_auc_score(is_lesion, full)), 0.003)


@pytest.mark.skipif(DEVICE != "cpu", reason="A GPU waits for so short a study's frames")
def test_a_scan_against_decoding_and_the_model(run, study, tmp_path):
    """The scan and its parts take turns, so that a busy moment slows both."""
    predictor = Predictor.load(run)
    batch = np.stack([predictor.preprocessing.load(file) for file in study.iterdir()])
    predictor.run(batch[: predictor.batch])
    shares = []
    for turn in range(3):
        parts = seconds(lambda: deque(open_study(study), 0)) + seconds(lambda: predictor.run(batch))
        shares.append(parts / len(batch) / timed(run, study, tmp_path / str(turn)).a_frame)
    at_least("A scan's share of the speed of decoding and the model", np.median(shares), 0.85)


def gb_taken(action):
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        action()
        return (torch.cuda.max_memory_allocated() - before) / 1e9
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # which resets this process's peak
    before = memory_gb("VmRSS")
    action()
    return peak_gb() - before


def validating_and_training():
    """Validation in fp32 on a GPU's batch of 128, against training on 32 frames in the device's fastest precision."""
    task, half = shipped("strong.yaml").to(DEVICE, memory_format=torch.channels_last), fast_half(DEVICE)
    frames = torch.randint(256, (128, 1, task.image_size, task.image_size, 3), dtype=torch.uint8, device=DEVICE)
    labels = torch.arange(128, device=DEVICE) % 2

    def step():
        with torch.autocast(DEVICE, enabled=half is not None):
            loss = sum(task.train().losses(frames[:32], labels[:32]).values())
        loss.backward()

    return gb_taken(lambda: task.eval().evaluate_batch((frames[:, 0], labels))), gb_taken(step)


def test_validation_takes_little_more_memory_than_training():
    (validating, training), _ = alone(validating_and_training)
    at_most(f"Validation's {validating:.2f} GB, against a training step's {training:.2f}", validating / training, 1.5)
