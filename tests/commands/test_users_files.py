"""No command loses a byte of a user's files, or a finished result of its own."""

import os
import shutil
from itertools import count

import pytest

import wce_lightning
from tests.helpers import TINY, configs, read_csv, wce
from tests.made_studies import write_frames
from wce_lightning.evaluation.frames.results import pool
from wce_lightning.storage.files import write_json

MINE = ["notes.txt", "labels.xlsx", "figures/roc.pdf", "frames/1.png", "study/notes.txt", "experiments/mine.yaml"]
STARTS_AFRESH = {"fit": ["--resume"], "cv": [], "demo": []}  # they take only a new folder, and have no --overwrite


@pytest.fixture
def commands(runs, frames, shared):
    """The words that make each command write into the current folder. Inputs are made when they are asked for."""

    def folds(name):
        def make(out):
            shutil.copytree(runs(name), out / "fold-1")
            write_json(out / "cv.json", {"folds": [1], "data": ""})
            pool(out, [1], [])

        return shared(f"one-fold-of-{name}", make)

    def study():
        return shared("short-study", lambda folder: write_frames(folder / "study", 6)) / "study"

    def scans():
        return shared("short-scan", lambda out: wce("scan", runs("ce"), study(), "--out", out))

    def examples():
        def make(folder):
            rows = read_csv(frames / "manifest.csv")[:6]
            folder.mkdir()
            rows[["label"]].assign(path=f"{frames}/" + rows["path"]).to_csv(folder / "manifest.csv", index=False)

        return shared("six-examples", make)

    here, training = ["--out", "."], [*configs("ce", "overlays/demo"), *TINY, "--data.root", frames]
    return {
        "adapt": lambda: [runs("ce"), study(), "--out", "model.ckpt"],
        "audit": lambda: [frames, *here],
        "compare": lambda: [runs("ce"), *here],
        "cv": lambda: [*training, *here],
        "demo": lambda: here,
        "doubts": lambda: [folds("ce"), "--count", 2, *here],
        "enroll": lambda: [runs("ce"), examples(), "--out", "model.ckpt"],
        "ensemble": lambda: [folds("ce"), folds("fast"), *here],
        "export": lambda: [runs("ce"), "--out", "model.onnx"],
        "fewshot": lambda: [runs("ce"), "--shots", 1, "--episodes", 2, *here],
        "fit": lambda: [*training, *here],
        "init": list,
        "predict": lambda: [runs("ce"), study(), "--out", "table.csv", "--heatmaps", "."],
        "query": lambda: [scans(), "--like", study(), "--out", "table.csv"],
        "report": lambda: [runs("ce"), "--no_frames", "--out", "page.html"],
        "saliency": lambda: [runs("ce"), "--frames", "val", *here],
        "scan": lambda: [runs("ce"), study(), *here],
        "suggest": lambda: [runs("ce"), study(), "--out", "table.csv"],
        "test": lambda: [runs("ce"), *here],
    }


def files_in(folder):
    visible = (file for file in folder.rglob("*") if "/." not in f"/{file.relative_to(folder).as_posix()}")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in visible if file.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(wce_lightning.COMMANDS) - {"validate"}))
def test_a_command_replaces_only_what_it_wrote_and_only_at_the_end(commands, tmp_path, monkeypatch, name):
    words, again = [name, *commands[name]()], STARTS_AFRESH.get(name, ["--overwrite"])
    writes, fsync = [], os.fsync

    def enter(folder, names):
        for file in names:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(f"path,label\nmy own {file},normal\n")
        monkeypatch.chdir(folder)
        return files_in(folder)

    # Beside a user's other files, it writes its own and leaves theirs.
    mine, results = enter(folder := tmp_path / "beside", MINE), ["config.yaml", "metrics.csv", "probe.yaml"]
    monkeypatch.setattr(os, "fsync", writes.append)
    wce(*words, code=2 * (name in STARTS_AFRESH))
    finished = files_in(folder)
    assert mine.items() <= finished.items()
    if name not in STARTS_AFRESH:
        results = sorted(finished.keys() - mine.keys())
        assert results
        # Run again, or stopped half way through replacing them, it leaves its results whole.
        half = count(len(writes) // 2, -1)
        wce(*words, code=0 if name in ("init", "scan") else 2)

        def stop_half_way(file):
            if next(half) == 0:
                raise KeyboardInterrupt

        monkeypatch.setattr(os, "fsync", stop_half_way)
        wce(*words, *again, code=130)
        assert files_in(folder) == finished and not list(folder.rglob("*.partial"))
    monkeypatch.setattr(os, "fsync", fsync)

    # Where the user's files have the names of its own, it refuses. Only `init` sets them aside instead.
    mine = enter(folder := tmp_path / "in the way", results)
    wce(*words, code=2)
    assert files_in(folder) == mine
    wce(*words, *again, code=0 if name == "init" else 2)
    assert set(mine.values()) <= set(files_in(folder).values()) if name == "init" else files_in(folder) == mine
