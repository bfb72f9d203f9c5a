"""Generated studies with sections, landmarks, bubbles and overlapping findings, laid out as Galar unpacks."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from wce_lightning.data.frames.images import Pixels
from wce_lightning.storage.files import write_csv

_SECTIONS = {  # the mucosa's tint, and the usual share of a study
    "mouth": ((215, 150, 160), 0.06),
    "esophagus": ((200, 185, 170), 0.08),
    "stomach": ((215, 110, 90), 0.2),
    "small intestine": ((190, 145, 65), 0.42),
    "colon": ((135, 135, 85), 0.24),
}
_LANDMARKS = {"z-line": "stomach", "pylorus": "small intestine", "ileocecal valve": "colon"}  # and what each opens
_COLOURS = {
    "ulcer": (250, 250, 215),
    "angiectasia": (200, 0, 20),
    "polyp": (95, 60, 170),
    "z-line": (40, 200, 210),
    "pylorus": (30, 60, 220),
    "ileocecal valve": (30, 200, 60),
}
_FINDINGS = ("ulcer", "angiectasia", "polyp")
_LENGTHS = (1, 1, 2, 4, 7, 12, 18)  # frames of a finding
_FIRST_LENGTHS = (1, 9)  # of a study's first two findings: one frame, and long enough for an overlap
_GLANCE_AWAY = 0.12  # the chance that a frame inside a long finding barely shows it


def write_galar(
    folder: Path, studies: Sequence[int] = (1, 2, 3, 4, 5, 6, 61, 62), frames: int = 300, size: int = 64, seed: int = 0
) -> Path:
    """Write generated studies to `folder` in Galar's layout, and return the folder.

    Each study has a table of labels, and `frames` images such as `<study>/frame_000100.PNG`, numbered in steps of 5.
    `frames` must be 60 or more.
    """
    for study in studies:
        rng = np.random.default_rng([seed, study])
        marks = _plan(frames, rng)
        shown = _strengths(marks, rng)
        tints = _tints(marks, rng)
        numbers = 100 + 5 * np.arange(frames)
        (folder / str(study)).mkdir(parents=True, exist_ok=True)
        for number, tint, strengths in zip(numbers, tints, shown.to_dict("records"), strict=True):
            picture = Image.fromarray(_frame(tint, strengths, size, rng))
            picture.save(folder / str(study) / f"frame_{number:06d}.PNG", compress_level=1)
        table = marks.assign(section=marks[list(_SECTIONS)].idxmax(axis=1), frame=numbers).reset_index()
        write_csv(folder / "Galar_labels_and_metadata" / "Labels" / f"{study}.csv", table)
    return folder


def _strengths(marks: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return how strongly each frame shows each label, from 0 to 1."""
    marked = marks.to_numpy(bool)
    inside_finding = marked & np.roll(marked, 1, 0) & np.roll(marked, -1, 0) & marks.columns.isin(_FINDINGS)
    faint = inside_finding & (rng.random(marked.shape) < _GLANCE_AWAY)
    strengths = np.where(faint, 0.05, rng.uniform(0.7, 1, marked.shape))
    return pd.DataFrame(marked * strengths, columns=marks.columns)


def _tints(marks: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """Return the mucosa's colour in each frame, `[frames, 3]`: its section's, shifted for the study and the frame."""
    tints = marks[list(_SECTIONS)].to_numpy() @ np.array([tint for tint, _ in _SECTIONS.values()])
    return np.asarray(tints + rng.uniform(-6, 6, 3) + rng.normal(0, 7, tints.shape))


def _plan(frames: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a 0/1 column for each label. Every study has a one-frame lesion, and two findings that overlap."""
    marks = pd.DataFrame(0, range(frames), [*_LANDMARKS, "bubbles", *_FINDINGS, *_SECTIONS])

    def mark(name: str, start: int, length: int | np.integer) -> None:
        marks.loc[start : start + length - 1, name] = 1

    shares = np.array([share for _, share in _SECTIONS.values()]) * rng.uniform(0.75, 1.25, len(_SECTIONS))
    edges = np.rint(frames * np.append(0, shares.cumsum()) / shares.sum()).astype(int)
    for name, start, length in zip(_SECTIONS, edges, np.diff(edges), strict=False):
        mark(name, start, length)
    for name, section in _LANDMARKS.items():
        mark(name, edges[list(_SECTIONS).index(section)] - 2, rng.integers(4, 8))
    stomach_start = edges[2]
    for start in rng.integers(stomach_start, frames, 1 + frames // 150):
        mark("bubbles", start, rng.integers(5, 14))
    spacing = 20 if frames < 120 else 26
    starts = rng.permutation(np.arange(stomach_start + 6, frames - 10, spacing))
    for place, start in enumerate(starts):
        first, second = rng.choice(_FINDINGS, 2, replace=False)
        length = _FIRST_LENGTHS[place] if place < len(_FIRST_LENGTHS) else rng.choice(_LENGTHS)
        mark(first, start, length)
        if place == 1 or (length > 4 and rng.random() < 0.4):
            mark(second, start + length // 2, length // 2 + 2)
    return marks


def _frame(tint: np.ndarray, strengths: dict[str, float], size: int, rng: np.random.Generator) -> Pixels:
    """Draw one frame, in which each label shows as strongly as `strengths` says."""
    y, x = (np.mgrid[:size, :size] + 0.5) / size * 2 - 1
    relief = cv2.resize(rng.normal(size=(8, 8)), (size, size), interpolation=cv2.INTER_CUBIC)
    frame = tint * (0.85 + 0.13 * relief.clip(-2, 1.3))[..., None]

    def paint(colour: Sequence[int], cover: np.ndarray) -> None:
        frame[:] += (np.array(colour) - frame) * cover[..., None]

    if strengths["bubbles"]:
        paint((205, 215, 190), np.full_like(x, rng.uniform(0.2, 0.7)))
        for left, top in rng.uniform(-0.7, 0.7, (9, 2)):
            from_rim = np.hypot(x - left, y - top) - 0.16
            paint((40, 40, 30), 0.8 * np.exp(-((from_rim / 0.04) ** 2)))
    turn = rng.uniform(0, 2 * np.pi)
    for place, (name, colour) in enumerate(_COLOURS.items()):
        if strengths[name]:  # findings lie a third of a turn apart, and landmarks in the middle
            angle = turn + 2 * np.pi * place / 3
            reach = 0.5 if name in _FINDINGS else 0.0
            depth = 1 - np.hypot(x - reach * np.cos(angle), y - reach * np.sin(angle)) / rng.uniform(0.25, 0.36)
            paint(colour, strengths[name] * np.clip(4 * depth, 0, 1))
    radius = np.hypot(x, y)
    vignette = (1 - 0.3 * radius**2) * (radius < 0.98)
    return (frame * vignette[..., None]).clip(0, 255).astype(np.uint8)
