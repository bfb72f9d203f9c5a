"""What one call is asked to do, and where its files go."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import yaml

from results.papers import frames
from wce_lightning.cli import main
from wce_lightning.errors import InputError, first_few
from wce_lightning.recipes import EXPERIMENTS
from wce_lightning.storage.files import write_csv, write_text
from wce_lightning.storage.run_folder import CONFIG, PROBE, CvFolder

RESULTS = Path(__file__).parents[1]
SIZES = ("small", "full")


def settings_file(paper: str, name: str) -> Path:
    """Return one of the overlays that belong to a paper's test."""
    return Path(__file__).parents[1] / f"paper-{paper}" / f"{name}.yaml"


def kept_folder(paper: str, size: str) -> Path:
    """Return the folder that holds a folder for each kept run of one size."""
    return RESULTS / f"paper-{paper}" / ("" if size == "small" else size)


def wce(*words: object) -> None:
    """Run a command. If it fails it has said why, and this program ends with its code."""
    if code := main([str(word) for word in words]):
        sys.exit(code)


@dataclass(frozen=True)
class Job:
    """One paper's test on some data."""

    paper: str
    data: Path
    out: Path
    size: str = "small"  # or `full`, or the path of an overlay
    runs: Sequence[str] = ()  # by default, all of the paper's
    unseen: str | None = None
    flags: Sequence[str] = ()  # further settings of `wce cv`

    def __post_init__(self) -> None:
        if not self.data.exists():
            raise InputError(f"{self.data} does not exist. Set DATA to Capsule Vision 2024, or to the paper's data.")
        if self.size not in SIZES and not Path(self.size).is_file():
            raise InputError(f"SIZE is {self.size}. Use small, full, or the path of an overlay.")

    @cached_property
    def on_download(self) -> bool:
        """Whether the data is Capsule Vision 2024, from which the frames have to be drawn."""
        return frames.is_download(self.data)

    @cached_property
    def kept(self) -> Path | None:
        """Where the predictions are kept. Other data or other settings neither use nor change what is there."""
        is_standard = self.size in SIZES and not self.flags and self.on_download and frames.has_whole_part(self.data)
        return kept_folder(self.paper, self.size) if is_standard else None

    def chosen(self, known: Collection[str], usual: Sequence[str]) -> Sequence[str]:
        """Return the names of the runs to train."""
        if unknown := [name for name in self.runs if name not in known]:
            raise InputError(f"There is no run called {first_few(unknown)}. Set RUN to one of {first_few(known, 20)}.")
        return self.runs or usual

    def configs(self, *experiments: str) -> list[Path]:
        """Return the files of some shipped experiments, and then the overlay of the size."""
        files = [EXPERIMENTS / f"{name}.yaml" for name in experiments]
        if self.size == "full":
            return files
        return [*files, settings_file(self.paper, "small") if self.size == "small" else Path(self.size)]

    def manifest(self, name: str, rows: pd.DataFrame) -> Path:
        """Write drawn frames as a manifest, and return its path."""
        file = self.out / f"{name}.csv"
        write_csv(file, rows.filter(["path", "label", "video", "fold"]))
        return file

    def cross_validate(self, folder: str, configs: Sequence[Path], flags: Sequence[object]) -> CvFolder:
        """Train and test whatever is missing in a folder below `out`."""
        words = [word for file in configs for word in ("--config", file)]
        wce("cv", *words, *flags, *self.flags, "--out", self.out / folder)
        return CvFolder.at(self.out / folder)


def keep_settings(run: CvFolder, folder: Path, prefix: str = "") -> None:
    """Copy the settings of each stage of a run, without this machine's paths."""
    for name in (CONFIG, PROBE):
        if settings := run.settings(name):
            model, data = settings["model"]["init_args"], settings["data"]
            model["weights"] = model["weights"] and Path(model["weights"]).name
            data["root"] = Path(data["root"]).name
            settings["trainer"]["default_root_dir"] = None
            write_text(folder / f"{prefix}{name}", yaml.safe_dump(settings, sort_keys=False))
