"""What labels add to a finished scan: its scores, and the numbers by which `events.json` counts its frames."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wce_lightning.console import note
from wce_lightning.data.frames.inputs import unlabelled_images
from wce_lightning.errors import InputError
from wce_lightning.storage.files import write_json
from wce_lightning.storage.scan_folder import EVENT_NUMBERS, EVENTS, SCORES, StudyFolder
from wce_lightning.studies.ground_truth.labels import Truth, galar_file_beside, read_galar
from wce_lightning.studies.ground_truth.numbering import Numbering, place_labels
from wce_lightning.studies.ground_truth.scores import score_scan
from wce_lightning.studies.result import ScanResult


def score_cameras(
    path: Path, cameras: Sequence[StudyFolder], truths: Mapping[str, Truth], numbering: Numbering | None
) -> dict[str, dict[str, Any]]:
    """Write and return the scores of the study at `path`, under each name that the labels know it by.

    Labels that name only the study hold for all its cameras together, and those that name a camera for that one.
    """
    if any(camera.name in truths for camera in cameras[1:]):
        groups = [[camera] for camera in cameras]
    else:
        groups = [list(cameras)]
    scores = {}
    for group in groups:
        name = group[0].name
        if name in truths:
            scores[name] = _score(path, group, truths[name], numbering)
        else:
            note(f"The labels have no row for {name}, so it is not scored.")
    return scores


def count_as_galar_does(path: Path, folder: StudyFolder) -> None:
    """Count a study's events by its label file's `index`, if it is a folder inside Galar's download."""
    file = galar_file_beside(path)
    if file is None or folder.has(EVENT_NUMBERS):
        return
    with suppress(InputError):  # then the file is not this study's, and nobody asked for it
        images = unlabelled_images(path)
        placed = place_labels(folder.name, read_galar(file), images, len(images), "file")[0]
        with folder.adding(keep=[SCORES]) as stage:
            np.save(stage / EVENT_NUMBERS, np.asarray(placed.event_numbers))
        print(f"  {EVENTS} counts the frames of {folder.name} by the `index` of {file}.")


def _score(path: Path, cameras: Sequence[StudyFolder], truth: Truth, numbering: Numbering | None) -> dict[str, Any]:
    results = [ScanResult.read(camera) for camera in cameras]
    images = unlabelled_images(path) if path.is_dir() else []
    count = len(images) or None
    if not images and all(result.reading.complete for result in results):
        count = max(int(result.frames["frame"].iloc[-1]) + 1 for result in results)
    placed = place_labels(cameras[0].name, truth, images, count, numbering)
    scores = score_scan(results, placed)
    for camera in cameras:
        with camera.adding() as stage:
            write_json(stage / SCORES, scores)
            if placed[0].event_numbers is not None:
                np.save(stage / EVENT_NUMBERS, placed[0].event_numbers)
    return scores
