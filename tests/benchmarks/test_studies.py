"""Scanning, searching and reviewing whole studies. The frames are generated."""

import shutil
import time
from collections import deque
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import torch

import wce_lightning
from tests.benchmarks.measure import alone, at_least, seconds, timed_scan
from tests.helpers import configs, picture, read_json, save, wce
from tests.made_studies import finding, result_of
from wce_lightning.classes import Classes
from wce_lightning.data.phantom import write_phantom
from wce_lightning.data.phantom_study import write_video
from wce_lightning.data.studies.opening import open_study
from wce_lightning.evaluation.studies.lesions import runs
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.predictor import Predictor
from wce_lightning.processor import cores
from wce_lightning.reporting.scan.review import write_review
from wce_lightning.storage.scan_folder import StudyFolder, still_name
from wce_lightning.studies.findings.rule import Rule


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A ResNet-18 at 224 px, its int8 export, and videos of 320 px with a lesion in every 250th frame."""
    folder = tmp_path_factory.mktemp("studies")
    model = [
        "--model.backbone",
        "resnet18",
        "--data.image_size",
        224,
        "--data.batch_size",
        8,
        "--trainer.max_epochs",
        4,
    ]
    data = write_phantom(folder / "data", size=320)
    wce("fit", *configs("ce", "overlays/demo"), *model, "--data.root", data, "--out", folder / "run")
    wce("export", folder / "run", "--int8", "--out", folder / "int8.onnx")
    frames = [picture(seed, "normal" if seed else "vascular", 320) for seed in range(250)]
    for count in (1_000, 5_000, 50_000):
        write_video(folder / f"{count}.mp4", (frames[number % 250] for number in range(count)))
    return folder


def plain_loop(run, video):
    """Decode, preprocess and predict in eager fp32, 16 frames at a time. Returns frames a second."""
    model = load_model(run)
    encoder, scores, started = model.network.encoder, [], time.perf_counter()
    with av.open(video) as container, torch.inference_mode():
        frames = (model.preprocessing(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0))
        while batch := list(islice(frames, 16)):
            images = torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2).contiguous() / 255
            logits = model.network.classifier(encoder.model((images - encoder.mean) / encoder.std))
            scores += (1 - logits.softmax(1)[:, model.classes.index("normal")]).tolist()
    assert runs(np.array(scores) >= 0.5)
    return len(scores) / (time.perf_counter() - started)


@pytest.fixture(scope="module")
def int8_scans(folder):
    """Seconds and peak memory, by the study's length."""
    model = folder / "int8.onnx"
    return {count: alone(timed_scan, model, folder / f"{count}.mp4", folder / "scans") for count in (5_000, 50_000)}


def test_a_scan_in_int8(folder, int8_scans):
    plain, _ = alone(plain_loop, folder / "run", folder / "1000.mp4")
    print(f"\nPlain fp32 loop: {plain:.0f} frames a second", end="")
    speeds, peaks = [], []
    for count, (took, peak) in int8_scans.items():
        record = read_json(folder / "scans" / str(count) / "findings.json")
        assert record["frames_scored"] == count and len(record["findings"]) >= count // 250
        speeds.append(speed := count / took)
        print(f"\nint8, {count:,} frames: {speed:.0f} a second, {speed / plain:.2f} times, peak {peak:.2f} GB")
        peaks.append(peak)
    assert peaks[1] < min(2, peaks[0] + 0.1)
    has_vnni = torch.cpu._is_vnni_supported()
    at_least(f"An int8 scan {'with' if has_vnni else 'without'} VNNI", speeds[1] / plain, 4.5 if has_vnni else 2.2)


def test_a_student_against_the_fast_recipe(folder):
    """Both networks as shipped, barely trained, in int8. No frame reaches the threshold, so neither draws heatmaps."""
    brief = ["--model.pretrained", "false", "--trainer.max_epochs", 1, "--trainer.limit_train_batches", 2]
    wce("fit", *configs("fast"), *brief, "--data.root", folder / "data", "--out", folder / "fast")
    wce("fit", *configs("distil"), *brief, "--model.teacher", folder / "fast", "--out", folder / "student")
    took = {}
    for name in ("fast", "student"):
        wce("export", folder / name, "--int8", "--out", model := folder / f"{name}.onnx")
        took[name], _ = alone(timed_scan, model, folder / "5000.mp4", folder / f"{name}-scans", 0.999)
        print(f"\n{name}: {5000 / took[name]:.0f} frames a second")
    at_least("The student's scan", took["fast"] / took["student"], 3)


