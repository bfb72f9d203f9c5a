"""Kills at random moments, which take too long for `make test`."""

import random
import signal
import time

import yaml
from PIL import Image

from tests.helpers import finish, fit, fit_args, read_csv, read_json, same_weights, start
from wce_lightning.inference.checkpoint import load_model

OPENERS = {
    ".ckpt": load_model,
    ".csv": read_csv,
    ".json": read_json,
    ".png": lambda path: Image.open(path).load(),
    ".yaml": lambda path: yaml.safe_load(path.read_text())["model"],
}


def test_every_file_opens_after_each_of_20_kills(frames, tmp_path):
    settings, rng = ["--data.root", frames, "--trainer.max_epochs", 40], random.Random(0)
    args = [*fit_args("dscl", tmp_path / "killed", *settings), "--resume"]
    opened = set()
    for _ in range(20):
        process = start(*args)
        next(line for line in process.stdout if "test frames" in line)  # its first write comes next
        time.sleep(rng.uniform(0, 1.5))
        process.kill()
        finish(process, -signal.SIGKILL)
        for file in (tmp_path / "killed").glob("[!.]*"):
            OPENERS[file.suffix](file)
            opened.add(file.suffix)
    finish(start(*args))
    fit("dscl", tmp_path / "unbroken", *settings)
    assert opened == set(OPENERS) and same_weights(tmp_path / "killed", tmp_path / "unbroken")
