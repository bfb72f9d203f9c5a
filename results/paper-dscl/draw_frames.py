"""Draw the DSCL paper's three classes from the Capsule Vision 2024 download, and write them as two manifests.

python results/paper-dscl/draw_frames.py CAPSULE_VISION OUT

`see-ai.csv` has about the paper's class sizes, with a third held out. `kvasir.csv` is the test at another hospital.
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

SEED = 0
BLOCK = 250  # SEE-AI names no patients, but neighbouring file numbers often show the same one
PAPER_SIZES = {"normal": 1300, "vascular": 888, "inflammatory": 834}
CLASS_OF_FOLDER = {
    "Normal": "normal",
    "Angioectasia": "vascular",
    "Bleeding": "vascular",
    "Erosion": "inflammatory",
    "Erythema": "inflammatory",
}


def frames_of(download: Path, source: str) -> pd.DataFrame:
    """Return one row for each frame of a source that belongs to exactly one of the three classes."""
    rows = [
        {"path": str(file), "name": file.stem, "label": label}
        for folder, label in CLASS_OF_FOLDER.items()
        for file in sorted(download.glob(f"*/{folder}/{source}/*.jpg"))
    ]
    frames = pd.DataFrame(rows).drop_duplicates(["name", "label"])
    return frames.drop_duplicates("name", keep=False).sort_values("name")


def draw_see_ai(download: Path) -> pd.DataFrame:
    """Draw each class evenly from the blocks of file numbers, and hold out a third of the frames in whole blocks."""
    frames = frames_of(download, "SEE-AI")
    frames["video"] = frames["name"].str.removeprefix("image").astype(int) // BLOCK
    shuffled = frames.sample(frac=1, random_state=SEED)
    shuffled["turn"] = shuffled.groupby(["label", "video"]).cumcount()
    in_turns = shuffled.sort_values("turn", kind="stable")
    drawn = pd.concat(in_turns[in_turns["label"] == label].head(size) for label, size in PAPER_SIZES.items())
    drawn = drawn.sort_values("name", ignore_index=True)

    thirds = StratifiedGroupKFold(3, shuffle=True, random_state=SEED)
    _, held_out = next(thirds.split(drawn, drawn["label"], drawn["video"]))
    drawn["fold"] = "train"
    drawn.loc[held_out, "fold"] = "test"
    return drawn[["path", "label", "video", "fold"]]


def draw_kvasir(download: Path) -> pd.DataFrame:
    """Return all of Kvasir-Capsule's frames of the three classes, with their videos."""
    frames = frames_of(download, "KVASIR")
    frames["video"] = frames["name"].str.partition("_")[0]
    return frames[["path", "label", "video"]]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    download, out = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    see_ai = draw_see_ai(download)
    see_ai.to_csv(out / "see-ai.csv", index=False)
    draw_kvasir(download).to_csv(out / "kvasir.csv", index=False)
    print(pd.crosstab(see_ai["label"], see_ai["fold"]))
