"""Scan studies stitched from a CrohnIPI run's test frames, and a study of WCEBleedGen's frames.

    python results/stitched_study.py RUN CROHNIPI KVASIR_METADATA_CSV WCEBLEEDGEN OUT

A stitched study is no real one: its lesions come and go at once, and it has no bubbles or dirt.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import wce_lightning
from wce_lightning.data.frames.images import read_image
from wce_lightning.data.phantom_study import write_video

STUDIES, LESIONS = 2, 25  # in each
DWELL = 4  # frames, on average, for which the capsule stays with a normal image


def kvasir_lengths(metadata):
    """The frames of each run of one lesion class in Kvasir-Capsule's videos."""
    rows = pd.read_csv(metadata, sep=";").sort_values(["video_id", "finding_class", "frame_number"])
    rows = rows[(rows["finding_category"] == "Luminal") & ~rows["finding_class"].str.match("Normal|Reduced")]
    rows = rows.drop_duplicates(["video_id", "finding_class", "frame_number"])
    starts = rows.groupby(["video_id", "finding_class"])["frame_number"].diff() != 1
    return starts.cumsum().value_counts(sort=False).to_numpy()


def jittered(image, rng):
    """Turned, moved, zoomed and lit a little differently, behind the same lens."""
    height, width = image.shape[:2]
    move = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 4), rng.uniform(1.03, 1.08))
    move[:, 2] += rng.normal(0, 2, 2)
    moved = cv2.warpAffine(image, move, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    lit = cv2.convertScaleAbs(moved, alpha=rng.normal(1, 0.04))
    return np.where(image.max(2, keepdims=True) > 16, lit, image)


def stitch(video, normal, lesions, lengths, rng):
    """Write one study, and return the rows of its lesion frames. No two lesions touch."""
    shots = [(file, "N", rng.geometric(1 / DWELL)) for file in rng.permutation(normal["file"])]
    places = np.sort(rng.choice(len(shots), len(lesions), replace=False))[::-1]
    for place, lesion in zip(places, lesions.itertuples(), strict=True):
        shots.insert(place, (lesion.file, lesion.label, rng.choice(lengths)))
    images = ((read_image(file), length) for file, _, length in shots)
    write_video(video, (jittered(image, rng) for image, length in images for _ in range(length)))
    labels = pd.Series([label for _, label, length in shots for _ in range(length)], name="label")
    return labels[labels != "N"].rename_axis("frame").reset_index().assign(video=video.stem)


def as_folder(folder, files):
    folder.mkdir(exist_ok=True)
    for number, file in enumerate(files):
        shutil.copyfile(file, folder / f"{number}{file.suffix}")
    return folder


def main(run, crohnipi, metadata, bleeding, out):
    out.mkdir(parents=True, exist_ok=True)
    test = pd.read_csv(run / "split.csv").query("role == 'test'")
    test = test.assign(file=[crohnipi / path for path in test["path"]])
    normal, lesions = test.query("label == 'N'"), test.query("label != 'N'").sample(frac=1, random_state=0)
    videos, lengths = [out / f"stitched-{number}.mp4" for number in range(STUDIES)], kvasir_lengths(metadata)
    rows = [
        stitch(video, normal, lesions[LESIONS * number :][:LESIONS], lengths, np.random.default_rng(number))
        for number, video in enumerate(videos)
    ]
    pd.concat(rows).to_csv(out / "labels.csv", index=False)
    print(f"Kvasir's lesions: median {np.median(lengths):g} frames, and {np.mean(lengths <= 2):.0%} last one or two.")
    scan = wce_lightning.scan
    scan(run, videos, out=out / "scans", labels=out / "labels.csv", threshold=0.5)
    records = scan(run, videos, out=out / "scans", labels=out / "labels.csv")
    folders = [
        as_folder(out / "held-out", test["file"]),
        as_folder(out / "wcebleedgen", sorted(bleeding.glob("*/[Ii]mages/*"))),
    ]
    records |= scan(run, folders, out=out / "scans")
    keys = ["frames_read", "frames_scored", "flagged_share", "unfamiliar_share", "unreadable_share", "warnings"]
    table = pd.DataFrame(records).T[keys]
    print(table.assign(warnings=table["warnings"].map(len)).infer_objects().round(3).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