def decoding_alone(video):
    """To RGB, in one thread. Returns frames a second."""
    study = open_study(Path(video))
    return study.expected / seconds(lambda: deque(study, 0))


def model_alone(model, precision):
    """On the best device, from a batch that is already prepared. Returns frames a second."""
    predictor = Predictor.load(model, precision=precision)
    batch = np.stack([predictor.preprocessing(picture(size=320))] * predictor.batch)
    predictor.run(batch)
    return 100 * len(batch) / seconds(lambda: [predictor.run(batch) for _ in range(100)])


def test_report_a_scan_against_its_parts(folder, int8_scans):
    has_gpu = torch.cuda.is_available()
    model, precision = (folder / "run", "half") if has_gpu else (folder / "int8.onnx", "full")
    decoding, scoring = alone(decoding_alone, folder / "5000.mp4")[0], alone(model_alone, model, precision)[0]
    # Without a GPU or spare cores, the two parts take their time from each other.
    bound = min(decoding, scoring) if has_gpu or cores() > 2 else 1 / (1 / decoding + 1 / scoring)
    video, out = folder / "50000.mp4", folder / ("on-gpu" if has_gpu else "scans")
    took, peak = alone(timed_scan, model, video, out, 0.5, precision) if has_gpu else int8_scans[50_000]
    again = seconds(lambda: wce_lightning.scan(model, video, out=out, threshold=0.6))
    print(
        f"\nFrames a second: {decoding:.0f} decoded, {scoring:.0f} scored, {50_000 / took:.0f} scanned. "
        f"50,000 frames took {took:.0f} s and {peak:.2f} GB, and a new threshold {again:.1f} s"
    )
    print(f"The scan has {50_000 / took / bound:.3f} of the speed that its parts allow")


def test_report_a_query_over_a_million_frames(folder, tmp_path):
    """The study is moved after its scan, so no time goes to reading it again for the pictures of the hits."""
    save(tmp_path / "one" / "1.png", picture(1, "vascular", 320))
    wce("scan", folder / "int8.onnx", tmp_path / "one", "--out", tmp_path / "scans")
    example = (tmp_path / "one").rename(tmp_path / "moved") / "1.png"
    rng, rows = np.random.default_rng(0), pd.read_csv(tmp_path / "scans/one/frames.csv").iloc[[0] * 50_000]
    for number in range(20):
        study = shutil.copytree(tmp_path / "scans" / "one", tmp_path / "scans" / str(number))
        np.save(study / "embeddings.npy", (rng.standard_normal((50_000, 512), np.float32) / 512**0.5).astype("<f2"))
        np.save(study / "distinct.npy", np.arange(50_000.0)[:, None] / [1, 25])
        with StudyFolder(study).adding() as added:
            rows.assign(score=rng.random(50_000)).to_csv(added / "frames.csv", index=False)
    query = wce_lightning.query
    took = seconds(lambda: query(tmp_path / "scans", like=example, out=tmp_path / "q.csv"))
    print(f"\nA query over a million frames of 512 dimensions: {took:.2f} s")
    assert pd.read_csv(tmp_path / "q.csv")["study"][0] == "one"


def test_the_review_page_with_1000_findings(tmp_path, page):
    scores = np.where(np.arange(100_000) % 100 == 50, 0.9, 0.1)
    frames = pd.DataFrame({"frame": range(100_000), "lesion_score": scores})
    findings = [replace(finding(n, n), stills=tuple(range(n - 3, n + 4))) for n in range(50, 100_000, 100)]
    still = save(tmp_path / still_name(0), picture(size=320))
    for number in (number for one in findings for number in one.stills):
        shutil.copy(still, tmp_path / still_name(number))
    write_review(StudyFolder(tmp_path), result_of(frames, findings, Rule(Classes.of(["N", "ulcer"]), 0.5)))
    opening = seconds(lambda: page.goto((tmp_path / "review.html").as_uri()))

    letters = cycle("cx")  # the page takes one key twice in quick succession for a slip

    def decide():
        page.keyboard.press(next(letters))
        page.evaluate("new Promise(requestAnimationFrame)")

    keys = [seconds(decide) for _ in range(1000)]
    print(f"\nReview page: opens in {opening:.2f} s; 95% of keys take under {1000 * np.quantile(keys, 0.95):.0f} ms")
    assert page.inner_text("#tally") == "1000 of 1000 decided" and opening < 2 and np.quantile(keys, 0.95) < 0.1
