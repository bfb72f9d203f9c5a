"""Generated frames and tiny trained runs that the tests share. Tests copy a run before they change it."""

import math
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

os.environ["HF_HUB_OFFLINE"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

from tests.helpers import FIXTURES, LEARNS, fit, wce
from wce_lightning import console
from wce_lightning.cli import main
from wce_lightning.data.phantom import write_phantom
from wce_lightning.runs import crossval
from wce_lightning.runs.callbacks import progress


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A function that makes a file or folder once, however many workers ask for it: `shared(name, make)`."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    folder.mkdir(exist_ok=True)

    def once(name, make):
        with FileLock(folder / f".{name}.lock"):
            if not (done := folder / f".{name}.done").exists():
                shutil.rmtree(folder / name, ignore_errors=True)
                make(folder / name)
                done.touch()
        return folder / name

    return once


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared):
    os.environ["WCE_CACHE"] = str(shared("cache", Path.mkdir))


@pytest.fixture(autouse=True)
def no_timed_lines(monkeypatch):
    """What a command prints in a test must not depend on how busy the machine is."""
    for module in (console, progress):
        monkeypatch.setattr(module, "_LOG_EVERY_SECONDS", math.inf)


@pytest.fixture(scope="session")
def frames(shared):
    """Ten patients with five frames of each of three classes."""
    return shared("frames", lambda folder: write_phantom(folder, patients=10, frames_per_class=5, size=64))


@pytest.fixture(params=["ce", "multilabel"])
def either_kind(request, frames):
    """An experiment and its data, once with one class a frame and once with several labels."""
    return request.param, frames if request.param == "ce" else FIXTURES / "format-2" / "several-labels.csv"


@pytest.fixture(scope="session")
def real():
    if not os.environ.get("WCE_DATA"):
        pytest.skip("WCE_DATA does not name the folder of real data")
    return Path(os.environ["WCE_DATA"]).absolute()


@pytest.fixture(scope="session")
def runs(frames, shared):
    """A function from an experiment's name to its trained run, which is also tested if it classifies."""

    def train(folder):
        name = folder.name
        source = ["--model.encoder", run("dscl")] if name == "probe" else ["--data.root", frames]
        source += ["--model.teacher", run("fast")] if name == "distil" else []
        fit(name, folder, *source, *(LEARNS if name in ("ce", "fast", "lesion2vec") else ()))
        if name != "dscl":
            wce("test", folder)

    def run(name):
        return shared(name, train)

    return run


@pytest.fixture
def own_run(runs, tmp_path):
    """Like `runs`, but a copy that the test may change."""
    return lambda name: shutil.copytree(runs(name), tmp_path / name)


@pytest.fixture(scope="session")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """An offline laptop screen. The test fails on any console error or network request."""
    context = browser.new_context(offline=True, viewport={"width": 1366, "height": 768})
    tab, complaints = context.new_page(), []
    tab.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    tab.on("request", lambda request: request.url.startswith("http") and complaints.append(request.url))
    yield tab
    context.close()
    assert complaints == []


@pytest.fixture
def in_process(monkeypatch):
    """Folds run without the seconds that a new process takes. Returns the folds that were started."""
    started = []

    def run(out, fold):
        started.append(fold)
        with monkeypatch.context() as patch:
            patch.setenv(crossval.FOLD_VARIABLE, str(fold))
            return main(["cv", "--out", out])

    monkeypatch.setattr(crossval, "spawn_fold", run)
    return started


@pytest.fixture
def no_reports(monkeypatch):
    """A report takes longer to draw than a tiny fold takes to train."""
    monkeypatch.setattr("wce_lightning.commands.cv.write_report", lambda results, page: None)
