"""Compare margins for the lesion threshold on kept predictions, by drawing which groups choose it and which test it.

python results/threshold_rule.py CROHNIPI CAPSULE_VISION
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wce_lightning.data.frames.lookalikes import thumbnails
from wce_lightning.data.sources import read_frames
from wce_lightning.data.splits.groups import find_groups
from wce_lightning.operating_point import OperatingCurve

HERE = Path(__file__).parent
RUNS = ("mean-pooled", "efficientnet", "fast", "fast-6-epochs")
CONFIDENCES = (0.5, 0.55, 0.6, 0.7, 0.8)  # 0.5 is the plain quantile
TARGET = 0.95
DRAWS = 300
BLOCK = 250  # of SEE-AI's file numbers, which stand for its patients


def scored(predictions: pd.DataFrame, normal: str, groups: pd.Series, is_lesion: pd.Series) -> pd.DataFrame:
    """Return each frame's lesion score, its group, and whether it is a lesion."""
    probabilities = predictions.filter(regex="^p_")
    score = 1 - probabilities[f"p_{normal}"] / probabilities.sum(axis=1)
    return pd.DataFrame({"score": score, "group": pd.factorize(groups)[0], "lesion": is_lesion})


def crohnipi(root: Path) -> dict[str, pd.DataFrame]:
    """Return the out-of-fold scores of each kept run on the grouped folds."""
    frames = read_frames(root).frames
    groups = find_groups(frames, lambda rows: thumbnails(frames["file"].iloc[rows].tolist()))
    frames = frames.assign(group=groups.names).set_index("path")
    found = {}
    for run in RUNS:
        kept = pd.concat(map(pd.read_csv, sorted(HERE.glob(f"{run}-grouped/fold-*.csv")))).set_index("path")
        own = frames.loc[kept.index]
        found[f"CrohnIPI, {run}"] = scored(kept, "N", own["group"], own["label"] != "N")
    return found


def capsule_vision(root: Path) -> dict[str, pd.DataFrame]:
    """Return the scores of the small cross-entropy model on SEE-AI's held-out frames, and on Kvasir-Capsule."""
    normal = {file.name for file in root.glob("*/Normal/*/*.jpg")}
    see_ai, kvasir = (pd.read_csv(HERE / f"paper-dscl/cross-entropy/{name}.csv") for name in ("see-ai", "kvasir"))
    blocks = see_ai["path"].str.extract(r"([0-9]+)")[0].astype(int) // BLOCK
    videos = kvasir["path"].str.partition("_")[0]
    return {
        "SEE-AI": scored(see_ai, "normal", blocks, ~see_ai["path"].isin(normal)),
        "Kvasir-Capsule": scored(kvasir, "normal", videos, ~kvasir["path"].isin(normal)),
    }


def mean_rates(frames: pd.DataFrame, choosing: int) -> np.ndarray:
    """Return the other groups' mean sensitivity and specificity at each confidence, `[confidences, 2]`.

    Each draw takes `choosing` of the groups with lesions, and the same share of those without.
    """
    score, group, lesion = (frames[name].to_numpy() for name in ("score", "group", "lesion"))
    ill = np.unique(group[lesion])
    well = np.setdiff1d(group, ill)
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(DRAWS):
        drawn = [*rng.permutation(ill)[:choosing], *rng.permutation(well)[: round(len(well) * choosing / len(ill))]]
        chooses = np.isin(group, drawn)
        curve = OperatingCurve.fit(score[chooses], lesion[chooses], group[chooses], "")
        flags = [score >= replace(curve, confidence=level).threshold_for(TARGET) for level in CONFIDENCES]
        rates.append([(one[lesion & ~chooses].mean(), 1 - one[~lesion & ~chooses].mean()) for one in flags])
    return np.mean(rates, axis=0)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print("| Scores | Chosen on |", " | ".join(map(str, CONFIDENCES)), "|")
    for name, frames in (crohnipi(Path(sys.argv[1])) | capsule_vision(Path(sys.argv[2]))).items():
        for choosing in (round(frames["group"][frames["lesion"]].nunique() * 2 / 3), 3):
            cells = (f"{found:.3f} / {cleared:.2f}" for found, cleared in mean_rates(frames, choosing))
            print(f"| {name} | {choosing} groups |", " | ".join(cells), "|")
