"""The frames of the Capsule Vision 2024 download that stand in for the papers' own."""

from pathlib import Path

import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

SEE_AI, KVASIR, NORMAL = "SEE-AI", "KVASIR", "Normal"
PART_SIZE = 16_322  # files in the part of the download on which the kept predictions were made
SEED = 0

BLOCK = 250  # SEE-AI names no patients, but neighbouring file numbers often show the same one
DSCL_SIZES = {"normal": 1300, "vascular": 888, "inflammatory": 834}
DSCL_CLASS = {
    NORMAL: "normal",
    "Angioectasia": "vascular",
    "Bleeding": "vascular",
    "Erosion": "inflammatory",
    "Erythema": "inflammatory",
}

UNSEEN = "Erosion"
LESIONS = ("Angioectasia", "Bleeding", "Lymphangiectasia", "Ulcer", UNSEEN)  # the paper has Whipple's for the third
_USUAL_EACH = 40  # normal frames of a video


def is_download(folder: Path) -> bool:
    """Tell whether a folder is laid out as Capsule Vision 2024."""
    return any(folder.glob(f"*/{NORMAL}/{KVASIR}"))


def has_whole_part(download: Path) -> bool:
    """Tell whether the download gives the very frames of the kept predictions."""
    return sum(len(frames_of(download, source)) for source in (SEE_AI, KVASIR)) == PART_SIZE


def frames_of(download: Path, source: str) -> pd.DataFrame:
    """Return the `path`, `name`, `label` and `video` of one source's files, as far as they are in the part."""
    files = sorted(download.absolute().glob(f"*/*/{source}/*.jpg"))
    rows = [(str(file), file.stem, file.parts[-3]) for file in files]
    frames = pd.DataFrame(rows, columns=["path", "name", "label"], dtype=str).sort_values("name", kind="stable")
    number = frames["name"].str.extract(r"(\d+)$", expand=False).astype(int)
    if source == SEE_AI:
        return frames.assign(video=number // BLOCK)[(number // 500 % 4 != 3) & (number % 3 != 0)]
    frames["video"] = frames["name"].str.split("_").str[0]
    return frames[(frames["label"] != NORMAL) | (number // 20 % 7 == 0)]


def three_classes(download: Path, source: str) -> pd.DataFrame:
    """Return one row for each frame that belongs to exactly one of the DSCL paper's classes."""
    frames = frames_of(download, source)
    frames = frames.assign(label=frames["label"].map(DSCL_CLASS)).dropna(subset="label")
    return frames.drop_duplicates(["name", "label"]).drop_duplicates("name", keep=False)


def see_ai_thirds(download: Path) -> pd.DataFrame:
    """Draw each class evenly from the blocks of file numbers, and hold out a third of the frames in whole blocks."""
    shuffled = three_classes(download, SEE_AI).sample(frac=1, random_state=SEED)
    shuffled["turn"] = shuffled.groupby(["label", "video"]).cumcount()
    in_turns = shuffled.sort_values("turn", kind="stable")
    drawn = pd.concat(in_turns[in_turns["label"] == label].head(size) for label, size in DSCL_SIZES.items())
    drawn = drawn.sort_values("name", ignore_index=True)

    thirds = StratifiedGroupKFold(3, shuffle=True, random_state=SEED)
    _, held_out = next(thirds.split(drawn, drawn["label"], drawn["video"]))
    drawn["fold"] = "train"
    drawn.loc[held_out, "fold"] = "test"
    return drawn


def five_lesions(download: Path) -> pd.DataFrame:
    """Return Kvasir-Capsule's frames of the four classes that Lesion2Vec trains on, and of the unseen one."""
    frames = frames_of(download, KVASIR)
    return frames[frames["label"].isin(LESIONS)]


def usual_frames(download: Path) -> pd.DataFrame:
    """Return some normal frames of each of Kvasir-Capsule's videos, which stand for the hospital's studies."""
    frames = frames_of(download, KVASIR)
    return frames[frames["label"] == NORMAL].sample(frac=1, random_state=SEED).groupby("video").head(_USUAL_EACH)
