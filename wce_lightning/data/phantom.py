"""Generated capsule-like frames, for the demo and for tests. They hold no patient data."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from wce_lightning.data.frames.images import Pixels
from wce_lightning.storage.files import write_csv

CLASSES = ("normal", "vascular", "inflammatory")
_LESION_COLOURS = {"vascular": (170, 20, 30), "inflammatory": (245, 240, 205), "polyp": (95, 70, 150)}


def phantom_frame(label: str, rng: np.random.Generator, size: int = 192, patient: int = 0) -> tuple[Pixels, Pixels]:
    """Draw an RGB frame of the class `label`, and return it with its lesion mask. `patient` sets the mucosa's tint."""
    y, x = (np.mgrid[:size, :size] + 0.5) / size * 2 - 1

    def texture(cells: int) -> np.ndarray:
        return np.asarray(cv2.resize(rng.normal(size=(cells, cells)), (size, size), interpolation=cv2.INTER_CUBIC))

    def distance_from(spread: float) -> np.ndarray:
        centre = rng.uniform(-spread, spread, 2)
        return np.asarray(np.hypot(x - centre[0], y - centre[1]))

    tint = np.array([200, 125, 85]) + np.random.default_rng(patient).uniform(-14, 14, 3)
    lumen = distance_from(0.6)
    folds = np.sin(lumen * rng.uniform(12, 22) + 3 * texture(6))
    light = 0.88 + 0.1 * folds + 0.06 * texture(10) + 0.025 * texture(size // 3)
    shade_of_lumen = 1 - 0.75 * np.exp(-((lumen / 0.2) ** 2))
    frame = tint * (light * shade_of_lumen)[..., None]
    mask = np.zeros((size, size), bool)
    if label != "normal":
        depth = 1 - distance_from(0.45) / rng.uniform(0.17, 0.28) + 0.15 * texture(12)
        mask = depth > 0
        colour = np.array(_LESION_COLOURS[label]) * (1 + 0.04 * texture(24))[..., None]
        frame += (colour - frame) * np.clip(4 * depth, 0, 0.9)[..., None]
    bubbles = rng.integers(0, 5)
    for _ in range(bubbles):
        from_rim = distance_from(0.7) - rng.uniform(0.04, 0.12)
        rim = np.exp(-((from_rim / 0.012) ** 2))
        frame += (235 - frame) * 0.55 * rim[..., None]
    radius = np.hypot(x, y)
    vignette = (1 - 0.35 * radius**2) * (radius < 0.98)
    frame *= vignette[..., None]
    return frame.clip(0, 255).astype(np.uint8), mask.astype(np.uint8) * np.uint8(255)


def write_phantom(
    folder: Path,
    patients: int = 10,
    frames_per_class: int = 12,
    size: int = 192,
    seed: int = 0,
    classes: tuple[str, ...] = CLASSES,
) -> Path:
    """Write frames, masks and `manifest.csv` to `folder`, and return it. Each patient has `frames_per_class`."""
    rng = np.random.default_rng(seed)
    rows = []
    for patient in range(1, patients + 1):
        for number, label in enumerate(rng.permutation(classes * frames_per_class)):
            name = f"p{patient:02d}_{number:03d}"
            files = {"path": f"frames/{name}.jpg", "mask": f"masks/{name}.png"}
            for file, pixels in zip(files.values(), phantom_frame(label, rng, size, patient), strict=True):
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / file, quality=92)
            rows.append({**files, "label": label, "patient": f"p{patient:02d}"})
    write_csv(folder / "manifest.csv", pd.DataFrame(rows)[["path", "label", "patient", "mask"]])
    return folder
