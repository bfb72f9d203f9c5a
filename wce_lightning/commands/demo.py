"""`wce demo`."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from wce_lightning.arguments import PathLike, call_with
from wce_lightning.commands.report import report
from wce_lightning.commands.scan import scan
from wce_lightning.data.phantom import write_phantom
from wce_lightning.data.phantom_study import write_study
from wce_lightning.errors import InputError
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.reporting.run.score_tables import summary_text
from wce_lightning.runs.fitting import train
from wce_lightning.runs.layers import Values
from wce_lightning.runs.settings import FitSettings
from wce_lightning.runs.testing import test_run
from wce_lightning.storage.run_folder import is_used

_OWN_DATA = """
To use your own frames, put them in one folder for each class (`wce init` writes experiments/):
  wce fit --config experiments/strong.yaml --data.root FRAMES --out runs/strong
  wce test runs/strong
  wce report runs/strong"""


def demo(*, out: PathLike | None = None) -> dict[str, Any]:
    """Generate capsule-like frames, then pretrain, probe, test, scan a study and write the report.

    Args:
        out: A new folder for all of it. By default, the first free one of runs/demo, runs/demo-2 and so on.
    """
    folder = Path(out).expanduser() if out else _free_folder()
    if is_used(folder):
        raise InputError(f"{folder} already exists. Choose another --out.")
    frames, encoder, probe = (folder / f"synthetic-{name}" for name in ("frames", "dscl", "probe"))
    _step("1/5 Generating synthetic frames of 15 patients")
    write_phantom(frames, patients=15)
    _step("2/5 Pretraining with the Saliency Augmentor and DSCL")
    # At the paper's temperature of 0.1, this tiny network zooms into single cells.
    _fit("dscl.yaml", encoder, model={"saliency_temperature": 0.5}, data={"root": str(frames)})
    _step("3/5 Training the linear probe")
    _fit("probe.yaml", probe, model={"encoder": str(encoder)}, data={})
    _step("4/5 Testing on synthetic patients that it has not seen")
    _, scores = test_run(probe)
    metrics = scores.metrics
    print(summary_text(scores))
    _step("5/5 Scanning a synthetic study, and writing the report")
    video, labels = write_study(folder / "synthetic-study.mp4")
    scan(probe, video, out=folder / "scans", labels=labels)
    report(probe)
    print(
        f"\nAccuracy {metrics['accuracy']:.3f}, where chance is {1 / len(metrics['classes']):.3f}. "
        f"The data is synthetic, so this says nothing about real frames.\n{_OWN_DATA}"
    )
    return metrics


def main(args: Sequence[str]) -> None:
    """Run the command with the words that follow its name."""
    call_with(demo, args)


def _free_folder() -> Path:
    folders = (Path("runs/demo" if number == 1 else f"runs/demo-{number}") for number in count(1))
    return next(folder for folder in folders if not is_used(folder))


def _step(title: str) -> None:
    print(f"\n{title}", flush=True)


def _fit(experiment: str, out: Path, model: dict[str, Any], data: dict[str, Any]) -> None:
    configs = [Values.read(EXPERIMENTS / name) for name in (experiment, "overlays/demo.yaml")]
    own = Values({"model": {"init_args": model}, "data": data, "out": str(out)})
    train(FitSettings([*configs, own]), "Run `wce demo` again to start afresh.")
