"""Running the command line as a user does, and making small inputs."""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from wce_lightning.cli import main
from wce_lightning.data.phantom import phantom_frame
from wce_lightning.recipes import EXPERIMENTS

FIXTURES = Path(__file__).parent / "fixtures"
TINY = ["--data.image_size", "32", "--data.source_size", "64", "--trainer.max_epochs", "2"]
TINY += ["--trainer.accelerator", "cpu", "--trainer.precision", "32-true"]
LEARNS = ["--trainer.max_epochs", "25", "--trainer.check_val_every_n_epoch", "25", "--data.image_size", "48"]
AWKWARD = {"normal": "U>10", "vascular": "a/b_50%", "inflammatory": "=1+1"}


def wce(*args, code=0):
    """Run a command in this process, and return all that it printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        result = main(args)
    assert result == code, printed.getvalue()
    return printed.getvalue()


def refused(*args):
    printed = wce(*args, code=2)
    assert printed.count("Error: ") == 1 and "Traceback" not in printed, printed
    return printed.partition("Error: ")[2]


def configs(*names):
    return [word for name in names for word in ("--config", str(EXPERIMENTS / f"{name}.yaml"))]


def fit_args(experiment, out, *args):
    files = configs(*experiment.split(), "overlays/demo")
    return ["fit", *files, *TINY, *map(str, args), "--out", str(out)]


def fit(experiment, out, *args):
    return wce(*fit_args(experiment, out, *args))


def start(*args, program=("-m", "wce_lightning"), **options):
    """Start a command in a process of its own."""
    command = [sys.executable, *map(str, (*program, *args))]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finish(process, code=0, timeout=600):
    printed = process.communicate(timeout=timeout)[0]
    assert process.returncode == code, printed
    return printed


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_csv(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def enlarges(page, picture):
    """Tell whether a click shows a page's picture large, and Escape puts it back."""
    before = picture.bounding_box()
    picture.click()
    large = picture.bounding_box()
    page.keyboard.press("Escape")
    grew = all(large[side] > 1.5 * before[side] for side in ("width", "height"))
    return grew and picture.bounding_box()["height"] == before["height"]


def picture(seed=0, label="normal", size=64):
    return phantom_frame(label, np.random.default_rng(seed), size)[0]


def save(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((8, 8, 3), 90, np.uint8) if pixels is None else pixels).save(path, **options)
    return path


def tree(root, *names):
    for name in names:
        save(root / name)
    return root


def relabelled(frames, file, names):
    """A manifest of the same frames under other class names."""
    rows = read_csv(frames / "manifest.csv").drop(columns="mask")
    rows.assign(path=f"{frames}/" + rows["path"], label=rows["label"].replace(names)).to_csv(file, index=False)
    return file


def same_weights(first, second):
    from wce_lightning.inference.checkpoint import read_checkpoint

    ours, theirs = (read_checkpoint(run)["state_dict"] for run in (first, second))
    return ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)
