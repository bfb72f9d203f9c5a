"""Installing as a user does. It needs a package index."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo(tmp_path, source):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True, env=outside).stdout

    outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", package)
    run("env/bin/wce", "init")
    assert "The data is synthetic" in run("make", "demo")
    assert (tmp_path / "experiments" / "overlays" / "quick.yaml").exists()
