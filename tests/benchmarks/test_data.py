"""Large tables, the look-alike search, the loader, and ten times the frames. All data is generated."""

import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from tests.benchmarks.measure import alone, memory_gb, seconds
from tests.helpers import configs, fit_args, picture, wce
from wce_lightning.data.frames.identity import with_identity
from wce_lightning.data.frames.lookalikes import find_lookalikes
from wce_lightning.data.phantom import write_phantom
from wce_lightning.data.sources import read_frames
from wce_lightning.errors import InputError
from wce_lightning.training.datamodule.datasets import TrainingFrames
from wce_lightning.training.tasks import Task


def load_table(root):
    return seconds(lambda: read_frames(root))


def test_a_galar_table_of_3_5_million_rows(tmp_path):
    (tmp_path / "labels").mkdir()
    rng = np.random.default_rng(0)
    for study in range(1, 81):
        marks = pd.DataFrame((rng.random((43_750, 29)) < 0.004).astype(int)).add_prefix("finding ")
        marks.rename_axis("frame").to_csv(tmp_path / "labels" / f"{study}.csv")
    took, peak = alone(load_table, tmp_path)
    print(f"\nGalar labels, 3.5 million rows: {took:.1f} s, peak {peak:.2f} GB")
    assert took < 60 and peak < 4


def search_thumbnails():
    rng = np.random.default_rng(0)
    thumbs = np.array(
        [cv2.resize(rng.integers(256, size=(16, 16, 3), dtype=np.uint8), (32, 32)) for _ in range(50_000)]
    )
    thumbs[-1] = np.rot90(thumbs[0])
    started = time.perf_counter()
    assert find_lookalikes(thumbs).loc[0, ["first", "second"]].tolist() == [0, 49_999]
    return time.perf_counter() - started


def test_look_alikes_among_50_000_frames():
    took, peak = alone(search_thumbnails)
    print(f"\nLook-alikes among 50,000 frames: {took:.1f} s, peak {peak:.2f} GB")
    assert took < 120 and peak < 2.5  # an N x N matrix of single bytes would take that alone


def watch_epochs(patch):
    """For each epoch: seconds of training, frames, seconds of loading, and memory in GB."""
    epochs, load = [], TrainingFrames.__getitem__

    def timed(self, draw):
        started = time.perf_counter()
        item = load(self, draw)
        epochs[-1]["loading"] += time.perf_counter() - started
        epochs[-1]["frames"] += len(draw)
        return item

    def begin(self):
        epochs.append({"started": time.perf_counter(), "loading": 0, "frames": 0})

    def end(self, *_):  # the system can take back the cache's mapped pages, so they are not counted
        epochs[-1] |= {"seconds": time.perf_counter() - epochs[-1]["started"], "memory": memory_gb("RssAnon")}

    patch.setattr(TrainingFrames, "__getitem__", timed)
    patch.setattr(Task, "on_train_epoch_start", begin)
    patch.setattr(Task, "on_train_batch_end", end)
    return epochs


@pytest.mark.parametrize("name", ["ce", "dscl"])
def test_loading_is_a_small_part_of_an_epoch(tmp_path, monkeypatch, name):
    data, epochs = write_phantom(tmp_path / "data", size=320), watch_epochs(monkeypatch)
    settings = ["--model.pretrained", "false", "--trainer.max_epochs", 2, "--data.root", data]
    wce("fit", *configs(name, "overlays/quick"), *settings, "--out", tmp_path / "run")
    share = epochs[1]["loading"] / epochs[1]["seconds"]
    print(f"\nLoading and augmenting, {name} with the quick overlay and no workers: {share:.1%} of an epoch")
    assert share < 0.1


def train_on(manifest, out):
    epochs = watch_epochs(pytest.MonkeyPatch())
    wce(*fit_args("ce", out, "--data.root", manifest, "--data.image_size", 64))
    return 1000 * epochs[1]["seconds"] / epochs[1]["frames"], epochs[1]["memory"]


