"""Score a model on Kvasir-Capsule, before and after adapting it, and keep the scores for `make results`.

python -m results.hospital.measure CAPSULE_VISION see-ai.csv    lists SEE-AI's frames, to train on
python -m results.hospital.measure CAPSULE_VISION RUN NAME WORK  keeps the scores of RUN as results/hospital/NAME*.csv

Each video's frames become a study in the folder WORK. The model is adapted to one half of the videos and scans the
other half, both ways. The studies that it is adapted to keep only enough lesion frames to make 5%.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import wce_lightning as wce
from wce_lightning.evaluation.studies.lesions import total_review_curve
from wce_lightning.storage.scan_folder import ScanFolder
from wce_lightning.studies.search import detector_for, scores_of

HERE = Path(__file__).parent
NORMAL, FOREIGN_BODY = "Normal", "Foreign Body"
LESION_SHARE, LABELLED_LESIONS, SHOTS, DRAWS, SEED = 0.05, 100, 5, 3, 0
NO_FINDINGS = 0.9999  # a threshold for scans of which only the scores are wanted, since each finding takes a heatmap


def frames_of(download: Path, source: str) -> pd.DataFrame:
    """Return the `path`, `name` and `label` of one source's frames."""
    files = sorted(download.absolute().glob(f"*/*/{source}/*.jpg"))
    return pd.DataFrame({"path": str(file), "name": file.stem, "label": file.parts[-3]} for file in files)


def kvasir(download: Path) -> pd.DataFrame:
    """Return Kvasir's frames in order, with their `video`, their position `frame` in it, and its `half`."""
    frames = frames_of(download, "KVASIR").drop_duplicates("name")
    parts = frames["name"].str.partition("_")
    frames = frames.assign(video=parts[0], number=parts[2].astype(int)).sort_values(["video", "number"])
    frames["frame"] = frames.groupby("video").cumcount()
    frames["half"] = pd.factorize(frames["video"])[0] % 2
    return frames.reset_index(drop=True)


def thinned(frames: pd.DataFrame) -> pd.DataFrame:
    """Return all normal frames, and a random few lesion frames of the same videos."""
    normal = frames[frames["label"] == NORMAL]
    lesions = frames[~frames["label"].isin([NORMAL, FOREIGN_BODY]) & frames["video"].isin(normal["video"])]
    count = round(len(normal) * LESION_SHARE / (1 - LESION_SHARE))
    return pd.concat([normal, lesions.sample(count, random_state=SEED)])


def in_turns(frames: pd.DataFrame, count: int) -> pd.DataFrame:
    """Draw frames at random, from each class of each video in turn."""
    shuffled = frames.sample(frac=1, random_state=SEED)
    return shuffled.iloc[np.argsort(shuffled.groupby(["video", "label"]).cumcount(), kind="stable")[:count]]


def as_studies(frames: pd.DataFrame, folder: Path) -> list[Path]:
    """Copy each video's frames into a folder of its own."""
    for frame in frames.itertuples():
        copy = folder / frame.video / f"{frame.name}.jpg"
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(frame.path, copy)
    return [folder / video for video in frames["video"].unique()]


