"""Training the runs of the DSCL paper's Tables 1 and 2, and gathering their predictions."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import timm
import torch
import yaml

from results.papers import frames
from results.papers.job import Job, keep_settings, settings_file, wce
from wce_lightning.console import note
from wce_lightning.data.sources.public import dscl_folds
from wce_lightning.errors import InputError
from wce_lightning.evaluation.frames.results import read_results
from wce_lightning.inference.checkpoint import load_model
from wce_lightning.inference.held_out import own_data
from wce_lightning.runs.changes import flatten
from wce_lightning.storage.files import write_bytes, write_csv
from wce_lightning.storage.run_folder import METRICS, CvFolder


@dataclass(frozen=True)
class Run:
    """A row of the paper's tables."""

    title: str
    experiments: tuple[str, ...]
    epochs_factor: int = 1


BASELINE, METHOD = "cross-entropy", "sa-dscl"
RUNS = {
    BASELINE: Run("Cross-entropy", ("ce",)),
    "sampler": Run("Saliency sampler", ("sampler",)),
    METHOD: Run("SA + DSCL", ("dscl", "ablations/sa_dscl")),
    "sa-scl": Run("SA + SCL", ("dscl", "ablations/sa_scl")),
    "simclr-dscl": Run("SimCLR views + DSCL", ("dscl", "ablations/simclr_dscl")),
    "simclr-scl": Run("SimCLR views + SCL", ("dscl", "ablations/simclr_scl")),
    "cross-entropy-long": Run("Cross-entropy, five times as long", ("ce",), epochs_factor=5),
}
USUAL = [name for name, run in RUNS.items() if run.epochs_factor == 1]
TESTS = {"see-ai": "SEE-AI", "kvasir": "Kvasir-Capsule"}
PAPERS_SETS = ("CAD-CAP", "KID")

# By test and then by run. Each has `file`, `label`, `group` and a column `p_CLASS` for each class, in one order.
Tested = dict[str, dict[str, pd.DataFrame]]


def train(job: Job) -> Tested:
    """Finish the chosen runs, and return the predictions of every run that has some."""
    for name in job.chosen(RUNS, USUAL):
        if job.kept and _is_kept(job.kept / name):
            note(f"{name}: its predictions are kept in {job.kept / name}.")
            continue
        configs, flags = _settings(job, RUNS[name])
        run = job.cross_validate(name, configs, flags)
        if job.on_download:
            kvasir = job.manifest("kvasir", frames.three_classes(job.data, frames.KVASIR))
            wce("test", run.fold(1), "--data.root", kvasir, "--out", _results_of(run, "kvasir"), "--overwrite")
        if job.kept:
            _keep(run, job.kept / name)
    return read_kept(job.kept, job.data) if job.kept else _read_runs(job)


def read_kept(kept: Path, download: Path) -> Tested:
    """Join the kept predictions with the download's labels."""
    thirds = frames.see_ai_thirds(download)
    labelled = {"see-ai": thirds[thirds["fold"] == "test"], "kvasir": frames.three_classes(download, frames.KVASIR)}
    tested: Tested = {}
    for name in (name for name in RUNS if _is_kept(kept / name)):
        for test, rows in labelled.items():
            file = kept / name / f"{test}.csv"
            probabilities = pd.read_csv(file, index_col="path")
            if set(probabilities.index) != set(rows["name"] + ".jpg"):
                raise InputError(f"{file} has other frames than those drawn from {download}. Complete the download.")
            about = pd.DataFrame({"file": rows["path"], "label": rows["label"], "group": rows["video"]})
            joined = about.set_axis(rows["name"] + ".jpg").join(probabilities)
            tested.setdefault(TESTS[test], {})[name] = joined.reset_index(drop=True)
    return tested


def _settings(job: Job, run: Run) -> tuple[list[Path], list]:
    """Return a run's files of settings, and its flags."""
    data_overlays, flags = _data(job)
    configs = job.configs(*run.experiments, *data_overlays)
    given = {name: value for file in configs for name, value in flatten(yaml.safe_load(file.read_bytes())).items()}
    flags += ["--data.val_fraction", 0, "--trainer.max_epochs", run.epochs_factor * given["trainer.max_epochs"]]
    if "dscl" in run.experiments:
        return configs, [*flags, "--probe", settings_file("dscl", "probe")]
    return configs, [*flags, "--model.weights", _random_weights(given["model.init_args.backbone"], job.out)]


def _data(job: Job) -> tuple[list[str], list]:
    """Return the overlays and flags that read the data. Only the paper's own frames get the paper's leaky split."""
    if job.on_download:
        return [], ["--data.root", job.manifest("see-ai", frames.see_ai_thirds(job.data)), "--data.split", "official"]
    if all((job.data / name).is_dir() for name in PAPERS_SETS):
        roots = json.dumps([str(job.data / name) for name in PAPERS_SETS])
        return ["overlays/cadcap_kid"], ["--data.root", roots, "--data.split", "random"]
    is_authors = job.data.is_dir() and dscl_folds.matches(job.data)
    return [], ["--data.root", job.data, "--data.split", "official" if is_authors else "auto"]


def _random_weights(backbone: str, folder: Path) -> Path:
    """Write untrained weights in which no BatchNorm starts at zero, so that a baseline starts as DSCL does."""
    torch.manual_seed(0)
    buffer = io.BytesIO()
    torch.save(timm.create_model(backbone, zero_init_last=False).state_dict(), buffer)
    file = folder / f"{backbone}-random.pt"
    write_bytes(file, buffer.getbuffer())
    return file


def _results_of(run: CvFolder, test: str) -> Path:
    return run.fold(1).path / "on-kvasir" if test == "kvasir" else run.path


def _is_kept(folder: Path) -> bool:
    return all((folder / f"{test}.csv").exists() for test in TESTS)


def _predictions(results: Path) -> pd.DataFrame:
    predictions = read_results(results).predictions
    probabilities = pd.DataFrame(predictions.probabilities, columns=list(predictions.classes)).add_prefix("p_")
    return predictions.frames[["path", "label", "group"]].join(probabilities)[predictions.matched]


def _keep(run: CvFolder, folder: Path) -> None:
    """Keep file names and probabilities. The labels stay with the data set, under its own terms."""
    keep_settings(run, folder)
    for test in TESTS:
        rows = _predictions(_results_of(run, test))
        kept = rows.filter(regex="^p_").map("{:.5g}".format)
        kept.insert(0, "path", [Path(path).name for path in rows["path"]])
        write_csv(folder / f"{test}.csv", kept.sort_values("path"))


def _read_runs(job: Job) -> Tested:
    """Read the runs in the job's own folder, where a test is known by its split and its frames."""
    tested: Tested = {}
    for name in RUNS:
        run = CvFolder.at(job.out / name)
        for test in TESTS if job.on_download else ["own"]:
            folder = _results_of(run, test)
            if not (folder / METRICS).exists():
                continue
            results, rows = read_results(folder), _predictions(folder).sort_values("path", ignore_index=True)
            provenance = results.scores.provenance
            title = f"{TESTS.get(test, provenance.data)}, {len(rows):,} frames{', leaks' if provenance.leaks else ''}"
            files = rows["path"]
            if not job.on_download:
                _, known = own_data(load_model(results.runs[0]))
                files = files.map(dict(zip(known["path"], known["file"], strict=True)))
            same_test = tested.setdefault(title, {})
            if any(not other["path"].equals(rows["path"]) for other in same_test.values()):
                raise InputError(f"{run} was tested on other frames than the runs beside it. Set RUNS to a new folder.")
            same_test[name] = rows.assign(file=files)
    return tested