def test_ten_times_the_frames(tmp_path):
    rows, pictures = [], [picture(seed, size=96) for seed in range(200)]
    rng = np.random.default_rng(0)
    for number in range(34_840):
        noise = cv2.resize(rng.random((10, 10)), (96, 96))[..., None]  # or they would all be look-alikes
        cv2.imwrite(os.fspath(tmp_path / f"{number}.jpg"), (pictures[number % 200] * noise).astype(np.uint8))
        rows.append((f"{number}.jpg", "abc"[number % 3], number // 100))
    results = []
    for count in (3_484, 34_840):
        pd.DataFrame(rows[:count], columns=["path", "label", "patient"]).to_csv(tmp_path / f"{count}.csv", index=False)
        (ms, memory), peak = alone(train_on, tmp_path / f"{count}.csv", tmp_path / f"run-{count}")
        print(f"\nTraining on {count:,} frames: {ms:.2f} ms a frame, {memory:.2f} GB held, peak {peak:.2f} GB", end="")
        results.append((ms, memory))
    (small_ms, small_gb), (large_ms, large_gb) = results
    growth = (large_gb - small_gb) * 1e6 / (34_840 - 3_484)
    print(f"\nMemory grows by {growth:.1f} kB a frame; a cached frame is 19.2 kB")
    assert large_ms < 1.15 * small_ms and growth < 3


def cpu_seconds(action):
    started = time.process_time()
    action()
    return time.process_time() - started


def test_a_manifest_whose_paths_miss_is_answered_as_fast(tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(50_000):
        (tmp_path / "frames" / f"f{number}.jpg").write_bytes(b"%d" % number)

    def answer():
        with suppress(InputError):
            with_identity(read_frames(tmp_path / "m.csv").frames)

    spellings = {"clean": "frames/f{}.jpg", "letter case": "Frames/F{}.JPG", "extension": "frames/f{}.png"}
    answering = {}
    for kind, spelling in (spellings | {"no folder": "f{}.jpg"}).items():
        lines = (f"{spelling.format(n)},{'ab'[n % 2]},{n // 100}" for n in range(50_000))
        (tmp_path / "m.csv").write_text("\n".join(["path,label,patient", *lines]))
        answering[kind] = cpu_seconds(answer)
        print(
            f"\n50,000 rows, {kind}: checked or refused in {answering[kind]:.2f} s",
            end="",
        )
    assert max(answering.values()) < 2 * answering["clean"]


def audit_in_turns(root):
    """Mean processor seconds for 3,000 and for 30,000 frames. The sizes take turns, so a busy moment slows both."""

    def audit(count):
        folder = Path(root, str(count))
        return cpu_seconds(partial(wce, "audit", folder / "m.csv", "--out", folder / "audit", "--overwrite"))

    audit(100)  # pays for the imports
    rounds = np.array([[audit(count) for count in (3_000, 3_000, 30_000, 3_000, 3_000)] for _ in range(3)])
    return np.delete(rounds, 2, axis=1).mean(), rounds[:, 2].mean()


def test_the_audit_of_ten_times_the_frames(tmp_path):
    rng, pictures = np.random.default_rng(0), [picture(seed, size=224) for seed in range(100)]
    (tmp_path / "f").mkdir()
    for number in range(30_000):
        shade = cv2.resize(rng.uniform(0.3, 1, (12, 12)).astype(np.float32), (224, 224))[..., None]
        cv2.imwrite(os.fspath(tmp_path / "f" / f"{number}.jpg"), (pictures[number % 100] * shade).astype(np.uint8))
    for count in (100, 3_000, 30_000):
        lines = (f"f/{number}.jpg,{'abc'[number % 3]},{number * 30 // count}" for number in range(count))
        (tmp_path / str(count)).mkdir()
        (tmp_path / str(count) / "m.csv").write_text("\n../".join(["path,label,patient", *lines]))
    (small, large), _ = alone(audit_in_turns, tmp_path)
    print(f"\nAudit: 3,000 frames in {small:.1f} s, 30,000 in {large:.1f} s: {large / small:.1f} times")
    assert large <= 12 * small
