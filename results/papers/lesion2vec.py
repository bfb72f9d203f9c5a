"""Training Lesion2Vec on the paper's split and on held-out videos, and measuring its episodes."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from results.papers import frames
from results.papers.episodes import Embedded
from results.papers.job import Job, keep_settings, settings_file
from results.papers.maps import embedding_map
from wce_lightning.console import note
from wce_lightning.errors import InputError
from wce_lightning.storage.files import write_csv
from wce_lightning.storage.run_folder import CvFolder

# The paper starts from PyTorch's ImageNet weights, which timm tags `tv_in1k`.
BACKBONES = {
    "resnet18": "resnet18.tv_in1k",
    "alexnet": "alexnet",
    "vgg19": "vgg19.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
}
SPLITS = ("by-video", "by-frame")
COUNTS, MAPS = "episodes.csv", "maps.csv"


def train(job: Job) -> Path:
    """Finish and measure the chosen runs. Return the folder that holds a folder of measurements for each."""
    if job.on_download == bool(job.unseen):
        raise InputError("Set UNSEEN to the class that training leaves out. For Capsule Vision 2024, leave it unset.")
    home = job.kept or job.out
    for name in job.chosen(BACKBONES, list(BACKBONES)[1:] if job.size == "full" else ["resnet18"]):
        if job.kept and (job.kept / name / COUNTS).exists():
            note(f"{name}: its predictions are kept in {job.kept / name}.")
            continue
        root = job.manifest("kvasir", frames.five_lesions(job.data)) if job.on_download else job.data
        flags = "--model.backbone", BACKBONES[name], "--data.root", root, "--data.unseen", job.unseen or frames.UNSEEN
        runs = {}
        for split in SPLITS:
            configs = [*job.configs("lesion2vec"), settings_file("lesion2vec", split)]
            runs[split] = job.cross_validate(f"{name}/{split}", configs, flags)
            if job.kept:
                keep_settings(runs[split], home / name, f"{split}-")
        _measure(job, runs, home / name)
    return home


def read_measured(home: Path, file: str) -> dict[str, pd.DataFrame]:
    """Return one of the two files of each backbone that is measured."""
    measured = [name for name in BACKBONES if (home / name / COUNTS).exists()]
    texts = dict.fromkeys(("group", "label", "called"), str)
    return {name: pd.read_csv(home / name / file, dtype=texts, keep_default_na=False) for name in measured}


def read_maps(job: Job, home: Path) -> dict[str, pd.DataFrame]:
    """Return each backbone's maps, with the class of each frame."""
    maps = read_measured(home, MAPS)
    if not job.kept:
        return maps
    labels = frames.five_lesions(job.data).set_index("name")["label"].add_suffix(".jpg")
    return {backbone: places.join(labels, on="path") for backbone, places in maps.items()}


def _measure(job: Job, runs: dict[str, CvFolder], folder: Path) -> None:
    """Write how often each group's queries of each class were called by each name, and a map of each first fold."""
    answers: dict[str, list[pd.DataFrame]] = defaultdict(list)
    maps = {}
    usual = frames.usual_frames(job.data) if job.on_download else None
    for split, run in runs.items():
        for fold in run.plan()["folds"]:
            note(f"Episodes of {run.fold(fold)}")
            embedded = Embedded.of(run.fold(fold).path, "random" if split == "by-frame" else "other-groups")
            if split == "by-frame":
                answers["paper"] += embedded.by_nearest_support()
            else:
                answers["neighbours"] += embedded.dealt_at_random().by_nearest_support()
                answers["held-out"] += embedded.by_nearest_support()
                answers["enrolled"] += embedded.by_enrolment(embedded.background(usual))
            if split not in maps:
                is_test = embedded.pool.is_test
                maps[split] = embedding_map(embedded.pool.frames[is_test], embedded.outputs.embeddings[is_test])
    places = pd.concat(maps, names=["split"]).reset_index("split")
    write_csv(folder / MAPS, places.drop(columns="label") if job.kept else places)  # labels stay with the data set
    every = pd.concat({row: pd.concat(parts) for row, parts in answers.items()}, names=["row"]).reset_index("row")
    counts = every.groupby(["row", "shots", "group", "label", "unseen", "called"]).size()
    write_csv(folder / COUNTS, counts.reset_index(name="queries"))  # last, since it marks the run as measured