def scanned(scans: Path, frames: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `frames.csv` for these frames."""
    tables = [pd.read_csv(scans / video / "frames.csv") for video in frames["video"].unique()]
    return pd.concat(tables).set_axis(frames.index)


def adapted_scores(run: Path, frames: pd.DataFrame, work: Path, scans: Path, local_scans: Path) -> pd.DataFrame:
    """Adapt to each half in turn, without labels and with, and scan the other half."""
    halves = []
    for half in (0, 1):
        here, there = frames[frames["half"] == half], frames[frames["half"] != half]
        local = thinned(here)
        wce.scan(run, as_studies(local, work / "thinned"), out=local_scans, threshold=NO_FINDINGS)
        local_studies = [local_scans / video for video in local["video"].unique()]
        tables = {name: work / f"{name}-{half}.csv" for name in ("lesions", "examples", "truth")}
        lesions = here[~here["label"].isin([NORMAL, FOREIGN_BODY])]
        in_turns(lesions, LABELLED_LESIONS)[["path", "label", "video"]].to_csv(tables["lesions"], index=False)
        foreign = here[here["label"] == FOREIGN_BODY]
        in_turns(foreign, SHOTS)[["path", "label"]].to_csv(tables["examples"], index=False)
        there[["video", "frame", "label"]].replace(FOREIGN_BODY, NORMAL).to_csv(tables["truth"], index=False)

        models = {name: work / f"{scans.name}-{name}-{half}.ckpt" for name in ("labelled", "enrolled", "adapted")}
        wce.adapt(run, local_studies, out=models["adapted"], overwrite=True)
        wce.adapt(run, local_studies, labels=tables["lesions"], out=models["labelled"], overwrite=True)
        wce.enroll(models["adapted"], tables["examples"], out=models["enrolled"], overwrite=True)
        studies, columns = as_studies(there, work / "studies"), {}
        for name, model in models.items():
            settings = {"labels": tables["truth"]} if name == "adapted" else {"threshold": NO_FINDINGS}
            wce.scan(model, studies, out=scans, numbering="position", **settings)
            rows = scanned(scans, there)
            columns |= {
                name: rows["lesion_score"],
                f"{name}_in_scan": rows["score"],
                f"{name}_flagged": rows["lesion_score"] >= wce.load(model).threshold,
            }
            if name == "enrolled":
                columns["enrolled_called"] = rows["predicted"] == FOREIGN_BODY
        halves.append(pd.DataFrame(columns).drop(columns=["enrolled", "enrolled_in_scan"]))
    return pd.concat(halves)


def searches(frames: pd.DataFrame, scans: Path, local_scans: Path) -> pd.DataFrame:
    """Return the AUROC of one video's frames of a class against all normal frames, for five examples from others."""
    studies = ScanFolder(scans)
    rows = (~scanned(scans, frames)["repeat"]).groupby(frames["video"]).cumsum() - 1
    embeddings = np.concatenate(
        [studies.study(video).embeddings()[own] for video, own in rows.groupby(frames["video"])]
    )
    backgrounds = {"thinned": ScanFolder(local_scans).studies(), "whole": studies.studies()}
    normal, rng, results = frames.index[frames["label"] == NORMAL], np.random.default_rng(SEED), []
    for (video, label), wanted in frames[frames["label"] != NORMAL].groupby(["video", "label"]):
        others = frames.index[(frames["label"] == label) & (frames["video"] != video)]
        for _ in range(DRAWS if len(others) >= SHOTS else 0):
            examples = embeddings[rng.choice(others, SHOTS, replace=False)].astype(np.float32)
            searched = embeddings[[*wanted.index, *normal]]
            scores = {name: scores_of(searched, detector_for(one, examples)) for name, one in backgrounds.items()}
            scores["cosine"] = (searched.astype(np.float32) @ examples.T).max(1)
            is_wanted = np.arange(len(searched)) < len(wanted)
            aurocs = {name: roc_auc_score(is_wanted, values) for name, values in scores.items()}
            results.append({"video": video, "sought": label, **aurocs})
    return pd.DataFrame(results)


def measure(download: Path, run: Path, name: str, work: Path) -> None:
    """Run the commands, and keep what they gave."""
    frames, scans, local_scans = kvasir(download), work / f"scans-{name}", work / f"thinned-scans-{name}"
    wce.scan(run, as_studies(frames, work / "studies"), out=scans, threshold=NO_FINDINGS)
    rows = scanned(scans, frames)
    kept = frames[["name"]].assign(
        trained=rows["lesion_score"],
        trained_flagged=rows["lesion_score"] >= wce.load(run).threshold,
        trained_in_scan=rows["score"],
    )
    kept = kept.join(adapted_scores(run, frames, work, scans, local_scans))
    kept = kept.astype(dict.fromkeys(kept.select_dtypes(bool), int))
    kept.to_csv(HERE / f"{name}.csv", index=False, float_format="%.7g")
    searches(frames, scans, local_scans).to_csv(HERE / f"{name}-search.csv", index=False, float_format="%.4f")

    scores = [json.loads(file.read_bytes()) for file in scans.glob("*/scores.json")]
    curve = pd.DataFrame(total_review_curve(scores).items(), columns=["findings_read", "lesions_found"])
    totals = {key: sum(study[key] for study in scores) for key in ("lesions", "findings")}
    curve.assign(**totals).to_csv(HERE / f"{name}-review.csv", index=False)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [download, manifest]:
            frames_of(Path(download), "SEE-AI")[["path", "label"]].to_csv(manifest, index=False)
        case [download, run, name, work]:
            measure(Path(download), Path(run), name, Path(work).absolute())
        case _:
            sys.exit(__doc__)
